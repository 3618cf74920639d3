import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;

/** One program's turn: its topics, its command line, and ways to wait for it. */
final class Trial {
  record Inputs(Cluster cluster, String prefix, Workload workload) {
    Inputs {
      try {
        cluster.create(prefix + "-main");
        cluster.create(prefix + "-side");
      } catch (Exception e) {
        throw new RuntimeException(e);
      }
    }

    List<String> topics() {
      return List.of(prefix + "-main", prefix + "-side");
    }

    Workload.Input sink() {
      var topics = topics();
      return (side, key, value, time) -> cluster.send(topics.get(side ? 1 : 0), key, value, time);
    }

    void fill() {
      workload.generate(sink());
      cluster.flush();
    }
  }

  final Args args;
  final Cluster cluster;
  final Inputs inputs;
  final String app, output;
  private final List<String> command = new ArrayList<>();
  private final Path folder;

  Trial(Args args, Cluster cluster, Inputs inputs, String program, String app, Path folder)
      throws Exception {
    this.args = args;
    this.cluster = cluster;
    this.inputs = inputs;
    this.app = app;
    this.folder = folder;
    output = app + "-output";
    cluster.create(output);
    if (Set.of("java", "java-tuned", "java-memory").contains(program))
      command.add(args.text("lab"));
    command.addAll(List.of(program.split(" ")));
    command.addAll(
        List.of(
            inputs.workload().name,
            "--bootstrap",
            cluster.bootstrap,
            "--app-id",
            app,
            "--input",
            inputs.topics().get(0),
            "--side",
            inputs.topics().get(1),
            "--output",
            output,
            "--guarantee",
            args.text("guarantee", "exactly-once"),
            "--commit-ms",
            args.text("commit-ms", "100"),
            "--threads",
            args.text("threads", "1"),
            "--standbys",
            args.words.get(0).equals("failover") ? "1" : "0"));
  }

  Instance instance(String name) throws Exception {
    return new Instance(command, folder, name);
  }

  long committed() throws Exception {
    return cluster.committed(app);
  }

  /** The end offsets of the program's changelogs, summed. */
  long changelogOffsets() throws Exception {
    var logs = cluster.topics(app).stream().filter(topic -> topic.endsWith("-changelog")).toList();
    return cluster.ends(logs).values().stream().mapToLong(end -> end).sum();
  }

  boolean drained() throws Exception {
    return cluster.drained(app, inputs.topics(), exactlyOnce());
  }

  boolean exactlyOnce() {
    return args.text("guarantee", "exactly-once").equals("exactly-once");
  }

  double brokerCpuSeconds() {
    return Instance.cpuSeconds(args.number("broker-pid", 0));
  }

  /** Waits for a condition, and returns the instance's age in seconds when it first held. */
  double await(Instance instance, Callable<Boolean> condition) throws Exception {
    double deadline = instance.age() + args.number("deadline", 600);
    while (!condition.call()) {
      if (instance.age() > deadline)
        throw new IllegalStateException("no end within the deadline; logs are in " + folder);
      Thread.sleep(instance.age() < 5 ? 25 : 100);
    }
    return instance.age();
  }

  static double round(double value) {
    return Math.round(value * 100) / 100.0;
  }
}
