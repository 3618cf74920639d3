import java.util.Locale;
import java.util.Map;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Named;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.kstream.ValueTransformerWithKey;
import org.apache.kafka.streams.processor.ProcessorContext;

/** Tables, and the steps on one table. */
record TableCases(Cases cases) {
  static void addTo(Map<String, Runnable> all, Cases cases) {
    var family = new TableCases(cases);
    all.put("table-steps", () -> steps(cases.table("left")));
    all.put("versioned-table-steps", () -> steps(cases.versionedTable("left")));
    all.put("table-materialized", family::materialized);
    all.put("to-table", family::toTable);
    all.put("table-regrouped", () -> regroup(cases.table("left")));
    all.put("versioned-table-regrouped", () -> regroup(cases.versionedTable("left")));
    all.put("derived-table-regrouped", () -> regroup(derive(cases.table("left"))));
    all.put("table-suppressed", family::suppressed);
  }

  static KTable<String, String> derive(KTable<String, String> table) {
    return table.filter(TableCases::keeps).mapValues(value -> value + "x");
  }

  /** Each aggregate lists what was added and taken away, in order. */
  static void regroup(KTable<String, String> table) {
    var groups = table.groupBy((key, value) -> KeyValue.pair(Cases.initial(value), key + value));
    Cases.emitCounts(groups.count(Cases.store("counts")), "counted");
    groups
        .reduce(Cases::concatenate, TableCases::subtract, Cases.rows("reductions"))
        .toStream()
        .to("reduced");
    groups
        .aggregate(
            () -> "",
            Cases::append,
            (key, value, list) -> subtract(list, value),
            Cases.rows("lists"))
        .toStream()
        .to("aggregated");
  }

  private static void steps(KTable<String, String> table) {
    table.toStream().to("updates");
    table.filter(TableCases::keeps).toStream().to("filtered");
    table.mapValues(TableCases::capitals).toStream().to("mapped");
  }

  private void materialized() {
    var table = cases.table("left");
    table.filter(TableCases::keeps, Cases.rows("kept")).toStream().to("filtered");
    table.mapValues(TableCases::capitals, Cases.rows("capitals")).toStream().to("mapped");
    table.transformValues(Describing::new, Cases.rows("described")).toStream().to("transformed");
  }

  private void toTable() {
    cases.left().toTable(Cases.rows("rows")).toStream().to("same-keys");
    cases
        .right()
        .selectKey((key, value) -> key == null ? null : Cases.initial(key))
        .toTable(Named.as("moved"), Cases.rows("moved"))
        .toStream()
        .to("new-keys");
  }

  private void suppressed() {
    var limit = Suppressed.<String>untilTimeLimit(cases.spans().size(), BufferConfig.unbounded());
    cases.table("left").suppress(limit.withName("waiting")).toStream().to("out");
  }

  private static boolean keeps(String key, String value) {
    return !value.startsWith("c");
  }

  private static String capitals(String value) {
    return value.toUpperCase(Locale.ROOT);
  }

  private static String subtract(String list, String value) {
    return list + "-" + value;
  }

  private static final class Describing implements ValueTransformerWithKey<String, String, String> {
    @Override
    public void init(ProcessorContext context) {}

    @Override
    public String transform(String key, String value) {
      return value == null ? null : key + "=" + value;
    }

    @Override
    public void close() {}
  }
}
