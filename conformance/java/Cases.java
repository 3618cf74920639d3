import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** What a case is built with. Each family of cases has a twin under {@code src/cases}. */
record Cases(StreamsBuilder builder, Spans spans, boolean inMemory) {
  void build(String name) {
    Map<String, Runnable> all = new HashMap<>();
    StatelessCases.addTo(all, this);
    AggregationCases.addTo(all, this);
    WindowCases.addTo(all, this);
    ProcessorCases.addTo(all, this);
    TableCases.addTo(all, this);
    JoinCases.addTo(all, this);
    if (!all.containsKey(name)) {
      throw new IllegalArgumentException("there is no case " + name);
    }
    all.get(name).run();
  }

  KStream<String, String> left() {
    return builder.stream("left");
  }

  KStream<String, String> right() {
    return builder.stream("right");
  }

  KTable<String, String> table(String topic) {
    return builder.table(topic, rows(topic + "-rows"));
  }

  KTable<String, String> versionedTable(String topic) {
    var history = spans.size().plus(spans.grace());
    var store = Stores.persistentVersionedKeyValueStore(topic + "-rows", history);
    return builder.table(topic, Materialized.<String, String>as(store));
  }

  static <V, S extends StateStore> Materialized<String, V, S> store(String name) {
    return Materialized.<String, V, S>as(name).withKeySerde(Serdes.String()).withCachingDisabled();
  }

  static Materialized<String, String, KeyValueStore<Bytes, byte[]>> rows(String name) {
    return store(name);
  }

  static void emitCounts(KTable<String, Long> counts, String topic) {
    counts.toStream().to(topic, Produced.valueSerde(Serdes.Long()));
  }

  /** A value's first letter as a key, where z stands for null. */
  static String initial(String value) {
    String initial = String.valueOf(value).substring(0, 1);
    return initial.equals("z") ? null : initial;
  }

  static String append(String key, String value, String list) {
    return concatenate(list, value);
  }

  static String concatenate(String first, String second) {
    return first + "+" + second;
  }
}
