import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Answers each line of standard input with any number of lines, and then an empty one. */
interface Requests {
  List<String> answer(String[] words) throws Exception;

  default void serve() throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String request = input.readLine(); request != null; request = input.readLine()) {
      var reply = new StringBuilder();
      answer(request.split(" ")).forEach(line -> reply.append(line).append('\n'));
      System.out.println(reply);
    }
  }

  static String orNull(String word) {
    return word.equals("null") ? null : word;
  }
}
