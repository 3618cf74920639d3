import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.StringJoiner;

/** Generates a workload's input, and works out the right output without any stream processor. */
final class Workload {
  interface Input {
    void send(boolean side, String key, String value, long time);
  }

  private record Total(long value, long time) {}

  static final Map<String, Integer> RECORDS =
      Map.of(
          "route",
          20_000_000,
          "wordcount",
          2_000_000,
          "count",
          6_000_000,
          "window",
          6_000_000,
          "dedup",
          3_000_000,
          "enrich",
          5_000_000,
          "join",
          2_000_000);
  static final long MINUTE = 60_000;

  final String name;
  final int records;
  private final SplittableRandom random;
  private final long salt, span;
  // Recent enough that no broker's retention touches it, and mid-window so that the input ends in
  // an open one.
  private final long start = (System.currentTimeMillis() / MINUTE - 240) * MINUTE + MINUTE / 2;
  private final BitSet firstSeen = new BitSet();
  private final Digest events = new Digest();
  private final Map<String, Total> totals = new HashMap<>();

  Workload(String name, double scale, long seed) {
    this.name = name;
    records = (int) (Objects.requireNonNull(RECORDS.get(name), "unknown workload " + name) * scale);
    random = new SplittableRandom(seed);
    salt = random.nextLong();
    span = (name.equals("dedup") ? 120 : 10) * MINUTE;
  }

  /** A table's output is judged by each key's last value, a stream's by every record. */
  boolean isTable() {
    return Set.of("wordcount", "count", "window").contains(name);
  }

  Digest expected() {
    if (!isTable()) return events;
    var digest = new Digest();
    totals.forEach((key, total) -> digest.add(bytes(key), bigEndian(total.value), total.time));
    return digest;
  }

  /** Sends `records` records in all, counting both topics. */
  void generate(Input input) {
    switch (name) {
      case "route" -> {
        for (int i = 0; i < records; i++) route(input, i);
      }
      case "wordcount" -> {
        for (int i = 0; i < records; i++) line(input, i);
      }
      case "count" -> {
        for (int i = 0; i < records; i++) count(input, id(random.nextInt(records)), time(i));
      }
      case "window" -> {
        for (int i = 0; i < records; i++) windowedOrder(input, i);
      }
      case "dedup" -> dedup(input);
      case "enrich" -> enrich(input);
      default -> join(input);
    }
  }

  /** Sends a few more records to every partition, whose results depend on the state so far. */
  void generateTail(Input input) {
    for (int i = records; i < records + 5_000; i++) {
      switch (name) {
        case "count" -> count(input, id(random.nextInt(records)), time(i));
        case "window" -> windowedOrder(input, i);
        case "dedup" -> {
          int earlier = firstSeen.previousSetBit(records - 1 - random.nextInt(records / 6));
          input.send(false, id(earlier), noise(100), time(records));
          fresh(input, id(i), time(records));
        }
        default -> throw new IllegalArgumentException("restore takes count, window or dedup");
      }
    }
  }

  void count(Input input, String key, long time) {
    input.send(false, key, noise(16), time);
    add(key, 1, time);
  }

  private void add(String key, long amount, long time) {
    totals.merge(
        key,
        new Total(amount, time),
        (old, more) -> new Total(old.value + more.value, Math.max(old.time, time)));
  }

  private void route(Input input, int i) {
    String value = noise(100);
    input.send(false, id(i), value, time(i));
    if (value.charAt(0) != '0') events.add(bytes(value.substring(0, 8)), bytes(value), time(i));
  }

  private void line(Input input, int i) {
    var words = new StringJoiner(" ");
    for (int n = 0; n < 10; n++) {
      int rank = zipf(100_000);
      String word = id(rank).substring(0, 3 + rank % 7);
      words.add(word);
      add(word, 1, time(i));
    }
    input.send(false, id(i), words.toString(), time(i));
  }

  private void windowedOrder(Input input, int i) {
    String customer = id(zipf(100_000));
    long time = time(i) + random.nextInt(5_000), amount = 1 + random.nextInt(100_000);
    boolean late = i > records / 10 && random.nextInt(1_000) == 0;
    input.send(false, customer, order(i, customer, amount), late ? time - 90_000 : time);
    if (!late)
      add(customer + new String(bigEndian(time / MINUTE * MINUTE), ISO_8859_1), amount, time);
  }

  private void dedup(Input input) {
    int perMinute = records / 120;
    for (int i = 0; i < records; i++) {
      int dice = random.nextInt(100),
          recent = i - 1 - random.nextInt(29 * perMinute),
          expired = i - 31 * perMinute;
      if (dice < 10 && recent >= 0 && firstSeen.get(recent)) {
        input.send(false, id(recent), noise(100), time(i));
      } else if (dice == 10 && expired >= 0 && firstSeen.get(expired)) {
        fresh(input, id(expired), time(i));
      } else {
        fresh(input, id(i), time(i));
        firstSeen.set(i);
      }
    }
  }

  private void fresh(Input input, String key, long time) {
    String value = noise(100);
    input.send(false, key, value, time);
    events.add(bytes(key), bytes(value), time);
  }

  private void enrich(Input input) {
    int customers = records / 5;
    for (int c = 0; c < customers; c++)
      input.send(true, id(c), "{" + customer(c) + "}", start - MINUTE);
    for (int i = customers; i < records; i++) {
      int c = random.nextInt(customers + customers / 20);
      long amount = random.nextInt(100_000);
      input.send(false, id(c), order(i, id(c), amount), time(i));
      String enriched = "{\"id\":" + i + "," + customer(c) + ",\"amount\":" + amount + "}";
      if (c < customers) events.add(bytes(id(c)), bytes(enriched), time(i));
    }
  }

  private void join(Input input) {
    for (int i = 0; i < records; i += 2) {
      String left = noise(50), right = noise(50);
      boolean sameKey = random.nextBoolean();
      long later = time(i) + random.nextInt(12_000);
      input.send(false, id(i), left, time(i));
      input.send(true, id(sameKey ? i : i + 1), right, later);
      if (sameKey && later - time(i) <= 10_000)
        events.add(bytes(id(i)), bytes(left + "|" + right), later);
    }
  }

  private String customer(int c) {
    return "\"name\":\"Customer " + id(-c - 1) + "\",\"region\":\"region-" + c % 50 + "\"";
  }

  private String order(int i, String customer, long amount) {
    return "{\"id\":"
        + i
        + ",\"customer\":\""
        + customer
        + "\",\"item\":\"item-"
        + random.nextInt(10_000)
        + "\",\"amount\":"
        + amount
        + ",\"note\":\""
        + noise(48)
        + "\"}";
  }

  private long time(int i) {
    return start + span * i / records;
  }

  private int zipf(int ranks) {
    return (int) Math.pow(ranks, random.nextDouble());
  }

  private String id(long n) {
    return HexFormat.of().toHexDigits(Digest.mix(n + salt));
  }

  private String noise(int length) {
    var bytes = new byte[length / 2];
    random.nextBytes(bytes);
    return HexFormat.of().formatHex(bytes);
  }

  static byte[] bytes(String text) {
    return text.getBytes(ISO_8859_1);
  }

  static byte[] bigEndian(long value) {
    return ByteBuffer.allocate(8).putLong(value).array();
  }
}
