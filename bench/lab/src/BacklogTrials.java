import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * Trials that start a program on input that is already in Kafka. Each ends with a kill, so only
 * committed work counts.
 */
final class BacklogTrials {
  private record Sample(long committed, double seconds, double cpu, double brokerCpu) {}

  /**
   * Rates cover the last three quarters of the work, which leaves out start-up and the JIT
   * compiler's warm-up.
   */
  static void throughput(Trial trial, Map<String, Object> figures) throws Exception {
    try (var instance = trial.instance("one")) {
      var samples = new ArrayList<Sample>();
      instance.start();
      double total =
          trial.await(
              instance,
              () -> {
                boolean drained = trial.drained();
                long committed = trial.committed();
                if (committed
                    > (samples.isEmpty() ? 0 : samples.get(samples.size() - 1).committed)) {
                  samples.add(
                      new Sample(
                          committed,
                          instance.age(),
                          instance.cpuSeconds(),
                          trial.brokerCpuSeconds()));
                }
                return drained;
              });
      Sample end = samples.get(samples.size() - 1);
      // Two stages can run in any order, so a word count is timed from its first commit.
      long warm = trial.inputs.workload().name.equals("wordcount") ? 0 : end.committed / 4;
      Sample from =
          samples.stream().filter(sample -> sample.committed >= warm).findFirst().orElseThrow();
      if (from.committed > end.committed / 2)
        throw new IllegalStateException("too few commits to time; raise --scale");
      double records =
          trial.inputs.workload().records * (1 - (double) from.committed / end.committed);
      figures.put("per_s", Math.round(records / (end.seconds - from.seconds)));
      figures.put("per_cpu_s", Math.round(records / (end.cpu - from.cpu)));
      figures.put("per_broker_cpu_s", Math.round(records / (end.brokerCpu - from.brokerCpu)));
      figures.put("peak_mib", instance.peakMiB());
      figures.put("first_commit_s", Trial.round(samples.get(0).seconds));
      figures.put("total_s", Trial.round(total));
    }
  }

  /** Seconds from a start on an empty disk until new input is committed in every partition. */
  static void restore(Trial trial, Map<String, Object> figures) throws Exception {
    try (var instance = trial.instance("one")) {
      instance.start();
      trial.await(instance, trial::drained);
      instance.stop();
      instance.wipe();
      trial.inputs.workload().generateTail(trial.inputs.sink());
      trial.cluster.flush();
      figures.put("changelog_records", trial.changelogOffsets());
      instance.start();
      figures.put("restore_s", Trial.round(trial.await(instance, trial::drained)));
      figures.put("cpu_s", Trial.round(instance.cpuSeconds()));
      figures.put("peak_mib", instance.peakMiB());
    }
  }

  /**
   * Kills the program at even steps through the input, restarts it on the same disk, and times it
   * until every partition moves again.
   */
  static void crash(Trial trial, Map<String, Object> figures) throws Exception {
    if (!trial.exactlyOnce())
      throw new IllegalArgumentException("at-least-once has no exact result after a crash");
    int kills = trial.args.number("kills", 3);
    var random = new Random(trial.args.number("seed", 1));
    var recoveries = new ArrayList<Double>();
    try (var instance = trial.instance("one")) {
      instance.start();
      for (int kill = 1; kill <= kills; kill++) {
        long target = (long) trial.inputs.workload().records * kill / (kills + 1);
        trial.await(
            instance, () -> trial.cluster.committed(trial.app, trial.inputs.topics()) >= target);
        Thread.sleep(random.nextInt(100));
        instance.kill();
        // A commit that was on its way must not pass for the new process's.
        Thread.sleep(500);
        var before = trial.cluster.unfinished(trial.app, trial.inputs.topics()).entrySet();
        instance.start();
        double seconds =
            trial.await(
                instance,
                () ->
                    Collections.disjoint(
                        before,
                        trial.cluster.unfinished(trial.app, trial.inputs.topics()).entrySet()));
        if (!before.isEmpty()) recoveries.add(Trial.round(seconds));
      }
      trial.await(instance, trial::drained);
    }
    if (recoveries.isEmpty())
      throw new IllegalStateException("the work ended before the first kill; raise --scale");
    figures.put("recoveries_s", List.copyOf(recoveries));
    Collections.sort(recoveries);
    figures.put("recovery_s", recoveries.get(recoveries.size() / 2));
  }
}
