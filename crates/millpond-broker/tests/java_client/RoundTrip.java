import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes, copies exactly-once, reads back and administers, and fails if anything is amiss. */
final class RoundTrip {
  private static final List<String> COMPRESSIONS = List.of("none", "gzip", "snappy", "lz4", "zstd");
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private final String bootstrap;
  private final List<String> committedKeys = new ArrayList<>();

  private RoundTrip(String bootstrap) {
    this.bootstrap = bootstrap;
  }

  public static void main(String[] args) throws Exception {
    var trip = new RoundTrip(args[0]);
    try (var admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
      admin
          .createTopics(
              List.of(new NewTopic("input", 3, (short) 3), new NewTopic("output", 3, (short) 3)))
          .all()
          .get();
      COMPRESSIONS.forEach(trip::write);
      trip.copyExactlyOnce();
      trip.readBack();
      checkGroups(admin);
      checkTopics(admin);
    }
  }

  private void write(String compression) {
    try (var producer = producer(Map.of("compression.type", compression))) {
      committedKeys.addAll(send(producer, compression + "-plain"));
    }
    try (var producer =
        producer(Map.of("compression.type", compression, "transactional.id", "writer"))) {
      producer.initTransactions();
      producer.beginTransaction();
      send(producer, compression + "-aborted");
      producer.abortTransaction();
      producer.beginTransaction();
      committedKeys.addAll(send(producer, compression + "-committed"));
      producer.commitTransaction();
    }
  }

  private static List<String> send(KafkaProducer<String, String> producer, String prefix) {
    var keys = new ArrayList<String>();
    for (int i = 0; i < 100; i++) {
      var record = new ProducerRecord<>("input", prefix + i, "value of " + prefix + i);
      record.headers().add("origin", "java".getBytes(UTF_8));
      producer.send(record);
      keys.add(record.key());
    }
    producer.flush();
    return keys;
  }

  private void copyExactlyOnce() {
    try (var consumer = consumer("copier");
        var producer = producer(Map.of("transactional.id", "copier"))) {
      producer.initTransactions();
      readAll(
          consumer,
          "input",
          records -> {
            producer.beginTransaction();
            records.forEach(
                record ->
                    producer.send(
                        new ProducerRecord<>(
                            "output", null, record.key(), record.value(), record.headers())));
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
          });
    }
  }

  private void readBack() {
    try (var consumer = consumer("reader")) {
      readAll(consumer, "output", records -> consumer.commitSync());
    }
  }

  private void readAll(
      KafkaConsumer<String, String> consumer,
      String topic,
      Consumer<ConsumerRecords<String, String>> action) {
    consumer.subscribe(List.of(topic));
    var keys = new ArrayList<String>();
    var deadline = Instant.now().plus(PATIENCE);
    while (keys.size() < committedKeys.size() && Instant.now().isBefore(deadline)) {
      var records = consumer.poll(Duration.ofMillis(100));
      for (var record : records) {
        expect("value of " + record.key(), record.value());
        keys.add(record.key());
      }
      if (!records.isEmpty()) {
        action.accept(records);
      }
    }
    expect(committedKeys.stream().sorted().toList(), keys.stream().sorted().toList());
  }

  private static void checkGroups(Admin admin) throws Exception {
    expect(2, admin.listGroups().all().get().size());
    for (var group : List.of("copier", "reader")) {
      expect(3, admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get().size());
      expect(
          0, admin.describeConsumerGroups(List.of(group)).all().get().get(group).members().size());
      admin.deleteConsumerGroups(List.of(group)).all().get();
    }
  }

  private static void checkTopics(Admin admin) throws Exception {
    admin.createTopics(List.of(new NewTopic("scratch", 1, (short) 1))).all().get();
    admin.createPartitions(Map.of("scratch", NewPartitions.increaseTo(2))).all().get();
    var added = new TopicPartition("scratch", 1);
    admin.deleteRecords(Map.of(added, RecordsToDelete.beforeOffset(-1))).all().get();
    expect(
        0L,
        admin
            .listOffsets(Map.of(added, OffsetSpec.latest()))
            .partitionResult(added)
            .get()
            .offset());

    var topic = new ConfigResource(ConfigResource.Type.TOPIC, "scratch");
    var compact =
        new AlterConfigOp(
            new ConfigEntry("cleanup.policy", "compact"), AlterConfigOp.OpType.APPEND);
    admin.incrementalAlterConfigs(Map.of(topic, List.of(compact))).all().get();
    var config = admin.describeConfigs(List.of(topic)).all().get().get(topic);
    expect("delete,compact", config.get("cleanup.policy").value());

    admin.deleteTopics(List.of("scratch")).all().get();
    expect(Set.of("input", "output"), admin.listTopics().names().get());
  }

  private KafkaProducer<String, String> producer(Map<String, String> settings) {
    var all = new HashMap<String, Object>(settings);
    all.put("bootstrap.servers", bootstrap);
    return new KafkaProducer<>(all, new StringSerializer(), new StringSerializer());
  }

  private KafkaConsumer<String, String> consumer(String group) {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers",
            bootstrap,
            "group.id",
            group,
            "group.protocol",
            "classic",
            "isolation.level",
            "read_committed",
            "auto.offset.reset",
            "earliest",
            "enable.auto.commit",
            false,
            "max.poll.records",
            200);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
  }

  private static void expect(Object expected, Object actual) {
    if (!expected.equals(actual)) {
      throw new AssertionError("expected " + expected + ", but got " + actual);
    }
  }
}
