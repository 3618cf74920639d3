use std::collections::VecDeque;
use std::sync::Arc;

use millpond_batch::{Batch, BatchError, Record, Records};
use millpond_state::{PREFETCH_KEYS, Store};

use crate::time::{Committed, Frontier, Marks};

/// What has been fetched from one partition, and how far the task has come through it.
#[derive(Debug)]
pub struct Input {
    /// An index into [`SubTopology::inputs`](crate::plan::SubTopology::inputs).
    pub(super) index: usize,
    pub(super) topic: Arc<str>,
    batches: VecDeque<Batch>,
    current: Option<Records>,
    position: i64,
    fetched_to: i64,
    /// Where the committed records ended at the last fetch.
    end: Option<i64>,
    /// The event time of the next record, once that has been worked out.
    pub(super) next_time: Option<i64>,
    pub(super) committed_time: i64,
    marks: Marks,
    /// Where the partition ended when the task opened.
    first_end: i64,
    /// Whether a stream is held until more of it has been read.
    pub(super) is_loading: bool,
    /// The inputs of the tables that go first, as positions among the task's.
    pub(super) waits_for: Vec<usize>,
    /// How many partitions its topic has, and how many records have been read.
    pub(super) partitions: i32,
    records: u64,
}

impl Input {
    /// A topic of the input at `index` among its sub-topology's, to be read from `start`. It now ends at `end`.
    pub fn new((index, topic): (usize, Arc<str>), start: &Committed, end: i64) -> Self {
        let position = start.offset;
        Self {
            index,
            topic,
            batches: VecDeque::new(),
            current: None,
            position,
            fetched_to: position,
            end: None,
            next_time: None,
            committed_time: start.metadata.input_time,
            marks: Marks::default(),
            first_end: end,
            is_loading: false,
            waits_for: Vec::new(),
            partitions: 0,
            records: 0,
        }
    }

    /// The topic that it reads.
    pub fn topic(&self) -> &Arc<str> {
        &self.topic
    }

    /// The offset to commit: everything before it has been processed.
    pub fn position(&self) -> i64 {
        self.position
    }

    /// Whether everything that was fed has been processed.
    pub fn is_drained(&self) -> bool {
        self.batches.is_empty() && self.current.is_none()
    }

    /// Whether it is drained, and the partition had nothing more at the last fetch.
    pub fn is_caught_up(&self) -> bool {
        self.is_drained() && self.end.is_some_and(|end| end <= self.fetched_to)
    }

    /// Adds committed batches. `next_offset` follows them, and any markers after them.
    pub fn feed(&mut self, batches: Vec<Batch>, next_offset: i64, end_offset: i64) {
        self.batches.extend(batches);
        self.fetched_to = self.fetched_to.max(next_offset);
        self.end = Some(end_offset);
        if self.is_drained() {
            self.position = self.fetched_to;
        }
    }

    /// Says what will be known of everything upstream, once it has been read up to `offset`.
    pub(super) fn expect(&mut self, offset: i64, frontier: Frontier) {
        self.marks.push(offset, frontier);
    }

    /// Until it has been told, a topic that the application writes holds time back.
    pub(super) fn frontier(&mut self, is_link: bool) -> Frontier {
        let time = if is_link { Frontier::UNKNOWN.time } else { i64::MAX };
        self.marks.reach(self.position).unwrap_or(Frontier { time, ..Frontier::UNKNOWN })
    }

    /// The offsets that are known to be left, while it is loading.
    pub(super) fn left_to_load(&self) -> Option<u64> {
        self.is_loading.then(|| self.first_end.saturating_sub(self.position).max(0).unsigned_abs())
    }

    /// Ends the loading once all that the survey with this number found has come through.
    pub(super) fn check_loaded(&mut self, is_link: bool, survey: i64) {
        if self.is_loading && self.position >= self.first_end {
            self.is_loading = is_link && self.frontier(true).survey < survey;
        }
    }

    pub(super) fn has_next(&self) -> bool {
        self.next_time.is_some()
    }

    /// Makes sure that a record is ready, if any was fed.
    #[inline]
    pub(super) fn prepare(&mut self) -> Result<bool, BatchError> {
        if self.current.as_ref().is_some_and(|records| !records.is_finished()) {
            return Ok(true);
        }
        self.open_next_batch()
    }

    fn open_next_batch(&mut self) -> Result<bool, BatchError> {
        self.current = None;
        while let Some(batch) = self.batches.pop_front() {
            let base_offset = batch.header().base_offset;
            self.position = self.position.max(base_offset);
            let mut records = batch.records()?;
            // A fetch begins with a whole batch, even if the position is inside it.
            while base_offset < self.position
                && records.peek()?.is_some_and(|record| record.offset < self.position)
            {
                records.read()?;
            }
            if !records.is_finished() {
                self.current = Some(records);
                return Ok(true);
            }
        }
        self.position = self.fetched_to;
        Ok(false)
    }

    /// Prepares the next record, and works out its event time.
    pub(super) fn peek(
        &mut self,
        time_of: impl FnOnce(&Record<'_>) -> i64,
    ) -> Result<(), BatchError> {
        if self.prepare()? {
            let next = self.current.as_ref().map_or(Ok(None), Records::peek)?;
            self.next_time = next.as_ref().map(time_of);
        }
        Ok(())
    }

    /// Tells `stores` of the keys to come, once for each run of records.
    #[inline]
    pub(super) fn announce_keys<'s>(&self, stores: impl Iterator<Item = &'s Store>) {
        let Some(records) = &self.current else { return };
        if self.records.is_multiple_of(PREFETCH_KEYS as u64) {
            stores.for_each(|it| it.prefetch(records.keys_ahead().take(PREFETCH_KEYS).flatten()));
        }
    }

    /// Whether to look at where the next record's key is: the first ones, and then one now and then.
    pub(super) fn is_sample(&self) -> bool {
        self.records < 128 || self.records.is_multiple_of(1024)
    }

    /// Takes the record that [`prepare`](Self::prepare) made ready.
    #[inline]
    pub(super) fn read(&mut self) -> Result<Record<'_>, BatchError> {
        self.next_time = None;
        self.records += 1;
        let record = self.current.as_mut().map_or(Ok(None), Records::read)?;
        let record = record.expect("a record was prepared");
        self.position = self.position.max(record.offset + 1);
        Ok(record)
    }
}
