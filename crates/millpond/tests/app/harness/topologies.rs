//! Topologies from `in` to `out`, and what their results must be.

use std::collections::BTreeMap;

use millpond::{Emit, Store, Stream, Topic, Topology};

use super::{Kafka, Names};

/// The changelog of [`numbering`] and of [`word_count`].
pub(crate) const CHANGELOG: &str = "counts-changelog";
pub(crate) const REPARTITION: &str = "counts-repartition";
pub(crate) const COUNTS: Store<String, i64> = Store::new("counts");

/// A topology that reads text from `in`.
pub(crate) fn reading(names: &Names, build: impl FnOnce(Stream<String, String>)) -> Topology {
    let topology = Topology::new();
    build(topology.stream(Topic::named(names.name("in"))));
    topology
}

pub(crate) fn copying(names: &Names) -> Topology {
    reading(names, |input| input.to(names.name("out")))
}

/// Numbers each key's records from 1, so that any loss, repeat or stale state shows in `out`.
pub(crate) fn numbering(names: &Names) -> Topology {
    numbering_in(COUNTS)(names)
}

pub(crate) fn numbering_in(store: Store<String, i64>) -> impl Fn(&Names) -> Topology {
    move |names| reading(names, |input| number_to_out(names, input, store.clone()))
}

pub(crate) fn number_to_out(
    names: &Names,
    input: Stream<String, String>,
    store: Store<String, i64>,
) {
    input.group_by_key().count(store).to_stream(Emit::EveryUpdate).to(names.name("out"));
}

pub(crate) fn word_count(names: &Names) -> Topology {
    reading(names, |lines| {
        lines
            .flat_map_values(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>())
            .group_by(|_, word| word.clone())
            .count(COUNTS)
            .to(names.name("out"));
    })
}

/// Keeps each key's last value in the store `rows`. The value `delete` deletes the row, and `show`
/// writes it to `out` as it is.
pub(crate) fn editing(is_in_memory: bool) -> impl Fn(&Names) -> Topology {
    move |names| {
        let store = Store::<String, Option<String>>::new("rows");
        let store = if is_in_memory { store.in_memory() } else { store };
        let edit = |row: &mut Option<String>, value: String| match &*value {
            "show" => {}
            "delete" => *row = None,
            _ => *row = Some(value),
        };
        reading(names, |it| it.group_by_key().aggregate(store, || None, edit).to(names.name("out")))
    }
}

pub(crate) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

pub(crate) fn number(bytes: Vec<u8>) -> i64 {
    i64::from_be_bytes(bytes.try_into().unwrap())
}

pub(crate) fn rows<V, W: From<V>>(
    pairs: impl IntoIterator<Item = (&'static str, V)>,
) -> BTreeMap<String, W> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect()
}

impl Kafka {
    /// Every number in `out`, by key.
    pub(crate) fn numbers(&self) -> BTreeMap<String, Vec<i64>> {
        let mut numbers = BTreeMap::<_, Vec<_>>::new();
        for record in self.read("out") {
            let (key, value) = record.key.zip(record.value).unwrap();
            numbers.entry(text(key)).or_default().push(number(value));
        }
        numbers
    }

    /// Checks that [`numbering`] has handled each record of `in` exactly once.
    #[track_caller]
    pub(crate) fn assert_numbered(&self) {
        let mut expected = BTreeMap::<_, Vec<_>>::new();
        for record in self.read("in") {
            let numbers = expected.entry(text(record.key.unwrap())).or_default();
            numbers.push(numbers.len() as i64 + 1);
        }
        let found = self.numbers();
        assert!(!expected.is_empty(), "there was no input");
        for (key, numbers) in &expected {
            assert_eq!(found.get(key), Some(numbers), "the numbers of {key}");
        }
        assert_eq!(found.len(), expected.len());
    }

    /// Checks that [`word_count`] has the right totals, in `out` and in its changelog.
    #[track_caller]
    pub(crate) fn assert_words_counted(&self) {
        let mut expected = BTreeMap::<_, i64>::new();
        for line in self.read("in") {
            for word in text(line.value.unwrap()).split_whitespace() {
                *expected.entry(word.to_owned()).or_default() += 1;
            }
        }
        assert!(!expected.is_empty(), "there was no input");
        assert_eq!(self.table("out", number), expected);
        assert_eq!(self.table(CHANGELOG, |row| number(row[row.len() - 8..].to_vec())), expected);
    }

    /// Sends lines of five words, out of 50.
    pub(crate) fn send_lines(&self, count: usize) {
        let mut random = fastrand::Rng::with_seed(count as u64);
        self.send((0..count).map(|line| {
            let words = [(); 5].map(|()| format!("w{}", random.u8(..50)));
            super::record(line.to_string(), words.join(" "))
        }));
    }
}
