//! What can be asked of a store.

use std::time::Duration;

use millpond_codec::{CodecError, Headers, Part};

use super::{Store, encode_to_vec};
use crate::Clock;
use crate::plan::Timing;
use crate::store::{Format, Lifetime};
use crate::time::{Purpose, span_ms};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct StoreOptions {
    pub(crate) on_disk: bool,
    pub(crate) logged: bool,
    pub(crate) expiry: Option<(Clock, i64)>,
    pub(crate) max_entries: Option<u64>,
    pub(crate) history_ms: Option<i64>,
    pub(crate) topic_settings: Vec<(String, String)>,
}

impl<K, V> Store<K, V> {
    /// Keeps the rows in memory only, so that every start replays the whole changelog.
    ///
    /// They count against the memory budget, and the application stops if they outgrow it.
    #[must_use]
    pub const fn in_memory(mut self) -> Self {
        self.options.on_disk = false;
        self
    }

    /// Writes no changelog, so that **every row is lost** when the process crashes, a transaction
    /// is aborted, or the task moves to another instance.
    ///
    /// A store on disk does survive a clean restart. It is always whole or empty, never stale.
    #[must_use]
    pub const fn lose_rows_on_crash_or_move(mut self) -> Self {
        self.options.logged = false;
        self
    }

    /// Deletes each row `ttl` after its last write. From then on it is never read, and the deletion
    /// reaches the changelog, standbys, and the steps that follow a table.
    ///
    /// By [`Clock::Event`], a row's life begins at its timestamp.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let items = Topology::new().stream(Topic::<String, String>::new("items"));
    /// const CARTS: Store<String, i64> = Store::new("carts").time_to_live(Clock::Event, hours(2));
    /// items.group_by_key().count(CARTS).to("cart-sizes");
    /// ```
    #[must_use]
    pub const fn time_to_live(mut self, clock: Clock, ttl: Duration) -> Self {
        self.options.expiry = Some((clock, span_ms(ttl)));
        self
    }

    /// Lets a processor give single writes a time to live, with
    /// [`put_for`](crate::processor::KeyValues::put_for). Other rows stay.
    #[must_use]
    pub const fn expiring_by(self, clock: Clock) -> Self {
        self.time_to_live(clock, Duration::MAX)
    }

    /// Keeps at most this many rows in each partition. Those that go are counted.
    ///
    /// | Store | The row that goes |
    /// |---|---|
    /// | A table, or a processor's key-value store | The least recently written, or read with `get` |
    /// | The same with a time to live | The closest to expiring |
    /// | Of [`dedup`](crate::Stream::dedup) | The oldest id, whose duplicates then pass |
    /// | Of [`suppress`](crate::Table::suppress) | The longest held, which comes out early |
    #[must_use]
    pub const fn max_entries(mut self, count: u64) -> Self {
        self.options.max_entries = Some(count);
        self
    }

    /// Keeps each row's earlier values for `history` of event time, so that a stream is joined with
    /// the value that held at each record's time. The latest value is the one stamped latest.
    ///
    /// An update that is older than the history is late.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let rates = topology.table(Topic::<String, f64>::new("rates"), Store::new("rates").versioned(days(1)));
    /// let payments = topology.stream(Topic::<String, f64>::new("payments"));
    /// payments.join(rates.loaded_first(), |amount, rate| amount * rate).to("payments-in-euros");
    /// ```
    #[must_use]
    pub const fn versioned(mut self, history: Duration) -> Self {
        self.options.history_ms = Some(span_ms(history));
        self
    }

    /// Gives the changelog one of Kafka's topic settings, also if the topic exists.
    ///
    /// A setting that would delete live rows is refused. A `retention.ms` on a window, session or
    /// dedup store leaves deleting to the broker, for clusters where the application may not.
    ///
    /// ```
    /// # use millpond_core::*;
    /// let counts = Store::<String, i64>::new("counts").changelog_setting("segment.bytes", 64 << 20);
    /// ```
    #[must_use]
    pub fn changelog_setting(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.topic_settings.push((name.into(), value.to_string()));
        self
    }

    /// The bytes of a key in this store, whose changelog is `topic`, unless they are null.
    #[doc(hidden)]
    pub fn encode_key(&self, topic: &str, key: &K) -> Result<Option<Vec<u8>>, CodecError>
    where
        K: 'static,
    {
        let codec = self.codecs.key.bind(topic, Part::Key).map_err(CodecError::new)?;
        encode_to_vec(&*codec, key, &mut Headers::new())
    }
}

impl StoreOptions {
    pub(super) const DEFAULT: Self = Self {
        on_disk: true,
        logged: true,
        expiry: None,
        max_entries: None,
        history_ms: None,
        topic_settings: Vec::new(),
    };

    /// How long rows live, in a key-value store.
    pub(crate) fn lifetime(&self) -> Lifetime {
        match (self.expiry, self.max_entries) {
            (Some((clock, ttl_ms)), _) => Lifetime::Until { clock, ttl_ms },
            (None, Some(_)) => Lifetime::WhileUsed,
            (None, None) => Lifetime::Unlimited,
        }
    }

    /// What a table whose rows are replaced is made of.
    pub(crate) fn table_shape(&self) -> (Format, Option<Timing>) {
        let Some(history_ms) = self.history_ms else { return self.key_value_shape() };
        let timing = Timing::new(Clock::Event, Purpose::Upkeep);
        (Format::Versions, Some(Timing { keeps_for: Some(history_ms), ..timing }))
    }

    /// What a key-value store with these options is made of.
    pub(crate) fn key_value_shape(&self) -> (Format, Option<Timing>) {
        let lifetime = self.lifetime();
        let Some(rank) = lifetime.rank() else { return (Format::Plain, None) };
        let timing = match lifetime.clock() {
            Some(clock) => Timing::new(clock, Purpose::Upkeep),
            None => Timing { due_after: i64::MAX, ..Timing::new(Clock::Wall, Purpose::Upkeep) },
        };
        (Format::Ranked(rank), Some(timing))
    }
}
