import java.util.Locale;
import java.util.Map;
import org.apache.kafka.streams.kstream.CogroupedKStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;

/** Aggregations with no windows. */
final class AggregationCases {
  static void addTo(Map<String, Runnable> all, Cases cases) {
    all.put("aggregations", () -> aggregations(cases));
    all.put("regrouped-count", () -> regroupedCount(cases));
    all.put(
        "cogroup",
        () -> cogroup(cases).aggregate(() -> "", Cases.rows("lists")).toStream().to("out"));
    all.put(
        "suppress",
        () ->
            suppress(
                cases, cases.left().groupByKey().reduce(Cases::concatenate, Cases.rows("lists"))));
    all.put(
        "suppress-after-aggregate",
        () ->
            suppress(
                cases,
                cases.left().groupByKey().aggregate(() -> "", Cases::append, Cases.rows("lists"))));
  }

  static CogroupedKStream<String, String> cogroup(Cases cases) {
    return cases
        .left()
        .groupByKey()
        .<String>cogroup(Cases::append)
        .cogroup(cases.right().groupByKey(), AggregationCases::appendCapitals);
  }

  private static void aggregations(Cases cases) {
    var groups = cases.left().groupByKey();
    Cases.emitCounts(groups.count(Cases.store("counts")), "counted");
    groups.reduce(Cases::concatenate, Cases.rows("reductions")).toStream().to("reduced");
    groups
        .aggregate(
            () -> "0",
            (key, value, list) -> Cases.initial(value) == null ? null : list + "+" + value,
            Cases.rows("lists"))
        .toStream()
        .to("aggregated");
  }

  private static void regroupedCount(Cases cases) {
    var groups = cases.left().groupBy((key, value) -> Cases.initial(value));
    Cases.emitCounts(groups.count(Cases.store("counts")), "out");
  }

  private static void suppress(Cases cases, KTable<String, String> table) {
    table
        .suppress(
            Suppressed.<String>untilTimeLimit(cases.spans().size(), BufferConfig.unbounded())
                .withName("waiting"))
        .toStream()
        .to("out");
  }

  private static String appendCapitals(String key, String value, String list) {
    return Cases.append(key, value == null ? null : value.toUpperCase(Locale.ROOT), list);
  }
}
