import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.CloseOptions.GroupMembershipOperation;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;

/**
 * The Java application of the takeover test, and the clients that feed it and judge it. Its
 * arguments are the bootstrap address and the application id, which starts each topic's name.
 *
 * <pre>
 * start Suppress|OnClose           with an empty state directory
 * stop                             commits, and leaves the group
 * is-paused
 * create TOPIC
 * send TOPIC KEY VALUE TIMESTAMP
 * read TOPIC                       each committed record, as KEY VALUE
 * has-unread TOPIC                 whether any of those is past the group's offsets
 * is-trimmed TOPIC                 whether each partition has lost its oldest records
 * retention TOPIC
 * set-retention TOPIC MILLIS
 * </pre>
 */
final class Takeover implements Requests {
  private final Properties settings = new Properties();
  private final String application;
  private final Clients clients;
  private volatile KafkaStreams streams;

  private Takeover(String bootstrap, String application) {
    this.application = application;
    clients = new Clients(bootstrap, application);
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, bootstrap);
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, application);
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    // The default is too short for a busy machine.
    settings.put(StreamsConfig.producerPrefix("transaction.timeout.ms"), 60_000);
  }

  public static void main(String[] arguments) throws Exception {
    new Takeover(arguments[0], arguments[1]).serve();
  }

  @Override
  public List<String> answer(String[] words) throws Exception {
    String topic = words.length > 1 ? application + "-" + words[1] : null;
    switch (words[0]) {
      case "start" -> start(Shop.Finals.valueOf(words[1]));
      case "stop" -> stop();
      case "create" -> clients.create(topic);
      case "send" ->
          clients.send(topic, words[2], Requests.orNull(words[3]), Long.parseLong(words[4]));
      case "set-retention" -> clients.setRetention(topic, words[2]);
      default -> {
        return look(words[0], topic);
      }
    }
    return List.of();
  }

  private List<String> look(String request, String topic) throws Exception {
    return switch (request) {
      case "is-paused" -> List.of(Boolean.toString(streams.isPaused()));
      case "read" -> clients.read(topic);
      case "has-unread" -> List.of(Boolean.toString(clients.hasUnread(topic)));
      case "is-trimmed" -> List.of(Boolean.toString(clients.isTrimmed(topic)));
      case "retention" -> List.of(clients.retention(topic));
      default -> throw new IllegalArgumentException("there is no request " + request);
    };
  }

  private void start(Shop.Finals finals) {
    streams =
        new KafkaStreams(new Shop(application).build(finals, () -> streams.pause()), settings);
    streams.cleanUp();
    streams.start();
  }

  private void stop() {
    var leave = CloseOptions.groupMembershipOperation(GroupMembershipOperation.LEAVE_GROUP);
    if (!streams.close(leave.withTimeout(Duration.ofMinutes(1)))) {
      throw new IllegalStateException("the application did not stop");
    }
  }
}
