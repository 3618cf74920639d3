//! Notices joined topics whose producers place keys differently, which would miss in silence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millpond_batch::murmur2;

use crate::error::{Outcome, show_key};
use crate::{Partitioner, TaskError};

const KNOWN_COUNT: usize = 2;
const KNOWN: [Partitioner; KNOWN_COUNT] = [Partitioner::java(), Partitioner::librdkafka()];

/// Keys that are kept for each topic, to be compared with those of its partners.
const MAX_KEYS: usize = 1024;
const MAX_KEPT_KEY_BYTES: usize = 128;

/// A partitioner is believed once chance would give its fit less than once in two to this power.
const PROOF_BITS: u32 = 32;

#[derive(Default)]
pub(crate) struct Placements(BTreeMap<Arc<str>, Sample>);

struct Sample {
    partitions: i32,
    keys: BTreeMap<Vec<u8>, i32>,
    /// The hashes of longer keys, so that each counts once.
    long_keys: BTreeSet<i32>,
    /// Which of the known partitioners agree with every key so far.
    fits: [bool; KNOWN_COUNT],
}

impl Placements {
    /// Notes where a key of `topic` arrived, and compares that with what `partners` have shown.
    pub(crate) fn check(
        &mut self,
        (topic, partners): (&Arc<str>, &[Arc<str>]),
        key: &[u8],
        (partition, partitions): (i32, i32),
    ) -> Outcome {
        // librdkafka spreads empty keys at random.
        if partitions < 2 || key.is_empty() {
            return Ok(());
        }
        let sample = self.0.entry(Arc::clone(topic)).or_insert_with(|| Sample::new(partitions));
        if sample.partitions != partitions {
            *sample = Sample::new(partitions);
        }
        sample.add(key, partition);

        let sample = &self.0[topic];
        for (partner, other) in partners.iter().filter_map(|it| Some((it, self.0.get(it)?))) {
            let shares_a_fit = sample.fits.iter().zip(other.fits).any(|(&one, other)| one && other);
            let evidence = match (other.keys.get(key), sample.proven(), other.proven()) {
                _ if other.partitions != partitions => continue,
                (Some(&there), ..) if there != partition => format!(
                    "the key {} is in partition {partition} of the first, and in {there} of the second",
                    show_key(Some(key))
                ),
                (_, Some(fit), _) if !shares_a_fit => format!("only the first follows `{fit:?}`"),
                (_, _, Some(fit)) if !shares_a_fit => format!("only the second follows `{fit:?}`"),
                _ => continue,
            };
            let topics = [Arc::clone(topic), Arc::clone(partner)];
            return Err(Box::new(TaskError::Misplaced { topics, evidence }));
        }
        Ok(())
    }
}

impl Sample {
    fn new(partitions: i32) -> Self {
        let (keys, long_keys) = Default::default();
        Self { partitions, keys, long_keys, fits: [true; KNOWN_COUNT] }
    }

    fn add(&mut self, key: &[u8], partition: i32) {
        for (fits, known) in self.fits.iter_mut().zip(KNOWN) {
            *fits &= known.partition(key, self.partitions) == partition;
        }
        if self.distinct_keys() == MAX_KEYS {
            return;
        }
        if key.len() <= MAX_KEPT_KEY_BYTES {
            self.keys.insert(key.to_vec(), partition);
        } else {
            self.long_keys.insert(murmur2(key));
        }
    }

    fn distinct_keys(&self) -> usize {
        self.keys.len() + self.long_keys.len()
    }

    fn proven(&self) -> Option<Partitioner> {
        let is_proof = self.distinct_keys() as u32 * self.partitions.ilog2() >= PROOF_BITS;
        KNOWN.into_iter().zip(self.fits).find(|&(_, fits)| fits && is_proof).map(|(known, _)| known)
    }
}
