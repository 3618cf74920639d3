import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A command line of plain words and `--name value` pairs. */
final class Args {
  final List<String> words = new ArrayList<>();
  private final Map<String, String> flags = new HashMap<>();

  Args(String[] argv) {
    for (int i = 0; i < argv.length; i++) {
      if (argv[i].startsWith("--")) flags.put(argv[i].substring(2), argv[++i]);
      else words.add(argv[i]);
    }
  }

  String text(String name) {
    return Objects.requireNonNull(flags.get(name), "missing --" + name);
  }

  String text(String name, String fallback) {
    return flags.getOrDefault(name, fallback);
  }

  String given(String... names) {
    return String.join(
        " ",
        Arrays.stream(names)
            .filter(flags::containsKey)
            .map(name -> name + "=" + flags.get(name))
            .toList());
  }

  int number(String name, int fallback) {
    return Integer.parseInt(text(name, "" + fallback));
  }
}
