import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HexFormat;
import java.util.Objects;
import java.util.Properties;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers;

/**
 * Runs cases in Java's test driver. It reads these requests, and ends each reply with an empty
 * line.
 *
 * <pre>
 * open OnDisk|InMemory CASE size N step N grace N
 * send TOPIC KEY VALUE TIMESTAMP     replies with each record that this wrote, in the same form
 * close
 * </pre>
 */
final class Oracle {
  private static final String APPLICATION = "test";

  /** Stands for the wall clock, which a real producer would put on the record. */
  private static final long UNSTAMPED = -1;

  private TopologyTestDriver driver;

  public static void main(String[] arguments) throws IOException {
    var oracle = new Oracle();
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      System.out.println(oracle.answer(line.split(" ")));
    }
  }

  private String answer(String[] words) {
    switch (words[0]) {
      case "open" -> {
        var spans = new Spans(millis(words[4]), millis(words[6]), millis(words[8]));
        open(words[2], spans, words[1].equals("InMemory"));
      }
      case "send" -> {
        driver
            .createInputTopic(words[1], new StringSerializer(), new StringSerializer())
            .pipeInput(orNull(words[2]), orNull(words[3]), Long.parseLong(words[4]));
        return written();
      }
      case "close" -> driver.close();
      default -> throw new IllegalArgumentException("there is no request " + words[0]);
    }
    return "";
  }

  private void open(String name, Spans spans, boolean inMemory) {
    var settings = new Properties();
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, APPLICATION);
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:1");
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
    // Otherwise these results wait for the wall clock.
    settings.put("__emit.interval.ms.kstreams.windowed.aggregation__", 0L);
    settings.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
    if (inMemory) {
      settings.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, InMemoryDslStoreSuppliers.class);
    }
    var builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(settings)));
    new Cases(builder, spans, inMemory).build(name);
    driver = new TopologyTestDriver(builder.build(), settings);
  }

  private String written() {
    var lines = new StringBuilder();
    var bytes = new ByteArrayDeserializer();
    for (String topic : driver.producedTopicNames()) {
      String name = topic.replaceFirst("^" + APPLICATION + "-", "");
      for (var record : driver.createOutputTopic(topic, bytes, bytes).readRecordsToList()) {
        lines.append(String.join(" ", name, field(record.key()), field(record.value())));
        lines.append(' ').append(Objects.requireNonNullElse(record.timestamp(), UNSTAMPED));
        lines.append('\n');
      }
    }
    return lines.toString();
  }

  private static String field(byte[] bytes) {
    if (bytes == null) {
      return "null";
    }
    return bytes.length == 0 ? "''" : HexFormat.of().formatHex(bytes);
  }

  private static String orNull(String word) {
    return word.equals("null") ? null : word;
  }

  private static Duration millis(String word) {
    return Duration.ofMillis(Long.parseLong(word));
  }
}
