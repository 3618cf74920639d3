import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.errors.StreamsException;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers;

/**
 * Runs cases in Java's test driver.
 *
 * <pre>
 * open OnDisk|InMemory CASE size N step N grace N
 * send TOPIC KEY VALUE TIMESTAMP     replies with each record that this wrote, in the same form
 * close
 * </pre>
 */
final class Oracle implements Requests {
  private static final String APPLICATION = "test";

  /** Stands for the wall clock, which a real producer would put on the record. */
  private static final long UNSTAMPED = -1;

  private TopologyTestDriver driver;

  public static void main(String[] arguments) throws Exception {
    // A failure is part of the answer.
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "off");
    new Oracle().serve();
  }

  @Override
  public List<String> answer(String[] words) {
    switch (words[0]) {
      case "open" -> {
        var spans = new Spans(millis(words[4]), millis(words[6]), millis(words[8]));
        open(words[2], spans, words[1].equals("InMemory"));
      }
      case "send" -> {
        return send(words[1], words[2], words[3], Long.parseLong(words[4]));
      }
      case "close" -> driver.close();
      default -> throw new IllegalArgumentException("there is no request " + words[0]);
    }
    return List.of();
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

  /** A record that stops Java gives one on the topic "stopped", with the cause as its value. */
  private List<String> send(String topic, String key, String value, long timestamp) {
    var input = driver.createInputTopic(topic, new StringSerializer(), new StringSerializer());
    try {
      input.pipeInput(Requests.orNull(key), Requests.orNull(value), timestamp);
    } catch (StreamsException failure) {
      String cause = failure.getCause().getClass().getSimpleName();
      return List.of("stopped null '" + cause + "' " + timestamp);
    }
    return written();
  }

  private List<String> written() {
    var lines = new ArrayList<String>();
    var bytes = new ByteArrayDeserializer();
    for (String topic : driver.producedTopicNames()) {
      String name = topic.replaceFirst("^" + APPLICATION + "-", "");
      for (var record : driver.createOutputTopic(topic, bytes, bytes).readRecordsToList()) {
        long timestamp = Objects.requireNonNullElse(record.timestamp(), UNSTAMPED);
        lines.add(name + " " + field(record.key()) + " " + field(record.value()) + " " + timestamp);
      }
    }
    return lines;
  }

  private static String field(byte[] bytes) {
    if (bytes == null) {
      return "null";
    }
    return bytes.length == 0 ? "''" : HexFormat.of().formatHex(bytes);
  }

  private static Duration millis(String word) {
    return Duration.ofMillis(Long.parseLong(word));
  }
}
