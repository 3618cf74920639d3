import java.time.Duration;

/** The lengths of time that a case may use. */
record Spans(Duration size, Duration step, Duration grace) {}
