import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongUnaryOperator;
import org.apache.kafka.clients.consumer.KafkaConsumer;

/**
 * Trials that feed `count` at a steady rate, and time each result as a read_committed consumer sees
 * it.
 */
final class LiveTrials {
  static void latency(Trial trial, Map<String, Object> figures) throws Exception {
    try (var instance = trial.instance("one");
        var feed = new Feed(trial)) {
      instance.start();
      feed.settle(instance, 15);
      double cpu = instance.cpuSeconds();
      var delays = feed.watch(20);
      putDelays(delays, figures);
      figures.put("cpu_percent", Math.round((instance.cpuSeconds() - cpu) * 100 / 20));
      figures.put("peak_mib", instance.peakMiB());
      feed.finish(instance);
    }
  }

  /** How much of a feed with hot keys reaches the changelog, and how late its results are. */
  static void volume(Trial trial, Map<String, Object> figures) throws Exception {
    var random = new SplittableRandom(trial.args.number("seed", 1));
    try (var instance = trial.instance("one");
        var feed = new Feed(trial, sent -> (long) Math.pow(100_000, random.nextDouble()))) {
      instance.start();
      feed.settle(instance, 4);
      double input = trial.committed(), logged = trial.changelogOffsets();
      var delays = feed.watch(10);
      input = trial.committed() - input;
      logged = trial.changelogOffsets() - logged;
      figures.put("changelog_per_100_inputs", Math.round(100 * logged / input));
      putDelays(delays, figures);
      feed.finish(instance);
    }
  }

  /**
   * The longest that any result is delayed when one of two instances stops cleanly, joins again,
   * and is killed.
   */
  static void failover(Trial trial, Map<String, Object> figures) throws Exception {
    try (var stays = trial.instance("one");
        var goes = trial.instance("two");
        var feed = new Feed(trial)) {
      stays.start();
      goes.start();
      feed.settle(stays, 20);
      requireBothBusy(trial);
      var stopping =
          CompletableFuture.runAsync(
              () -> {
                try {
                  goes.stop();
                } catch (InterruptedException e) {
                  throw new CompletionException(e);
                }
              });
      figures.put("stop_pause_ms", Collections.max(feed.watch(15)));
      stopping.get();
      goes.start();
      figures.put("join_pause_ms", Collections.max(feed.watch(20)));
      requireBothBusy(trial);
      goes.kill();
      figures.put("kill_pause_ms", Collections.max(feed.watch(trial.args.number("kill-wait", 60))));
      feed.finish(stays);
    }
  }

  private static void putDelays(List<Long> sorted, Map<String, Object> figures) {
    figures.put("p50_ms", sorted.get(sorted.size() / 2));
    figures.put("p99_ms", sorted.get(sorted.size() * 99 / 100));
  }

  private static void requireBothBusy(Trial trial) throws Exception {
    if (trial.cluster.busyMembers(trial.app) < 2)
      throw new IllegalStateException("an instance has no partitions 20 s after it started");
  }

  private static final class Feed implements AutoCloseable {
    private final Trial trial;
    private final KafkaConsumer<byte[], byte[]> reader;
    private final CompletableFuture<Void> sender;
    private volatile boolean sending = true;

    /**
     * Keys come round every 20 s: often enough to test moved state, seldom enough that no cache
     * hides a wait.
     */
    Feed(Trial trial) {
      this(trial, sent -> sent % (20 * rate(trial)));
    }

    Feed(Trial trial, LongUnaryOperator keyOf) {
      if (!trial.inputs.workload().name.equals("count"))
        throw new IllegalArgumentException("this trial takes count");
      this.trial = trial;
      reader = trial.cluster.reader(trial.output);
      sender = CompletableFuture.runAsync(() -> send(keyOf), task -> new Thread(task).start());
    }

    private static long rate(Trial trial) {
      return trial.args.number("rate", 5_000);
    }

    private void send(LongUnaryOperator keyOf) {
      long begin = System.currentTimeMillis(), rate = rate(trial), sent = 0;
      var sink = trial.inputs.sink();
      while (sending) {
        long now = System.currentTimeMillis();
        for (; sent < (now - begin) * rate / 1000; sent++)
          trial.inputs.workload().count(sink, "key-" + keyOf.applyAsLong(sent), now);
        LockSupport.parkNanos(1_000_000);
      }
      trial.cluster.flush();
    }

    void settle(Instance instance, int seconds) throws Exception {
      trial.await(instance, () -> trial.committed() > 0);
      watch(seconds);
    }

    /** The sorted delays, in milliseconds, of the results that arrive in the next seconds. */
    List<Long> watch(int seconds) {
      var delays = new ArrayList<Long>();
      var silent = new HashSet<>(reader.assignment());
      for (long end = System.currentTimeMillis() + seconds * 1000L;
          System.currentTimeMillis() < end; ) {
        var records = reader.poll(Duration.ofMillis(20));
        long now = System.currentTimeMillis();
        records.forEach(record -> delays.add(now - record.timestamp()));
        if (end - now < 3_000) silent.removeAll(records.partitions());
      }
      if (!silent.isEmpty())
        throw new IllegalStateException(
            silent.size() + " partitions are still silent after " + seconds + " s");
      Collections.sort(delays);
      return delays;
    }

    void finish(Instance instance) throws Exception {
      close();
      trial.await(instance, trial::drained);
    }

    @Override
    public void close() {
      sending = false;
      sender.join();
      reader.close();
    }
  }
}
