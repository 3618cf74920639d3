import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.admin.TransactionDescription;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.LongDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Feeds a word count and checks its output, with Java's clients and no code of Millpond's.
 *
 * <p>It answers each line of standard input with one line, which is "?" if the cluster cannot say
 * yet. It exits at the first wrong count.
 */
final class Witness {
  private static final int WORDS = 2000;
  private static final int WORDS_PER_LINE = 5;
  private static final int LINES_PER_TICK = 10;
  private static final int TICK_MS = 20;

  private final Map<String, Object> connection;
  private final Admin admin;
  private final KafkaProducer<String, String> producer;
  private final ScheduledExecutorService feeder = Executors.newSingleThreadScheduledExecutor();
  private final Random random = new Random(1);
  private final Map<String, Long> fed = new ConcurrentHashMap<>();
  private final Map<String, Long> counted = new ConcurrentHashMap<>();
  private Map<String, Long> marked = Map.of();

  private Witness(String bootstrap) {
    connection = Map.of("bootstrap.servers", bootstrap);
    admin = Admin.create(with(Map.of("default.api.timeout.ms", 3000, "request.timeout.ms", 3000)));
    var patient = with(Map.of("delivery.timeout.ms", Integer.MAX_VALUE));
    producer = new KafkaProducer<>(patient, new StringSerializer(), new StringSerializer());
  }

  public static void main(String[] arguments) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    var witness = new Witness(arguments[0]);
    var questions = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = questions.readLine(); line != null; line = questions.readLine()) {
      try {
        System.out.println(witness.answer(line.split(" ")));
      } catch (ExecutionException unanswered) {
        System.err.println(line + ": " + unanswered.getCause());
        System.out.println("?");
      }
    }
    System.exit(0);
  }

  private Object answer(String[] words) throws Exception {
    return switch (words[0]) {
      case "create" -> create(words[1], Integer.parseInt(words[2]));
      case "feed" -> startFeed(words[1]);
      case "end-feed" -> endFeed();
      case "follow" -> follow(words[1], Integer.parseInt(words[2]));
      case "mark" -> mark();
      case "has-reached-mark" -> hasReachedMark();
      case "audit" -> audit(words[1], Integer.parseInt(words[2]));
      case "members" -> members(words[1]);
      case "leader" -> leader(words[1]);
      case "group-coordinator" -> group(words[1]).coordinator().id();
      case "transaction-coordinator" -> transaction(words[1]).coordinatorId();
      case "transaction-state" -> transaction(words[1]).state();
      case "replicas" -> topic(words[1]).partitions().get(0).replicas().size();
      case "fewest-in-sync" -> fewestInSync();
      default -> throw new IllegalArgumentException(words[0]);
    };
  }

  private boolean create(String topic, int partitions) throws Exception {
    if (admin.listTopics().names().get().contains(topic)) {
      return true;
    }
    var wanted = new NewTopic(topic, partitions, (short) 3);
    admin.createTopics(List.of(wanted.configs(Map.of("min.insync.replicas", "2")))).all().get();
    return true;
  }

  private boolean startFeed(String topic) {
    feeder.scheduleWithFixedDelay(() -> feed(topic), 0, TICK_MS, TimeUnit.MILLISECONDS);
    return true;
  }

  private void feed(String topic) {
    try {
      for (int line = 0; line < LINES_PER_TICK; line++) {
        var words = random.ints(WORDS_PER_LINE, 0, WORDS).mapToObj(at -> "word" + at).toList();
        words.forEach(word -> fed.merge(word, 1L, Long::sum));
        // The key only spreads the lines evenly.
        var record = new ProducerRecord<>(topic, words.get(0), String.join(" ", words));
        producer.send(
            record,
            (sent, error) -> {
              if (error != null) {
                fail(error);
              }
            });
      }
    } catch (RuntimeException error) {
      fail(error);
    }
  }

  private boolean endFeed() throws InterruptedException {
    feeder.shutdown();
    return feeder.awaitTermination(1, TimeUnit.SECONDS);
  }

  private boolean follow(String topic, int partitions) {
    Runnable reading =
        () -> {
          try (var consumer = reader(topic, partitions)) {
            while (true) {
              readInto(counted, consumer);
            }
          }
        };
    new Thread(reading).start();
    return true;
  }

  private long mark() {
    marked = new HashMap<>(fed);
    return marked.values().stream().mapToLong(count -> count).sum();
  }

  private boolean hasReachedMark() {
    return marked.keySet().stream()
        .allMatch(word -> counted.getOrDefault(word, 0L) >= marked.get(word));
  }

  /** Reads a whole topic afresh. Its last count of each word must be what was fed. */
  private long audit(String topic, int partitions) {
    var counts = new HashMap<String, Long>();
    long records = 0;
    try (var consumer = reader(topic, partitions)) {
      for (var end : consumer.endOffsets(consumer.assignment()).entrySet()) {
        while (consumer.position(end.getKey()) < end.getValue()) {
          records += readInto(counts, consumer);
        }
      }
    }
    if (!counts.equals(fed)) {
      throw new AssertionError("the last counts in " + topic + " are not what was fed");
    }
    return records;
  }

  /** A count that repeats or falls was written twice, or from state that had lost updates. */
  private int readInto(Map<String, Long> counts, KafkaConsumer<String, Long> consumer) {
    var records = consumer.poll(Duration.ofMillis(200));
    for (var record : records) {
      long before = counts.getOrDefault(record.key(), 0L);
      long most = fed.getOrDefault(record.key(), 0L);
      if (record.value() <= before || record.value() > most) {
        throw new AssertionError(record + " follows " + before + ", and " + most + " were fed");
      }
      counts.put(record.key(), record.value());
    }
    return records.count();
  }

  private KafkaConsumer<String, Long> reader(String topic, int partitions) {
    var settings = Map.of("isolation.level", "read_committed", "auto.offset.reset", "earliest");
    var consumer =
        new KafkaConsumer<>(with(settings), new StringDeserializer(), new LongDeserializer());
    consumer.assign(
        IntStream.range(0, partitions).mapToObj(at -> new TopicPartition(topic, at)).toList());
    return consumer;
  }

  /** Each member's client id, with the number of its partitions. */
  private String members(String group) throws Exception {
    return group(group).members().stream()
        .map(member -> member.clientId() + "=" + member.assignment().topicPartitions().size())
        .sorted()
        .collect(Collectors.joining(" "));
  }

  private Object leader(String topic) throws Exception {
    var leader = topic(topic).partitions().get(0).leader();
    return leader == null || leader.isEmpty() ? "?" : leader.id();
  }

  private int fewestInSync() throws Exception {
    var names = admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get();
    var partitions = topics(names).values().stream().flatMap(it -> it.partitions().stream());
    return partitions.mapToInt(partition -> partition.isr().size()).min().orElse(0);
  }

  private TopicDescription topic(String name) throws Exception {
    return topics(List.of(name)).get(name);
  }

  private Map<String, TopicDescription> topics(Collection<String> names) throws Exception {
    return admin.describeTopics(names).allTopicNames().get();
  }

  private ConsumerGroupDescription group(String name) throws Exception {
    return admin.describeConsumerGroups(List.of(name)).all().get().get(name);
  }

  private TransactionDescription transaction(String id) throws Exception {
    return admin.describeTransactions(List.of(id)).description(id).get();
  }

  private Map<String, Object> with(Map<String, ?> settings) {
    var all = new HashMap<>(connection);
    all.putAll(settings);
    return all;
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
