use millpond_codec::Headers;

/// A record to send to a [`TestDriver`](super::TestDriver), or one that was read from it.
///
/// ```
/// # use millpond_core::testing::TestRecord;
/// let record = TestRecord::new("key", 7).at(1_000).header("trace", b"abc").partition(2);
/// assert_eq!(record.timestamp, Some(1_000));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TestRecord<K, V> {
    /// Its key.
    pub key: K,
    /// Its value.
    pub value: V,
    /// Milliseconds since the Unix epoch. If `None` when sent, the driver's clock is used.
    pub timestamp: Option<i64>,
    /// Its partition. If `None` when sent, the key decides.
    pub partition: Option<i32>,
    /// Its headers.
    pub headers: Headers,
}

impl<K, V> TestRecord<K, V> {
    /// A record with no headers.
    pub fn new(key: K, value: V) -> Self {
        Self { key, value, timestamp: None, partition: None, headers: Headers::new() }
    }

    /// Sets the timestamp.
    #[must_use]
    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Sets the partition.
    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push(name, Some(value.as_ref()));
        self
    }
}
