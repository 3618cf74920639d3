use std::ops::AddAssign;

/// How large a store is, and what has happened to its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreSize {
    /// Its rows. Once some are on disk this is an estimate, and it can include expired ones.
    pub entries: u64,
    /// What its write buffers hold.
    pub memory_bytes: u64,
    /// What its files hold.
    pub disk_bytes: u64,
    /// The offsets that a restore would go through. Compaction may have emptied some.
    pub changelog_length: u64,
    /// Updates that shared a changelog record with an earlier one.
    pub merged_updates: u64,
    /// Rows that went because their time was up. Windows and ids count when their space is freed.
    pub expired_rows: u64,
    /// Rows that went early, because of `max_entries`.
    pub evicted_rows: u64,
}

impl StoreSize {
    /// What a byte store says of itself.
    #[doc(hidden)]
    pub fn of_bytes(store: &millpond_state::Store) -> Self {
        let millpond_state::Size { entries, memory_bytes, disk_bytes, .. } = store.size();
        Self { entries, memory_bytes, disk_bytes, ..Self::default() }
    }

    /// Its counts alone, as when the store has gone.
    #[doc(hidden)]
    #[must_use]
    pub fn counts(self) -> Self {
        Self { entries: 0, memory_bytes: 0, disk_bytes: 0, changelog_length: 0, ..self }
    }
}

impl AddAssign for StoreSize {
    fn add_assign(&mut self, more: Self) {
        self.entries += more.entries;
        self.memory_bytes += more.memory_bytes;
        self.disk_bytes += more.disk_bytes;
        self.changelog_length += more.changelog_length;
        self.merged_updates += more.merged_updates;
        self.expired_rows += more.expired_rows;
        self.evicted_rows += more.evicted_rows;
    }
}
