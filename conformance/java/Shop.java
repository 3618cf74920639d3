import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.kstream.TableJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.WindowStore;

/** The topology that is handed over. Its twin is {@code tests/takeover/shop.rs}. */
record Shop(String application) {
  /** Java's two ways to give each window once. */
  enum Finals {
    Suppress,
    OnClose
  }

  /** The application pauses at each order whose key starts with {@code pause}. */
  Topology build(Finals finals, Runnable pause) {
    var builder = new StreamsBuilder();
    KStream<String, String> orders = builder.stream(topic("orders"));

    // With no name, so that the store and its repartition topic get one of Java's numbers.
    orders
        .groupBy((order, customer) -> customer)
        .count()
        .toStream()
        .mapValues(String::valueOf)
        .to(topic("order-counts"));

    orders
        .leftJoin(
            builder.<String, String>stream(topic("payments")),
            (customer, payment) -> customer + "+" + payment,
            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(15), Duration.ofSeconds(1)),
            StreamJoined.as("paid"))
        .to(topic("settled"));

    orders
        .toTable(Materialized.as("order-rows"))
        .join(
            builder.<String, String>table(topic("customers"), Materialized.as("customer-rows")),
            (String customer) -> customer,
            (customer, address) -> customer + "+" + address,
            TableJoined.as("addressed"))
        .toStream()
        .to(topic("labels"));

    KStream<String, String> visits = builder.stream(topic("visits"));
    countVisits(visits, "on-close", Finals.OnClose);
    countVisits(visits, "suppressed", finals);

    orders
        .filter((order, customer) -> order.startsWith("pause"))
        .foreach((order, customer) -> pause.run());
    return builder.build();
  }

  private void countVisits(KStream<String, String> visits, String name, Finals finals) {
    var windows =
        visits.groupByKey().windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofSeconds(3)));
    // By default, a window can expire before its result has come out.
    var store =
        Materialized.<String, Long, WindowStore<Bytes, byte[]>>as(name)
            .withKeySerde(Serdes.String())
            .withRetention(Duration.ofDays(1));
    var counts =
        switch (finals) {
          case OnClose -> windows.emitStrategy(EmitStrategy.onWindowClose()).count(store);
          case Suppress ->
              windows.count(store).suppress(Suppressed.untilWindowCloses(BufferConfig.unbounded()));
        };
    counts
        .toStream()
        .map((key, count) -> KeyValue.pair(key.key() + "@" + key.window().start(), "" + count))
        .to(topic("visits-" + name));
  }

  private String topic(String name) {
    return application + "-" + name;
  }
}
