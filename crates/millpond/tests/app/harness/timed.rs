//! Topologies that go by event time. A record's value is its time, in milliseconds from [`ZERO`].

use std::sync::LazyLock;
use std::time::Duration;

use millpond::{Store, Stream, Topic, Topology, Tumbling, Windows, seconds};
use millpond_broker::Record;

use super::{Kafka, Names, number, record, text, wait_until};

/// Recent enough to be spared by a real broker's retention. A child process has the same.
pub(crate) static ZERO: LazyLock<i64> = LazyLock::new(|| {
    const DAY: i64 = 86_400_000;
    let inherited = std::env::var(ZERO_VARIABLE).ok().map(|zero| zero.parse().unwrap());
    inherited.unwrap_or_else(|| (now_ms() / DAY - 1) * DAY)
});

pub(super) const ZERO_VARIABLE: &str = "TEST_TIME_ZERO";

pub(crate) const TEN_SECONDS: Windows = Tumbling::of(seconds(10));

/// The changelog of [`deduplicating`].
pub(crate) const SEEN: &str = "seen-changelog";

/// Its ids are kept for 12.5 s.
pub(crate) const DEDUP_WINDOW: Duration = seconds(10);

pub(crate) fn now_ms() -> i64 {
    record("", "").timestamp
}

pub(crate) fn timed(key: impl AsRef<[u8]>, time: i64) -> Record {
    record(key, time.to_string())
}

pub(crate) fn timed_topic(name: String) -> Topic<String, String> {
    let time_of = |_: &String, time: &String| Some(ZERO.saturating_add(time.parse().ok()?));
    Topic::named(name).event_time(time_of)
}

pub(crate) fn reading_timed(names: &Names, build: impl FnOnce(Stream<String, String>)) -> Topology {
    let topology = Topology::new();
    build(topology.stream(timed_topic(names.name("in"))));
    topology
}

/// Writes the final count of each window to `out`, under `key@start`.
pub(crate) fn count_to_out(
    names: &Names,
    input: Stream<String, String>,
    store: Store<String, i64>,
) {
    let counts = input.group_by_key().window(TEN_SECONDS).count(store).final_results();
    counts
        .map(|it, count| (format!("{}@{}", it.key, it.start - *ZERO), count))
        .to(names.name("out"));
}

pub(crate) fn windowing(names: &Names) -> Topology {
    reading_timed(names, |input| count_to_out(names, input, super::COUNTS))
}

/// The same behind a repartition.
pub(crate) fn regrouping(names: &Names) -> Topology {
    reading_timed(names, |it| {
        count_to_out(names, it.select_key(|key, _| key.clone()), super::COUNTS)
    })
}

pub(crate) fn deduplicating(names: &Names) -> Topology {
    deduplicating_in(Store::new("seen"))(names)
}

pub(crate) fn deduplicating_in(store: Store<String, ()>) -> impl Fn(&Names) -> Topology {
    move |names| {
        reading_timed(names, |it| it.dedup(store.clone(), DEDUP_WINDOW).to(names.name("out")))
    }
}

impl Kafka {
    pub(crate) fn send_timed(&self, records: &[(&str, i64)]) {
        self.send(records.iter().map(|&(key, time)| timed(key, time)));
    }

    /// The keys and numbers in `out`, sorted.
    pub(crate) fn results(&self) -> Vec<(String, i64)> {
        let pairs = self.read("out").into_iter().map(|it| it.key.zip(it.value).unwrap());
        let mut results = Vec::from_iter(pairs.map(|(key, value)| (text(key), number(value))));
        results.sort();
        results
    }

    /// Waits until `out` has as many results, and checks that they are these, once each.
    #[track_caller]
    pub(crate) fn expect_results(&self, expected: &[(impl AsRef<str>, i64)]) {
        wait_until("the results are out", || self.results().len() >= expected.len());
        let expected = expected.iter().map(|(key, number)| (key.as_ref().to_owned(), *number));
        let mut expected = Vec::from_iter(expected);
        expected.sort();
        assert_eq!(self.results(), expected);
    }

    /// The keys in `out`, in each partition's order.
    pub(crate) fn passed(&self) -> Vec<String> {
        self.read("out").into_iter().map(|it| text(it.key.unwrap())).collect()
    }
}
