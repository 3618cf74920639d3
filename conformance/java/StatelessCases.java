import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.Repartitioned;

/** Steps that keep nothing. */
final class StatelessCases {
  static void addTo(Map<String, Runnable> all, Cases cases) {
    all.put("record-steps", () -> recordSteps(cases));
    all.put("split-and-merge", () -> splitAndMerge(cases));
    all.put("repartition", () -> cases.left().repartition(Repartitioned.as("moved")).to("out"));
  }

  private static void recordSteps(Cases cases) {
    var records = cases.left();
    records
        .filter((key, value) -> String.valueOf(key).compareTo(String.valueOf(value)) < 0)
        .to("filtered");
    records.map((key, value) -> KeyValue.pair(value, key)).to("mapped");
    records.mapValues(value -> String.valueOf(value).toUpperCase(Locale.ROOT)).to("values");
    records.selectKey((key, value) -> Cases.initial(value)).to("keys");
    records
        .flatMap((key, value) -> List.of(KeyValue.pair(key, value), KeyValue.pair(value, key)))
        .to("flat");
    records
        .peek((key, value) -> {})
        .flatMapValues(value -> value == null ? List.<String>of() : List.of(value.split("")))
        .to("letters");
  }

  private static void splitAndMerge(Cases cases) {
    cases
        .left()
        .merge(cases.right())
        .split()
        .branch((key, value) -> value == null, to("first"))
        .branch((key, value) -> String.valueOf(key).startsWith("a"), to("second"))
        .defaultBranch(to("rest"));
  }

  private static Branched<String, String> to(String topic) {
    return Branched.withConsumer(branch -> branch.to(topic));
  }
}
