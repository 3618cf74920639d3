import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/** Runs one trial for each program named, on the same input, and prints a JSON line for each. */
public final class Referee {
  public static void main(String[] argv) throws Exception {
    // A program must not outlive a referee that was interrupted.
    Runtime.getRuntime()
        .addShutdownHook(
            new Thread(
                () ->
                    ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly)));
    var args = new Args(argv);
    String kind = args.words.get(0),
        name = args.words.get(1),
        prefix = "lab" + System.currentTimeMillis();
    boolean live = Set.of("latency", "volume", "failover").contains(kind), right = true;
    var cluster =
        new Cluster(
            args.text("bootstrap"),
            args.number("partitions", 8),
            args.text("compression", "none"),
            live ? 1 : 100);
    try {
      Trial.Inputs shared = null;
      for (int i = 2; i < args.words.size(); i++) {
        String program = args.words.get(i), app = prefix + "-" + (char) ('a' + i - 2);
        // Only these two trials leave the input as they found it.
        if (shared == null || !Set.of("throughput", "crash").contains(kind)) {
          shared =
              new Trial.Inputs(
                  cluster,
                  prefix + "-input" + i,
                  new Workload(
                      name, Double.parseDouble(args.text("scale", "1")), args.number("seed", 1)));
          if (!live) shared.fill();
        }
        var trial =
            new Trial(args, cluster, shared, program, app, Path.of(args.text("scratch"), app));
        var figures = new LinkedHashMap<String, Object>(Map.of("trial", kind + " " + name));
        figures.put(
            "options",
            args.given(
                "guarantee",
                "commit-ms",
                "threads",
                "partitions",
                "compression",
                "scale",
                "seed",
                "rate"));
        figures.put("program", program.replaceAll("\\S*/", ""));
        try {
          switch (kind) {
            case "throughput" -> BacklogTrials.throughput(trial, figures);
            case "restore" -> BacklogTrials.restore(trial, figures);
            case "crash" -> BacklogTrials.crash(trial, figures);
            case "latency" -> LiveTrials.latency(trial, figures);
            case "volume" -> LiveTrials.volume(trial, figures);
            default -> LiveTrials.failover(trial, figures);
          }
          figures.put("output", cluster.judge(trial.output, shared.workload()));
        } catch (IllegalStateException failure) {
          figures.put("output", "FAILED: " + failure.getMessage());
        }
        right &= figures.get("output").equals("exact");
        System.out.println(new ObjectMapper().writeValueAsString(figures));
        cluster.deleteTopics(app + "-");
      }
    } finally {
      cluster.deleteTopics(prefix);
    }
    System.exit(right ? 0 : 1);
  }
}
