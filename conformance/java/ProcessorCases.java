import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** Processors, with each kind of store. */
record ProcessorCases(Cases cases, Spans spans) {
  private static final String ROWS = "rows";

  /** Writes a record to a store, and then reads some of the store back. */
  private interface Visit<S> {
    KeyValueIterator<?, String> apply(S store, String key, String value, long time);
  }

  static void addTo(Map<String, Runnable> all, Cases cases) {
    var family = new ProcessorCases(cases, cases.spans());
    all.put("key-value-store", family::keyValueStore);
    all.put("window-store", () -> family.windowStore(false));
    all.put("window-store-with-duplicates", () -> family.windowStore(true));
    all.put("session-store", family::sessionStore);
    all.put("punctuation", () -> family.punctuate(cases.left()));
    all.put("punctuation-after-filter", () -> family.punctuate(family.keyed()));
  }

  private void keyValueStore() {
    var supplier =
        cases.inMemory()
            ? Stores.inMemoryKeyValueStore(ROWS)
            : Stores.persistentKeyValueStore(ROWS);
    visit(
        Stores.keyValueStoreBuilder(supplier, Serdes.String(), Serdes.String()),
        (rows, key, value, time) -> {
          rows.put(key, value);
          return rows.reverseRange("a", key);
        });
  }

  private void windowStore(boolean duplicates) {
    Duration size = spans.size();
    var supplier =
        cases.inMemory()
            ? Stores.inMemoryWindowStore(ROWS, retention(), size, duplicates)
            : Stores.persistentWindowStore(ROWS, retention(), size, duplicates);
    visit(
        Stores.windowStoreBuilder(supplier, Serdes.String(), Serdes.String()),
        (rows, key, value, time) -> {
          rows.put(key, String.valueOf(value), time);
          var now = Instant.ofEpochMilli(time);
          return rows.fetch(key, now.minus(size), now.plus(size));
        });
  }

  private void sessionStore() {
    long step = spans.step().toMillis();
    var supplier =
        cases.inMemory()
            ? Stores.inMemorySessionStore(ROWS, retention())
            : Stores.persistentSessionStore(ROWS, retention());
    visit(
        Stores.sessionStoreBuilder(supplier, Serdes.String(), Serdes.String()),
        (rows, key, value, time) -> {
          var session = new Windowed<>(key, new SessionWindow(time, time + step));
          rows.put(session, String.valueOf(value));
          return rows.findSessions(key, time - step, time);
        });
  }

  private void punctuate(KStream<String, String> records) {
    records.process(Ticking::new).to("out");
  }

  private KStream<String, String> keyed() {
    return cases.left().filter((key, value) -> key != null);
  }

  private Duration retention() {
    return spans.size().plus(spans.grace());
  }

  private <S extends StateStore> void visit(StoreBuilder<S> store, Visit<S> visit) {
    cases.builder().addStateStore(store);
    keyed().processValues(() -> new Visiting<>(visit), ROWS).to("out");
  }

  private static final class Visiting<S extends StateStore>
      extends ContextualFixedKeyProcessor<String, String, String> {
    private final Visit<S> visit;

    Visiting(Visit<S> visit) {
      this.visit = visit;
    }

    @Override
    public void process(FixedKeyRecord<String, String> record) {
      S store = context().getStateStore(ROWS);
      var list = new StringBuilder();
      try (var rows = visit.apply(store, record.key(), record.value(), record.timestamp())) {
        rows.forEachRemaining(row -> list.append('+').append(row.value));
      }
      context().forward(record.withValue(list.toString()));
    }
  }

  private final class Ticking extends ContextualProcessor<String, String, String, String> {
    @Override
    public void init(ProcessorContext<String, String> context) {
      super.init(context);
      context.schedule(
          spans.size(),
          PunctuationType.STREAM_TIME,
          now -> context.forward(new Record<>("tick", Long.toString(now), now)));
    }

    @Override
    public void process(Record<String, String> record) {
      context().forward(record);
    }
  }
}
