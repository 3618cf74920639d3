import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.config.TopicConfig;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Plain Kafka clients, which see an application's topics and offsets from outside. */
final class Clients {
  private static final int PARTITIONS = 2;

  private final String group;
  private final Admin admin;
  private final KafkaProducer<String, String> producer;
  private final KafkaConsumer<String, String> consumer;

  Clients(String bootstrap, String group) {
    this.group = group;
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers",
            bootstrap,
            "linger.ms",
            0,
            "isolation.level",
            "read_committed",
            "auto.offset.reset",
            "earliest",
            "fetch.max.wait.ms",
            10);
    admin = Admin.create(settings);
    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
  }

  void create(String topic) throws ExecutionException, InterruptedException {
    admin.createTopics(List.of(new NewTopic(topic, PARTITIONS, (short) 1))).all().get();
  }

  void send(String topic, String key, String value, long timestamp)
      throws ExecutionException, InterruptedException {
    producer.send(new ProducerRecord<>(topic, null, timestamp, key, value)).get();
  }

  List<String> read(String topic) throws ExecutionException, InterruptedException {
    consumer.assign(partitions(topic));
    consumer.seekToBeginning(partitions(topic));
    return readToEnd(topic);
  }

  boolean hasUnread(String topic) throws ExecutionException, InterruptedException {
    var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    consumer.assign(partitions(topic));
    for (var partition : partitions(topic)) {
      var committed = offsets.get(partition);
      consumer.seek(partition, committed == null ? 0 : committed.offset());
    }
    return !readToEnd(topic).isEmpty();
  }

  boolean isTrimmed(String topic) {
    return consumer.beginningOffsets(partitions(topic)).values().stream().allMatch(at -> at > 0);
  }

  String retention(String topic) throws ExecutionException, InterruptedException {
    var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
    var found = admin.describeConfigs(List.of(resource)).all().get().get(resource);
    return found.get(TopicConfig.RETENTION_MS_CONFIG).value();
  }

  void setRetention(String topic, String millis) throws ExecutionException, InterruptedException {
    var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
    var entry = new ConfigEntry(TopicConfig.RETENTION_MS_CONFIG, millis);
    var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
    admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
  }

  /** Waits for every transaction that has written to the topic by now. */
  private List<String> readToEnd(String topic) throws ExecutionException, InterruptedException {
    var latest =
        partitions(topic).stream().collect(Collectors.toMap(at -> at, at -> OffsetSpec.latest()));
    var lines = new ArrayList<String>();
    for (var end : admin.listOffsets(latest).all().get().entrySet()) {
      while (consumer.position(end.getKey()) < end.getValue().offset()) {
        consumer.poll(Duration.ofMillis(10)).forEach(it -> lines.add(it.key() + " " + it.value()));
      }
    }
    return lines;
  }

  private static List<TopicPartition> partitions(String topic) {
    return IntStream.range(0, PARTITIONS).mapToObj(at -> new TopicPartition(topic, at)).toList();
  }
}
