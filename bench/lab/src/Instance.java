import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** One process of the program being measured, seen only from outside. */
final class Instance implements AutoCloseable {
  private final List<String> command;
  private final Path stateDir, log;
  private Process process;
  private long startedAt;

  Instance(List<String> command, Path folder, String name) throws IOException {
    stateDir = Files.createDirectories(folder.resolve(name));
    log = folder.resolve(name + ".log");
    this.command = new ArrayList<>(command);
    this.command.addAll(List.of("--state-dir", stateDir.toString(), "--instance-id", name));
  }

  void start() throws IOException {
    Files.createDirectories(stateDir);
    startedAt = System.nanoTime();
    process =
        new ProcessBuilder(command)
            .redirectErrorStream(true)
            .redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile()))
            .start();
  }

  /** Seconds since the last start; fails if the process has ended by itself. */
  double age() {
    if (!process.isAlive())
      throw new IllegalStateException(
          "the program exited with " + process.exitValue() + "; see " + log);
    return (System.nanoTime() - startedAt) / 1e9;
  }

  void stop() throws InterruptedException {
    process.destroy();
    if (!process.waitFor(60, TimeUnit.SECONDS))
      throw new IllegalStateException("still running 60 s after SIGTERM; see " + log);
  }

  void kill() {
    process.destroyForcibly().onExit().join();
  }

  void wipe() throws IOException {
    if (!Files.exists(stateDir)) return;
    try (var files = Files.walk(stateDir)) {
      for (var file : files.sorted(Comparator.reverseOrder()).toList()) Files.delete(file);
    }
  }

  double cpuSeconds() {
    return cpuSeconds(process.pid());
  }

  static double cpuSeconds(long pid) {
    return ProcessHandle.of(pid)
            .flatMap(handle -> handle.info().totalCpuDuration())
            .orElseThrow()
            .toNanos()
        / 1e9;
  }

  long peakMiB() throws IOException {
    return Files.readAllLines(Path.of("/proc/" + process.pid() + "/status")).stream()
        .filter(line -> line.startsWith("VmHWM"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) / 1024)
        .sum();
  }

  @Override
  public void close() throws IOException {
    if (process != null) kill();
    wipe();
  }
}
