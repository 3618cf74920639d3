/**
 * A count and an order-independent hash of records, to compare millions of them in constant memory.
 */
final class Digest {
  long count, sum;

  void add(byte[] key, byte[] value, long time) {
    count++;
    sum += mix(mix(mix(hash(key)) + hash(value)) + time);
  }

  boolean same(Digest other) {
    return count == other.count && sum == other.sum;
  }

  static long mix(long x) {
    x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L;
    x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
    return x ^ x >>> 31;
  }

  private static long hash(byte[] bytes) {
    if (bytes == null) return 0;
    long hash = 0xcbf29ce484222325L;
    for (byte b : bytes) hash = (hash ^ b) * 0x100000001b3L;
    return hash;
  }
}
