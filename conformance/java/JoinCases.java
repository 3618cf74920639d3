import java.util.Map;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TableJoined;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/** Every join. */
record JoinCases(Cases cases, Spans spans) {
  static void addTo(Map<String, Runnable> all, Cases cases) {
    new JoinCases(cases, cases.spans()).addTo(all);
  }

  private void addTo(Map<String, Runnable> all) {
    all.put("stream-table", () -> streamTable(cases.table("right")));
    all.put("stream-derived-table", () -> streamTable(TableCases.derive(cases.table("right"))));
    all.put("stream-versioned-table", () -> streamTable(cases.versionedTable("right")));
    all.put("stream-table-grace", this::streamTableGrace);
    all.put("stream-global", this::streamGlobal);

    all.put(
        "streams-inner",
        () -> cases.left().join(cases.right(), JoinCases::pair, window(), stores()).to("out"));
    all.put(
        "streams-left",
        () -> cases.left().leftJoin(cases.right(), JoinCases::pair, window(), stores()).to("out"));
    all.put(
        "streams-outer",
        () -> cases.left().outerJoin(cases.right(), JoinCases::pair, window(), stores()).to("out"));
    all.put("streams-self", this::selfJoin);

    all.put("tables", () -> tables(cases.table("left"), cases.table("right")));
    all.put(
        "derived-tables",
        () ->
            tables(
                TableCases.derive(cases.table("left")), TableCases.derive(cases.table("right"))));
    all.put(
        "versioned-tables",
        () -> tables(cases.versionedTable("left"), cases.versionedTable("right")));
    all.put(
        "tables-regrouped",
        () ->
            TableCases.regroup(
                cases.table("left").outerJoin(cases.table("right"), JoinCases::pair)));

    all.put("foreign-key-inner", () -> foreignKey(cases.table("left"), cases.table("right")));
    all.put("foreign-key-left", this::leftForeignKey);
    all.put(
        "foreign-key-versioned",
        () -> foreignKey(cases.versionedTable("left"), cases.versionedTable("right")));
  }

  private void streamTable(KTable<String, String> table) {
    var records = cases.left();
    records.join(table, JoinCases::pair).to("inner");
    records.leftJoin(table, JoinCases::pair).to("left-joined");
  }

  private void streamTableGrace() {
    var waiting = Joined.<String, String, String>as("waiting").withGracePeriod(spans.grace());
    cases.left().leftJoin(cases.versionedTable("right"), JoinCases::pair, waiting).to("out");
  }

  private void streamGlobal() {
    var table = cases.builder().globalTable("right", Cases.rows("right-rows"));
    var records = cases.left();
    records.join(table, (key, value) -> Cases.initial(value), JoinCases::pair).to("inner");
    records
        .leftJoin(table, (key, value) -> Cases.initial(value), JoinCases::pair)
        .to("left-joined");
  }

  private void selfJoin() {
    var records = cases.left();
    records.join(records, JoinCases::pair, window(), stores()).to("out");
  }

  private static void tables(KTable<String, String> left, KTable<String, String> right) {
    left.join(right, JoinCases::pair).toStream().to("inner");
    left.leftJoin(right, JoinCases::pair).toStream().to("left-joined");
    left.outerJoin(right, JoinCases::pair).toStream().to("outer");
  }

  private static void foreignKey(KTable<String, String> left, KTable<String, String> right) {
    left.join(right, Cases::initial, JoinCases::pair, TableJoined.as("joined"))
        .toStream()
        .to("out");
  }

  private void leftForeignKey() {
    cases
        .table("left")
        .leftJoin(cases.table("right"), Cases::initial, JoinCases::pair, TableJoined.as("joined"))
        .toStream()
        .to("out");
  }

  private JoinWindows window() {
    return JoinWindows.ofTimeDifferenceAndGrace(spans.size(), spans.grace()).before(spans.step());
  }

  private static StreamJoined<String, String, String> stores() {
    // In memory, a record with no value would move a store's clock.
    return StreamJoined.<String, String, String>as("joined")
        .withDslStoreSuppliers(BuiltInDslStoreSuppliers.ROCKS_DB);
  }

  private static String pair(String left, String right) {
    return left + "&" + right;
  }
}
