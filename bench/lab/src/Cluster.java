import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Utils;

/** The referee's view of the broker: topics, offsets and committed output. */
final class Cluster {
  final String bootstrap;
  final int partitions;
  private final Admin admin;
  private final KafkaProducer<byte[], byte[]> producer;
  private volatile Exception lostInput;

  Cluster(String bootstrap, int partitions, String compression, int lingerMs) {
    this.bootstrap = bootstrap;
    this.partitions = partitions;
    admin = Admin.create(Map.<String, Object>of("bootstrap.servers", bootstrap));
    producer =
        new KafkaProducer<>(
            Map.<String, Object>of(
                "bootstrap.servers",
                bootstrap,
                "batch.size",
                64 << 10,
                "linger.ms",
                lingerMs,
                "compression.type",
                compression),
            new ByteArraySerializer(),
            new ByteArraySerializer());
  }

  /**
   * Waits for every leader: a producer whose first batch is turned away while its second gets in
   * loses the first.
   */
  void create(String topic) throws Exception {
    admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1))).all().get();
    for (int attempt = 0; ; attempt++) {
      try {
        ends(List.of(topic));
        return;
      } catch (ExecutionException unknown) {
        if (attempt == 100) throw unknown;
        Thread.sleep(100);
      }
    }
  }

  /** A topic that was just deleted can still be listed, so a failure here is no news. */
  void deleteTopics(String prefix) throws Exception {
    admin
        .deleteTopics(topics(prefix))
        .all()
        .toCompletionStage()
        .toCompletableFuture()
        .exceptionally(gone -> null)
        .get();
  }

  List<String> topics(String prefix) throws Exception {
    return admin.listTopics().names().get().stream()
        .filter(topic -> topic.startsWith(prefix))
        .toList();
  }

  void send(String topic, String key, String value, long time) {
    producer.send(
        new ProducerRecord<>(topic, null, time, Workload.bytes(key), Workload.bytes(value)),
        (sent, failure) -> {
          if (failure != null) lostInput = failure;
        });
  }

  void flush() {
    producer.flush();
    if (lostInput != null)
      throw new RuntimeException("the lab could not write its input", lostInput);
  }

  /** What a group has committed, summed over its partitions. */
  long committed(String group) throws Exception {
    return offsets(group).values().stream().mapToLong(OffsetAndMetadata::offset).sum();
  }

  long committed(String group, List<String> topics) throws Exception {
    return offsets(group).entrySet().stream()
        .filter(entry -> topics.contains(entry.getKey().topic()))
        .mapToLong(entry -> entry.getValue().offset())
        .sum();
  }

  /**
   * The partitions of these topics that a group has not finished, each with its committed offset.
   */
  Map<TopicPartition, Long> unfinished(String group, List<String> topics) throws Exception {
    var offsets = offsets(group);
    var unfinished = new HashMap<TopicPartition, Long>();
    ends(topics)
        .forEach(
            (partition, end) -> {
              long offset = offsets.getOrDefault(partition, new OffsetAndMetadata(0)).offset();
              if (offset < end) unfinished.put(partition, offset);
            });
    return unfinished;
  }

  /** How many members of a group hold partitions. */
  long busyMembers(String group) throws Exception {
    return admin.describeConsumerGroups(List.of(group)).all().get().get(group).members().stream()
        .map(member -> member.assignment().topicPartitions())
        .filter(held -> !held.isEmpty())
        .count();
  }

  /**
   * Whether a group has committed past every record of its inputs and of its repartition topics.
   */
  boolean drained(String group, List<String> inputs, boolean transactional) throws Exception {
    var offsets = offsets(group);
    if (!reached(offsets, inputs, 0)) return false;
    // A transaction marker may follow the last record.
    return reached(
        offsets,
        topics(group).stream().filter(topic -> topic.endsWith("-repartition")).toList(),
        transactional ? 1 : 0);
  }

  private boolean reached(
      Map<TopicPartition, OffsetAndMetadata> offsets, List<String> topics, int slack)
      throws Exception {
    return ends(topics).entrySet().stream()
        .allMatch(
            end ->
                offsets.getOrDefault(end.getKey(), new OffsetAndMetadata(0)).offset() + slack
                    >= end.getValue());
  }

  private Map<TopicPartition, OffsetAndMetadata> offsets(String group) throws Exception {
    var offsets =
        new HashMap<>(admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get());
    offsets.values().removeIf(Objects::isNull);
    return offsets;
  }

  Map<TopicPartition, Long> ends(List<String> topics) throws Exception {
    var request =
        partitionsOf(topics).stream().collect(Collectors.toMap(p -> p, p -> OffsetSpec.latest()));
    return admin.listOffsets(request).all().get().entrySet().stream()
        .collect(Collectors.toMap(Map.Entry::getKey, end -> end.getValue().offset()));
  }

  private List<TopicPartition> partitionsOf(List<String> topics) {
    var all = new ArrayList<TopicPartition>();
    for (var topic : topics)
      for (int p = 0; p < partitions; p++) all.add(new TopicPartition(topic, p));
    return all;
  }

  KafkaConsumer<byte[], byte[]> reader(String topic) {
    var consumer =
        new KafkaConsumer<>(
            Map.<String, Object>of(
                "bootstrap.servers",
                bootstrap,
                "isolation.level",
                "read_committed",
                "auto.offset.reset",
                "earliest",
                "max.poll.records",
                50_000,
                "fetch.max.wait.ms",
                50,
                "receive.buffer.bytes",
                -1),
            new ByteArrayDeserializer(),
            new ByteArrayDeserializer());
    consumer.assign(partitionsOf(List.of(topic)));
    return consumer;
  }

  /** Reads all committed output, and says "exact" or what is wrong with it. */
  String judge(String topic, Workload workload) throws Exception {
    var actual = new Digest();
    var last = new HashMap<ByteBuffer, long[]>();
    var ends = ends(List.of(topic));
    long misplaced = 0, repeated = 0, idleSince = System.nanoTime();
    try (var reader = reader(topic)) {
      while (ends.entrySet().stream()
          .anyMatch(end -> reader.position(end.getKey()) < end.getValue())) {
        if (System.nanoTime() - idleSince > 30e9) return "WRONG: a transaction is still open";
        for (var record : reader.poll(Duration.ofMillis(100))) {
          idleSince = System.nanoTime();
          // A windowed key is placed by the key inside it.
          byte[] key = record.key(),
              placed = workload.name.equals("window") ? Arrays.copyOf(key, key.length - 8) : key;
          if (Utils.toPositive(Utils.murmur2(placed)) % partitions != record.partition())
            misplaced++;
          if (workload.isTable()) {
            long[] now = {ByteBuffer.wrap(record.value()).getLong(), record.timestamp()},
                before = last.put(ByteBuffer.wrap(key), now);
            if (before != null && before[0] >= now[0]) repeated++;
          } else {
            actual.add(key, record.value(), record.timestamp());
          }
        }
      }
    }
    last.forEach((key, value) -> actual.add(key.array(), Workload.bigEndian(value[0]), value[1]));
    var expected = workload.expected();
    if (misplaced > 0) return "WRONG: " + misplaced + " records in the wrong partition";
    if (repeated > 0) return "WRONG: " + repeated + " totals did not rise";
    return actual.same(expected)
        ? "exact"
        : "WRONG: contents differ, " + actual.count + " results for " + expected.count;
  }
}
