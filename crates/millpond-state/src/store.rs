//! One partition of a store.

use std::fmt;
use std::ops::RangeBounds;

use crate::backing::Backing;
use crate::buffer::{Batch, Buffer};
use crate::direction::Direction;
use crate::lease::Lease;
use crate::ledger::Account;
use crate::{Change, Error, Expiry, KeyRange, Marker, Result, Scan, Size, StoreId};

/// The longest key that a store takes.
pub const MAX_KEY_BYTES: usize = u16::MAX as usize - 1;

/// The longest value that a store takes.
pub const MAX_VALUE_BYTES: usize = 1 << 30;

/// A map from bytes to bytes, from [`Storage::open`](crate::Storage::open).
///
/// Reads see every write at once. The disk sees a write only after a [`seal`](Self::seal) and the
/// [`commit`](Self::commit) that follows it, and then only when its buffer spills.
///
/// Once background work has failed, or a read has found damage, every call that can fail returns
/// that error: [`abandon`](Self::abandon) the store and open it again. Dropping a store is like a
/// crash: it is safe, does not wait, and loses whatever has not reached the disk.
///
/// ```
/// # use std::sync::Arc;
/// # use millpond_state::*;
/// # let storage = Storage::new(Arc::new(MemoryEngine::new()), Arc::new(Inline), 1 << 20);
/// let mut store = storage.open(&StoreId::new("birds", 0), Residence::Disk)?;
/// store.put(b"coot", b"2")?;
/// store.put(b"heron", b"1")?;
/// store.delete(b"coot")?;
/// assert_eq!(store.get(b"coot")?, None);
///
/// let entries = store.scan(&b"a"[..]..&b"m"[..]).collect::<Result<Vec<_>>>()?;
/// assert_eq!(entries, [(b"heron".to_vec(), b"1".to_vec())]);
/// # Ok::<(), Error>(())
/// ```
pub struct Store {
    id: StoreId,
    /// The latest puts. Anything else that uses the buffer must first `flush` them into it.
    batch: Batch,
    buffer: Buffer,
    account: Account,
    below: Below,
    expiry: Option<Expiry>,
    /// The rows that expired in the open buffer.
    expired: u64,
    marker: Option<Marker>,
    awaits_commit: bool,
    has_unsealed_writes: bool,
}

/// What a store has beneath its open buffer.
pub(crate) enum Below {
    Disk(Backing),
    Nothing { _lease: Lease },
}

impl Store {
    pub(crate) fn new(
        id: StoreId,
        buffer: Buffer,
        account: Account,
        below: Below,
        expiry: Option<Expiry>,
    ) -> Self {
        let marker = match &below {
            Below::Disk(backing) => backing.spilled_marker(),
            Below::Nothing { .. } => None,
        };
        Self {
            id,
            batch: Batch::default(),
            buffer,
            account,
            below,
            expiry,
            expired: 0,
            marker,
            awaits_commit: false,
            has_unsealed_writes: false,
        }
    }

    /// Which store this is.
    pub fn id(&self) -> &StoreId {
        &self.id
    }

    /// The latest marker committed, or the one found on disk. `None` for a store that opened empty.
    pub fn marker(&self) -> Option<Marker> {
        self.marker
    }

    /// The value of `key`.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        self.check(key)?;
        self.flush();
        match (self.buffer.get(key), &mut self.below) {
            (Some(change), _) => Ok(change.value),
            (None, Below::Disk(backing)) => backing.get(key),
            (None, Below::Nothing { .. }) => Ok(None),
        }
    }

    /// Hints that up to [`PREFETCH_KEYS`](crate::PREFETCH_KEYS) keys will soon be read. One at a
    /// time, each read of a large store waits for cache misses of its own; here they overlap.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        self.buffer.prefetch(keys);
    }

    /// Appends the value of `key` to `value`, and says whether there is one. Unlike
    /// [`get`](Self::get), many threads can call it at once.
    ///
    /// # Panics
    /// If there has been a write since the last [`seal`](Self::seal).
    pub fn read(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        assert!(!self.has_unsealed_writes, "store {} is shared before it is sealed", self.id);
        self.check(key)?;
        match (self.buffer.get(key), self.backing()) {
            (Some(change), _) => {
                Ok(change.value.inspect(|it| value.extend_from_slice(it)).is_some())
            }
            (None, Some(backing)) => backing.read(key, value),
            (None, None) => Ok(false),
        }
    }

    /// Sets the value of `key`. Either may be empty. An error leaves the store as it was.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.check(key)?;
        if value.len() > MAX_VALUE_BYTES {
            return Err(Error::ValueTooLong { store: self.id.clone(), bytes: value.len() });
        }
        if let Below::Nothing { .. } = self.below {
            self.make_room(key.len() + value.len())?;
        }
        self.has_unsealed_writes = true;
        if !self.batch.try_push(key, value) {
            self.flush();
            if !self.batch.try_push(key, value) {
                self.buffer.insert(Change { key, value: Some(value) });
                self.account.record(self.buffer.bytes());
            }
        }
        Ok(())
    }

    /// Removes `key`, if it is there. An error leaves the store as it was.
    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.check(key)?;
        self.flush();
        let needs_tombstone = match &mut self.below {
            // A row that lived only in the buffer leaves nothing, so scans do not wade through a
            // tombstone for each. Any other row is most likely below, which is not worth a read.
            Below::Disk(backing) if !backing.is_empty() => {
                let is_buffered = self.buffer.get(key).is_some_and(|old| old.value.is_some());
                !is_buffered || backing.get(key)?.is_some()
            }
            _ => false,
        };
        if needs_tombstone {
            self.buffer.insert(Change { key, value: None });
        } else {
            self.buffer.remove(key);
        }
        self.has_unsealed_writes = true;
        self.account.record(self.buffer.bytes());
        Ok(())
    }

    /// The entries in `range`, in key order.
    ///
    /// The first scan of a write buffer sorts it, and from then on writes keep it in order. Later
    /// scans start in logarithmic time, plus one read for each run on disk that spans the range.
    pub fn scan<'k>(&mut self, range: impl RangeBounds<&'k [u8]>) -> Scan<'_> {
        self.scan_towards(
            (range.start_bound().cloned(), range.end_bound().cloned()),
            Direction::Forward,
        )
    }

    /// Like [`scan`](Self::scan), from the last key to the first.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use millpond_state::*;
    /// # let storage = Storage::new(Arc::new(MemoryEngine::new()), Arc::new(Inline), 1 << 20);
    /// # let mut store = storage.open(&StoreId::new("birds", 0), Residence::Disk)?;
    /// for bird in ["coot", "heron", "swan"] {
    ///     store.put(bird.as_bytes(), b"")?;
    /// }
    /// let (last, _) = store.scan_back(..&b"m"[..]).next().unwrap()?;
    /// assert_eq!(last, b"heron");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scan_back<'k>(&mut self, range: impl RangeBounds<&'k [u8]>) -> Scan<'_> {
        self.scan_towards(
            (range.start_bound().cloned(), range.end_bound().cloned()),
            Direction::Backward,
        )
    }

    /// Declares that rows whose time is below `time` are dead for good, in a store from
    /// [`Storage::open_expiring`](crate::Storage::open_expiring). A lower time than before is ignored.
    ///
    /// Pass only a time that is committed, and pass it again after each open. Rows are dropped
    /// when that is cheap, so reads may still return them. One call does a bounded amount of work,
    /// and later calls and seals do the rest.
    pub fn expire_before(&mut self, time: i64) {
        let Some(expiry) = &mut self.expiry else { return };
        if time > expiry.horizon {
            expiry.horizon = time;
            if let Below::Disk(backing) = &self.below {
                backing.expire(*expiry);
            }
        }
        self.sweep(Buffer::sweep);
    }

    /// How much the store holds. This reads nothing from disk.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use millpond_state::*;
    /// # let storage = Storage::new(Arc::new(MemoryEngine::new()), Arc::new(Inline), 1 << 20);
    /// # let mut store = storage.open(&StoreId::new("birds", 0), Residence::Disk)?;
    /// store.put(b"heron", b"1")?;
    /// store.put(b"heron", b"2")?;
    /// assert_eq!(store.size().entries, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn size(&self) -> Size {
        let below = self.backing().map(Backing::size).unwrap_or_default();
        let balance = self.buffer.balance() + self.batch.balance_over(&self.buffer);
        Size {
            expired: below.expired + self.expired,
            ..below.with_buffer(balance, self.buffer.bytes())
        }
    }

    /// Ends an epoch, and freezes the write buffer if it is among the largest under a tight budget,
    /// or five minutes old. Call it on idle stores too: it is cheap, and refreshes their markers.
    ///
    /// # Panics
    /// If the last seal has not been committed.
    pub fn seal(&mut self, now_ms: i64) {
        assert!(!self.awaits_commit, "store {} was sealed twice without a commit", self.id);
        self.awaits_commit = true;
        self.has_unsealed_writes = false;
        self.flush();
        self.sweep(Buffer::sweep);
        if let Below::Disk(backing) = &mut self.below {
            backing.seal(&mut self.buffer, &mut self.account, self.marker, now_ms);
        }
    }

    /// Declares that the writes before the last seal are committed, and go as far as `marker`.
    /// If that seal froze a buffer, it is now ingested in the background.
    ///
    /// # Panics
    /// If there was no seal since the last commit.
    pub fn commit(&mut self, marker: Marker) -> Result<()> {
        assert!(self.awaits_commit, "store {} was committed without a seal", self.id);
        self.awaits_commit = false;
        self.marker = Some(marker);
        let Below::Disk(backing) = &mut self.below else { return Ok(()) };
        backing.commit(marker);
        backing.check()
    }

    /// Spills everything with the latest marker, and waits until the disk has it.
    ///
    /// Uncommitted writes cannot be told from the rest of their buffer, so if there are any, that
    /// buffer is dropped as by [`abandon`](Self::abandon), and the disk keeps an earlier marker.
    pub async fn close(mut self) -> Result<()> {
        if let (Below::Disk(backing), Some(marker)) = (&mut self.below, self.marker)
            && !self.awaits_commit
            && !self.has_unsealed_writes
            && backing.lacks(&self.buffer, self.marker)
        {
            backing.freeze(&mut self.buffer, &mut self.account);
            backing.commit(marker);
        }
        self.finish().await
    }

    /// Drops what is only in memory, and waits for the background work that is already under way.
    pub async fn abandon(self) {
        // A failure costs only a longer replay, and was logged when it happened.
        let _ = self.finish().await;
    }

    async fn finish(self) -> Result<()> {
        drop((self.buffer, self.account));
        match self.below {
            Below::Disk(backing) => backing.finish().await,
            Below::Nothing { .. } => Ok(()),
        }
    }

    fn scan_towards(&mut self, range: KeyRange<'_>, direction: Direction) -> Scan<'_> {
        self.flush();
        self.buffer.prepare_for_scans();
        self.account.record(self.buffer.bytes());
        Scan::new(&self.buffer, self.backing(), range, direction)
    }

    fn sweep(&mut self, sweep: fn(&mut Buffer, i64) -> usize) {
        if let Some(Expiry { horizon, .. }) = self.expiry {
            self.flush();
            self.expired += sweep(&mut self.buffer, horizon) as u64;
            self.account.record(self.buffer.bytes());
        }
    }

    /// For a store that never spills. Rows that have expired are no reason to refuse a new one.
    #[inline]
    fn make_room(&mut self, bytes: usize) -> Result<()> {
        if self.account.limit_broken_by(bytes).is_some() {
            self.sweep(Buffer::sweep_fully);
        }
        let broken = self.account.limit_broken_by(bytes);
        broken.map_or(Ok(()), |limit_bytes| {
            Err(Error::OverBudget { store: self.id.clone(), limit_bytes })
        })
    }

    #[inline]
    fn check(&self, key: &[u8]) -> Result<()> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Error::KeyTooLong { store: self.id.clone(), bytes: key.len() });
        }
        self.backing().map_or(Ok(()), Backing::check)
    }

    #[inline]
    fn flush(&mut self) {
        if !self.batch.is_empty() {
            self.batch.drain_into(&mut self.buffer);
            self.account.record(self.buffer.bytes());
        }
    }

    fn backing(&self) -> Option<&Backing> {
        match &self.below {
            Below::Disk(backing) => Some(backing),
            Below::Nothing { .. } => None,
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("id", &self.id)
            .field("marker", &self.marker)
            .finish_non_exhaustive()
    }
}
