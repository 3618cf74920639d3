//! One partition's batches, with what is known about its transactions and leader epochs.

mod compaction;
mod producers;

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use millpond_batch::{Batch, Control, Record};

pub use compaction::Compaction;

use self::producers::Producers;
use super::transaction::Producer;
use super::{ResponseError, Result};

pub(crate) struct Log {
    batches: VecDeque<Stored>,
    start: i64,
    end: i64,
    leader_epoch: i32,
    /// Each leader epoch and its first offset, in order.
    epochs: Vec<(i32, i64)>,
    producers: Producers,
    /// The first offset of each open transaction, by producer id.
    open: BTreeMap<i64, i64>,
    /// In the order of their markers.
    finished: Vec<Finished>,
}

pub(crate) struct Stored {
    pub(crate) batch: Batch,
    corrupt: bool,
}

pub(crate) struct Finished {
    pub(crate) producer_id: i64,
    pub(crate) first_offset: i64,
    marker_offset: i64,
    committed: bool,
}

impl Stored {
    /// The batch as a fetch delivers it.
    pub(crate) fn bytes(&self) -> Bytes {
        if !self.corrupt {
            return self.batch.bytes().clone();
        }
        let mut bytes = self.batch.bytes().to_vec();
        *bytes.last_mut().expect("a batch has a header") ^= 0xff;
        bytes.into()
    }
}

impl Log {
    pub(super) fn new() -> Self {
        Self {
            batches: VecDeque::new(),
            start: 0,
            end: 0,
            leader_epoch: 0,
            epochs: vec![(0, 0)],
            producers: Producers::default(),
            open: BTreeMap::new(),
            finished: Vec::new(),
        }
    }

    pub(crate) fn start(&self) -> i64 {
        self.start
    }

    /// The next offset. With nothing to replicate, it is also the high watermark.
    pub(crate) fn end(&self) -> i64 {
        self.end
    }

    /// The last stable offset: every transaction below it has ended.
    pub(crate) fn stable_end(&self) -> i64 {
        self.open.values().min().map_or(self.end, |&first| first.max(self.start))
    }

    pub(crate) fn visible_end(&self, read_committed: bool) -> i64 {
        if read_committed { self.stable_end() } else { self.end }
    }

    pub(crate) fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    pub(crate) fn epoch_at(&self, offset: i64) -> i32 {
        self.epochs.iter().rfind(|&&(_, first)| first <= offset).map_or(-1, |&(epoch, _)| epoch)
    }

    /// The latest epoch that is not after `epoch`, and the offset where it ends.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        if epoch == self.leader_epoch {
            return Some((epoch, self.end));
        }
        let &(_, end) = self.epochs.iter().find(|&&(later, _)| epoch >= 0 && later > epoch)?;
        let found = self.epochs.iter().rfind(|&&(earlier, _)| earlier <= epoch);
        Some((found.map_or(epoch, |&(found, _)| found), end))
    }

    /// The batches that hold offsets from `from` up to `to`.
    pub(crate) fn read(&self, from: i64, to: i64) -> impl Iterator<Item = &Stored> {
        let batches = self.batches.range(self.position(from)..);
        batches.take_while(move |stored| from < to && stored.batch.header().base_offset < to)
    }

    /// The aborted transactions that overlap the offsets from `from` up to `to`.
    pub(crate) fn aborted(&self, from: i64, to: i64) -> impl Iterator<Item = &Finished> {
        let later = &self.finished[self.finished.partition_point(|it| it.marker_offset < from)..];
        later.iter().filter(move |it| !it.committed && it.first_offset < to)
    }

    /// Shows each record that a reader of committed data would get.
    pub(crate) fn for_each_committed(&self, mut visit: impl FnMut(Record<'_>)) {
        for Stored { batch, .. } in self.read(self.start, self.stable_end()) {
            if !batch.header().is_control() && !self.is_aborted(batch) {
                for_each_record(batch, |record| {
                    if record.offset >= self.start {
                        visit(record);
                    }
                });
            }
        }
    }

    /// The offset and the timestamp of the first record below `to` that is no older than `timestamp`.
    pub(crate) fn find_timestamp(&self, timestamp: i64, to: i64) -> Option<(i64, i64)> {
        let batches = self.read(self.start, to).map(|stored| &stored.batch);
        batches.filter(|batch| batch.header().max_timestamp >= timestamp).find_map(|batch| {
            let mut found = None;
            for_each_record(batch, |record| {
                if record.offset >= self.start && record.timestamp >= timestamp {
                    found.get_or_insert((record.offset, record.timestamp));
                }
            });
            found
        })
    }

    pub(super) fn has_open_transaction(&self, producer: Producer) -> bool {
        self.open.contains_key(&producer.id)
            && self.producers.epoch(producer.id) == Some(producer.epoch)
    }

    /// Appends a batch whose records are known to be well formed, unless it was appended before.
    /// Either way, returns its base offset.
    pub(crate) fn append(&mut self, batch: &Batch) -> Result<i64> {
        let (header, base_offset) = (batch.header(), self.end);
        if header.producer_id >= 0 {
            if let Some(original) = self.producers.check(header)? {
                return Ok(original);
            }
            if header.is_transactional() {
                self.open.entry(header.producer_id).or_insert(base_offset);
            } else if self.open.contains_key(&header.producer_id) {
                return Err(ResponseError::InvalidTxnState);
            }
            self.producers.remember(header, base_offset);
        }
        self.push(batch);
        Ok(base_offset)
    }

    pub(super) fn append_marker(&mut self, producer: Producer, committed: bool, timestamp: i64) {
        self.producers.raise_epoch(producer);
        if let Some(first_offset) = self.open.remove(&producer.id) {
            let (producer_id, marker_offset) = (producer.id, self.end);
            self.finished.push(Finished { producer_id, first_offset, marker_offset, committed });
        }
        let control = if committed { Control::Commit } else { Control::Abort };
        self.push(&Batch::marker(control, producer.id, producer.epoch, timestamp));
    }

    pub(super) fn begin_leader_epoch(&mut self) {
        self.leader_epoch += 1;
        self.epochs.retain(|&(_, first)| first < self.end);
        self.epochs.push((self.leader_epoch, self.end));
    }

    /// Deletes what is below `offset`. A batch that straddles it stays whole, as in Kafka.
    pub(crate) fn advance_start(&mut self, offset: i64) -> Result<()> {
        if !(0..=self.end).contains(&offset) {
            return Err(ResponseError::OffsetOutOfRange);
        }
        self.start = self.start.max(offset);
        self.batches.drain(..self.position(self.start));
        self.finished.retain(|it| it.marker_offset >= self.start);
        Ok(())
    }

    /// Loses the batch that holds `offset` and all after it, and begins a new leader epoch.
    pub(crate) fn truncate(&mut self, offset: i64) {
        let first_lost = self.batches.drain(self.position(offset)..).next();
        let cut = first_lost.map_or(offset, |lost| lost.batch.header().base_offset.min(offset));
        self.end = cut.clamp(self.start, self.end);

        let kept = self.finished.partition_point(|it| it.marker_offset < self.end);
        self.open.retain(|_, first| *first < self.end);
        let unmarked = self.finished.drain(kept..).filter(|it| it.first_offset < self.end);
        self.open.extend(unmarked.map(|it| (it.producer_id, it.first_offset)));
        self.producers.truncate(self.end);
        self.begin_leader_epoch();
    }

    /// Marks the batch that holds `offset`, or else the next one, as corrupt or as whole again.
    pub(crate) fn set_corrupt(&mut self, offset: i64, corrupt: bool) -> Result<()> {
        let position = self.position(offset);
        self.batches.get_mut(position).ok_or(ResponseError::OffsetOutOfRange)?.corrupt = corrupt;
        Ok(())
    }

    pub(crate) fn forget_idle_producers(&mut self) {
        self.producers.retain(|id| self.open.contains_key(&id));
    }

    fn push(&mut self, batch: &Batch) {
        let batch = batch.with_position(self.end, self.leader_epoch);
        self.end = batch.header().next_offset();
        self.batches.push_back(Stored { batch, corrupt: false });
    }

    /// The index of the first batch that ends after `offset`.
    fn position(&self, offset: i64) -> usize {
        self.batches.partition_point(|stored| stored.batch.header().next_offset() <= offset)
    }

    fn is_aborted(&self, batch: &Batch) -> bool {
        let header = batch.header();
        let ended_before =
            self.finished.partition_point(|it| it.marker_offset < header.base_offset);
        let mut later = self.finished[ended_before..].iter();
        header.is_transactional()
            && later
                .find(|it| it.producer_id == header.producer_id)
                .is_some_and(|it| !it.committed && it.first_offset <= header.base_offset)
    }
}

const VALIDATED: &str = "a batch is validated before it is stored";

fn for_each_record(batch: &Batch, mut visit: impl FnMut(Record<'_>)) {
    let mut records = batch.records().expect(VALIDATED);
    while let Some(record) = records.read().expect(VALIDATED) {
        visit(record);
    }
}
