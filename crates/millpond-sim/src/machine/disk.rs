//! A state directory.

use std::ops::Bound::Unbounded;

use millpond_state::{Change, Engine, Marker, MemoryEngine, StoreId};

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) engine: MemoryEngine,
    pub(crate) process_id: Option<String>,
}

type Rows = Vec<(Vec<u8>, Vec<u8>)>;

impl Disk {
    pub(crate) fn stores(&self) -> Vec<StoreId> {
        self.engine.list().expect("memory can be listed")
    }

    /// A copy of the stores that can be read.
    pub(crate) fn backup(&self) -> MemoryEngine {
        let copy = MemoryEngine::new();
        for id in self.stores() {
            let Some((marker, rows)) = rows_of(&self.engine, &id) else { continue };
            let mut changes = rows.iter().map(|(key, value)| Change { key, value: Some(value) });
            let written = copy.open(&id).and_then(|tree| tree.ingest(&mut changes, marker));
            written.expect("a new disk has no faults");
        }
        copy
    }
}

/// What a store has on disk, unless it is damaged or has never spilled.
pub(crate) fn rows_of(engine: &MemoryEngine, id: &StoreId) -> Option<(Marker, Rows)> {
    let tree = engine.open(id).ok()?;
    let rows = tree.scan((Unbounded, Unbounded)).collect::<Result<_, _>>().ok()?;
    Some((tree.marker()?, rows))
}
