//! A group's committed offsets, and those that wait for a transaction to end.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;

use crate::state::TopicPartition;

#[derive(Clone)]
pub(crate) struct Offset {
    pub(crate) offset: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: StrBytes,
}

impl Offset {
    /// How the protocol says that nothing was committed.
    pub(crate) const NONE: Self = Self { offset: -1, leader_epoch: -1, metadata: StrBytes::new() };
}

#[derive(Default)]
pub(crate) struct Offsets {
    committed: BTreeMap<TopicPartition, Written>,
    pending_by_producer: BTreeMap<i64, BTreeMap<TopicPartition, Written>>,
    writes: u64,
}

struct Written {
    /// Kafka keeps offsets in a compacted log, so the last written wins, not the last committed.
    order: u64,
    offset: Offset,
}

impl Offsets {
    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&Offset> {
        self.committed.get(partition).map(|written| &written.offset)
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.committed.keys()
    }

    pub(crate) fn is_stable(&self, partition: &TopicPartition) -> bool {
        !self.pending_by_producer.values().any(|pending| pending.contains_key(partition))
    }

    /// Commits an offset, at once or with the transaction of a producer.
    pub(crate) fn write(
        &mut self,
        partition: TopicPartition,
        offset: Offset,
        producer_id: Option<i64>,
    ) {
        self.writes += 1;
        let offsets = match producer_id {
            Some(id) => self.pending_by_producer.entry(id).or_default(),
            None => &mut self.committed,
        };
        offsets.insert(partition, Written { order: self.writes, offset });
    }

    pub(crate) fn end_transaction(&mut self, producer_id: i64, commit: bool) {
        let pending = self.pending_by_producer.remove(&producer_id).filter(|_| commit);
        for (partition, written) in pending.unwrap_or_default() {
            if self.committed.get(&partition).is_none_or(|other| other.order < written.order) {
                self.committed.insert(partition, written);
            }
        }
    }

    pub(crate) fn expire(&mut self) {
        self.committed.clear();
    }

    pub(crate) fn forget_topic(&mut self, name: &str) {
        for offsets in self.pending_by_producer.values_mut().chain([&mut self.committed]) {
            offsets.retain(|(topic, _), _| topic != name);
        }
    }
}
