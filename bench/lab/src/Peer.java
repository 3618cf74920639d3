import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.DataBlockIndexType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** The workloads of README.md, written for Java Kafka Streams. */
public final class Peer {
  public record Order(long id, String customer, String item, long amount, String note) {}

  public record Customer(String name, String region) {}

  public record Enriched(long id, String name, String region, long amount) {}

  static final Serde<String> TEXT = Serdes.String();
  static final Serde<Long> LONG = Serdes.Long();
  static final Serde<byte[]> BYTES = Serdes.ByteArray();
  static final Duration DEDUP = Duration.ofMinutes(30);

  public static void main(String[] argv) {
    var args = new Args(argv);
    var settings = settings(args);
    var streams = new KafkaStreams(topology(args, settings), settings);
    Runtime.getRuntime()
        .addShutdownHook(
            new Thread(
                () ->
                    streams.close(
                        CloseOptions.groupMembershipOperation(
                            CloseOptions.GroupMembershipOperation.LEAVE_GROUP))));
    streams.start();
  }

  static Topology topology(Args args, Properties settings) {
    var b = new StreamsBuilder(new TopologyConfig(new StreamsConfig(settings)));
    var seen =
        args.text("profile").equals("memory")
            ? Stores.inMemoryWindowStore("seen", DEDUP.multipliedBy(2), DEDUP, false)
            : Stores.persistentWindowStore("seen", DEDUP.multipliedBy(2), DEDUP, false);
    String in = args.text("input"), side = args.text("side"), out = args.text("output");
    switch (args.words.get(0)) {
      case "route" ->
          b.stream(in, Consumed.with(BYTES, BYTES))
              .filter((key, value) -> value[0] != '0')
              .selectKey((key, value) -> Arrays.copyOf(value, 8))
              .to(out, Produced.with(BYTES, BYTES));
      case "wordcount" ->
          b.stream(in, Consumed.with(BYTES, TEXT))
              .flatMapValues(line -> Arrays.asList(line.split(" ")))
              .map((key, word) -> KeyValue.pair(word, ""))
              .groupByKey(Grouped.with("words", TEXT, TEXT))
              .count(Materialized.as("counts"))
              .toStream()
              .to(out, Produced.with(TEXT, LONG));
      case "count" ->
          b.stream(in, Consumed.with(TEXT, BYTES))
              .groupByKey()
              .count(Materialized.as("counts"))
              .toStream()
              .to(out, Produced.with(TEXT, LONG));
      case "window" ->
          b.stream(in, Consumed.with(TEXT, json(Order.class)))
              .groupByKey()
              .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofSeconds(10)))
              .aggregate(
                  () -> 0L,
                  (key, order, sum) -> sum + order.amount(),
                  Materialized
                      .<String, Long, WindowStore<org.apache.kafka.common.utils.Bytes, byte[]>>as(
                          "sums")
                      .withValueSerde(LONG))
              .toStream()
              .to(
                  out,
                  Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 60_000), LONG));
      case "dedup" ->
          b.addStateStore(Stores.windowStoreBuilder(seen, TEXT, LONG)).stream(
                  in, Consumed.with(TEXT, BYTES))
              .processValues(Dedup::new, "seen")
              .to(out, Produced.with(TEXT, BYTES));
      case "enrich" ->
          b.stream(in, Consumed.with(TEXT, json(Order.class)))
              .join(
                  b.table(
                      side,
                      Consumed.with(TEXT, json(Customer.class)),
                      Materialized.as("customers")),
                  (order, customer) ->
                      new Enriched(order.id(), customer.name(), customer.region(), order.amount()))
              .to(out, Produced.with(TEXT, json(Enriched.class)));
      case "join" ->
          b.stream(in, Consumed.with(TEXT, TEXT))
              .join(
                  b.stream(side, Consumed.with(TEXT, TEXT)),
                  (left, right) -> left + "|" + right,
                  JoinWindows.ofTimeDifferenceAndGrace(
                      Duration.ofSeconds(10), Duration.ofMinutes(1)),
                  StreamJoined.with(TEXT, TEXT, TEXT).withStoreName("pairs"))
              .to(out, Produced.with(TEXT, TEXT));
      default -> throw new IllegalArgumentException("unknown workload " + args.words.get(0));
    }
    return b.build(settings);
  }

  static Properties settings(Args args) {
    var p = new Properties();
    p.put("application.id", args.text("app-id"));
    p.put("bootstrap.servers", args.text("bootstrap"));
    p.put("state.dir", args.text("state-dir"));
    p.put(
        "processing.guarantee",
        args.text("guarantee").equals("exactly-once") ? "exactly_once_v2" : "at_least_once");
    p.put("commit.interval.ms", args.text("commit-ms"));
    p.put("num.stream.threads", args.text("threads"));
    p.put("num.standby.replicas", args.text("standbys"));
    p.put("consumer.group.instance.id", args.text("instance-id"));
    if (args.text("profile").equals("memory"))
      p.put("dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
    if (!args.text("profile").equals("default")) {
      // The record cache pays only where keys repeat within a commit.
      p.put(
          "statestore.cache.max.bytes",
          Set.of("wordcount", "window").contains(args.words.get(0)) ? 32 << 20 : 0);
      p.put("topology.optimization", "all");
      p.put("acceptable.recovery.lag", 100_000);
      p.put("rocksdb.config.setter", TunedRocks.class);
      p.put("buffered.records.per.partition", 10_000);
      p.put("consumer.max.poll.records", 10_000);
      p.put("consumer.max.partition.fetch.bytes", 4 << 20);
      p.put("consumer.receive.buffer.bytes", -1);
      p.put("consumer.session.timeout.ms", 6_000);
      p.put("consumer.heartbeat.interval.ms", 500);
      p.put("producer.batch.size", 256 << 10);
      p.put("producer.buffer.memory", 128 << 20);
      p.put("producer.send.buffer.bytes", -1);
    }
    // LAB_JAVA="name=value name=value" tries further settings.
    for (var pair : System.getenv().getOrDefault("LAB_JAVA", "").split(" ")) {
      if (pair.contains("=")) p.put(pair.split("=")[0], pair.split("=")[1]);
    }
    return p;
  }

  static <T> Serde<T> json(Class<T> type) {
    var mapper = new ObjectMapper().registerModule(new BlackbirdModule());
    ObjectReader reader = mapper.readerFor(type);
    ObjectWriter writer = mapper.writerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return writer.writeValueAsBytes(value);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        },
        (topic, bytes) -> {
          try {
            return reader.readValue(bytes);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
  }

  /** Java has no such operator; point lookups in two time buckets are the fastest recipe found. */
  static final class Dedup extends ContextualFixedKeyProcessor<String, byte[], byte[]> {
    private WindowStore<String, Long> seen;

    @Override
    public void init(FixedKeyProcessorContext<String, byte[]> context) {
      super.init(context);
      seen = context.getStateStore("seen");
    }

    @Override
    public void process(FixedKeyRecord<String, byte[]> record) {
      long time = record.timestamp(), window = DEDUP.toMillis(), bucket = time - time % window;
      Long earlier = seen.fetch(record.key(), bucket);
      if (earlier == null) earlier = seen.fetch(record.key(), bucket - window);
      if (earlier != null && time - earlier <= window) return;
      seen.put(record.key(), time, bucket);
      context().forward(record);
    }
  }

  /** One large shared block cache, hashed blocks, a memtable filter and larger write buffers. */
  public static final class TunedRocks implements RocksDBConfigSetter {
    private static final Cache BLOCKS = new LRUCache(512 << 20);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
      var table = (BlockBasedTableConfig) options.tableFormatConfig();
      options.setTableFormatConfig(
          table
              .setBlockCache(BLOCKS)
              .setDataBlockIndexType(DataBlockIndexType.kDataBlockBinaryAndHash));
      options
          .setWriteBufferSize(32 << 20)
          .setMemtablePrefixBloomSizeRatio(0.05)
          .setMemtableWholeKeyFiltering(true);
    }

    @Override
    public void close(String store, Options options) {}
  }
}
