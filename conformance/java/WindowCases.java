import java.time.Duration;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/** Aggregations by window and by session. */
record WindowCases(Cases cases, Spans spans) {
  private static final Duration LONG_RETENTION = Duration.ofDays(1);
  private static final Serde<Windowed<String>> WINDOW =
      WindowedSerdes.timeWindowedSerdeFrom(String.class, 1);
  private static final Serde<Windowed<String>> SESSION =
      WindowedSerdes.sessionWindowedSerdeFrom(String.class);

  static void addTo(Map<String, Runnable> all, Cases cases) {
    new WindowCases(cases, cases.spans()).addTo(all);
  }

  private void addTo(Map<String, Runnable> all) {
    all.put("tumbling", () -> updates(groups().windowedBy(tumbling()), leastRetention()));
    all.put("hopping", () -> updates(groups().windowedBy(hopping()), leastRetention()));
    // By default, a window can expire while a record that is partly late still needs it.
    all.put("sliding", () -> updates(groups().windowedBy(sliding()), LONG_RETENTION));
    all.put("sessions", this::sessionUpdates);
    all.put("hopping-on-close", () -> onClose(groups().windowedBy(hopping())));
    all.put("hopping-suppressed", () -> suppressed(groups().windowedBy(hopping())));
    all.put("sliding-on-close", () -> onClose(groups().windowedBy(sliding())));
    all.put("sessions-on-close", this::sessionsOnClose);
    all.put("tumbling-on-close-default-retention", this::onCloseByDefault);
    all.put(
        "sliding-default-retention",
        () -> emit(lists(groups().windowedBy(sliding())), WINDOW, "out"));
    all.put("sessions-default-retention", () -> sessionLists(Cases.store("lists")));
    all.put(
        "sessions-long-retention",
        () -> sessionLists(this.<String>sessionStore("lists").withRetention(LONG_RETENTION)));
    all.put("hopping-cogroup", this::hoppingCogroup);
    all.put("sliding-cogroup", this::slidingCogroup);
    all.put("sessions-cogroup", this::sessionsCogroup);
  }

  private KGroupedStream<String, String> groups() {
    return cases.left().groupByKey();
  }

  private TimeWindows tumbling() {
    return TimeWindows.ofSizeAndGrace(spans.size(), spans.grace());
  }

  private TimeWindows hopping() {
    return tumbling().advanceBy(spans.step());
  }

  private SlidingWindows sliding() {
    return SlidingWindows.ofTimeDifferenceAndGrace(spans.size(), spans.grace());
  }

  private SessionWindows sessions() {
    return SessionWindows.ofInactivityGapAndGrace(spans.size(), spans.grace());
  }

  private Duration leastRetention() {
    return spans.size().plus(spans.grace());
  }

  private void updates(TimeWindowedKStream<String, String> windows, Duration retention) {
    emit(windows.count(windowStore("counts", retention)), WINDOW, Serdes.Long(), "counted");
    var reductions = windows.reduce(Cases::concatenate, windowStore("reductions", retention));
    emit(reductions, WINDOW, "reduced");
    var lists = windows.aggregate(() -> "", Cases::append, windowStore("lists", retention));
    emit(lists, WINDOW, "aggregated");
  }

  private void sessionUpdates() {
    var windows = groups().windowedBy(sessions());
    emit(windows.count(sessionStore("counts")), SESSION, Serdes.Long(), "counted");
    emit(windows.reduce(Cases::concatenate, sessionStore("reductions")), SESSION, "reduced");
    sessionLists(sessionStore("lists"));
  }

  private void onClose(TimeWindowedKStream<String, String> windows) {
    var closing = windows.emitStrategy(EmitStrategy.onWindowClose());
    // By default, a window can expire before its result has come out.
    var lists = closing.aggregate(() -> "", Cases::append, windowStore("lists", LONG_RETENTION));
    emit(lists, WINDOW, "out");
  }

  private void onCloseByDefault() {
    var closing = groups().windowedBy(tumbling()).emitStrategy(EmitStrategy.onWindowClose());
    emit(lists(closing), WINDOW, "out");
  }

  private void suppressed(TimeWindowedKStream<String, String> windows) {
    // Millpond needs no buffer, so it has no such changelog to compare.
    var buffer = BufferConfig.unbounded().withLoggingDisabled();
    emit(lists(windows).suppress(Suppressed.untilWindowCloses(buffer)), WINDOW, "out");
  }

  private void sessionLists(Materialized<String, String, SessionStore<Bytes, byte[]>> store) {
    var windows = groups().windowedBy(sessions());
    emit(windows.aggregate(() -> "", Cases::append, WindowCases::merge, store), SESSION, "out");
  }

  private void sessionsOnClose() {
    var windows = groups().windowedBy(sessions()).emitStrategy(EmitStrategy.onWindowClose());
    // In memory, a session can expire before its result has come out.
    var store = this.<String>sessionStore("lists").withStoreType(BuiltInDslStoreSuppliers.ROCKS_DB);
    emit(windows.aggregate(() -> "", Cases::append, WindowCases::merge, store), SESSION, "out");
  }

  private void hoppingCogroup() {
    var windows = AggregationCases.cogroup(cases).windowedBy(hopping());
    emit(windows.aggregate(() -> "", Cases.store("lists")), WINDOW, "out");
  }

  private void slidingCogroup() {
    var windows = AggregationCases.cogroup(cases).windowedBy(sliding());
    emit(windows.aggregate(() -> "", Cases.store("lists")), WINDOW, "out");
  }

  private void sessionsCogroup() {
    var windows = AggregationCases.cogroup(cases).windowedBy(sessions());
    emit(windows.aggregate(() -> "", WindowCases::merge, sessionStore("lists")), SESSION, "out");
  }

  private KTable<Windowed<String>, String> lists(TimeWindowedKStream<String, String> windows) {
    return windows.aggregate(() -> "", Cases::append, Cases.store("lists"));
  }

  private <V> Materialized<String, V, WindowStore<Bytes, byte[]>> windowStore(
      String name, Duration retention) {
    return Cases.<V, WindowStore<Bytes, byte[]>>store(name).withRetention(retention);
  }

  /** With this retention, Java finds a session for exactly as long as it is open. */
  private <V> Materialized<String, V, SessionStore<Bytes, byte[]>> sessionStore(String name) {
    return Cases.<V, SessionStore<Bytes, byte[]>>store(name)
        .withRetention(leastRetention().plusMillis(1));
  }

  private static String merge(String key, String list, String other) {
    return list + "/" + other;
  }

  private static void emit(
      KTable<Windowed<String>, String> table, Serde<Windowed<String>> keys, String topic) {
    emit(table, keys, Serdes.String(), topic);
  }

  private static <V> void emit(
      KTable<Windowed<String>, V> table,
      Serde<Windowed<String>> keys,
      Serde<V> values,
      String topic) {
    table.toStream().to(topic, Produced.with(keys, values));
  }
}
