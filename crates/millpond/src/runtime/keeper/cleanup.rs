//! The stores on disk that no keeper has: what they are worth, and when they go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use millpond_core::task::TaskId;
use millpond_state::{Residence, StoreId};

use super::Keepers;
use crate::Result;
use crate::runtime::board::{Membership, Role};

pub(super) struct Cleanup<'a> {
    keepers: &'a Keepers,
    unused_since: BTreeMap<StoreId, Instant>,
}

impl<'a> Cleanup<'a> {
    /// Puts on the board how far each task's copy on disk goes, so that the task comes back here.
    pub(super) fn survey(keepers: &'a Keepers) -> Result<Self> {
        let cleanup = Self { keepers, unused_since: BTreeMap::new() };
        let mut offsets = BTreeMap::<_, i64>::new();
        for id in keepers.storage.list()? {
            let Some(task) = cleanup.task_of(&id) else { continue };
            if let Some(marker) = keepers.storage.open(&id, Residence::Disk)?.marker() {
                let sum = offsets.entry(task).or_default();
                *sum = sum.saturating_add(marker.next_offset);
            }
        }
        for (task, offset) in offsets {
            keepers.shared.board.note_copy(&task, Some(offset), false);
        }
        Ok(cleanup)
    }

    pub(super) fn next_sweep(&self) -> BoxFuture<'static, ()> {
        let pause = self.keepers.shared.config.state_cleanup_delay / 4;
        self.keepers
            .shared
            .platform()
            .sleep(pause.clamp(Duration::from_millis(100), Duration::from_mins(1)))
    }

    /// Deletes the stores that have been unused for the cleanup delay.
    pub(super) fn sweep(&mut self) {
        if let Err(error) = self.try_sweep() {
            tracing::warn!("unused state stays on disk: {error}");
        }
    }

    fn try_sweep(&mut self) -> Result<()> {
        let Keepers { shared, storage, .. } = self.keepers;
        // Until the group has settled, any task may be on its way back.
        if !shared.board.read(|status| matches!(status.membership, Membership::Settled { .. })) {
            return Ok(());
        }
        let now = shared.platform().now();
        let earlier = std::mem::take(&mut self.unused_since);
        for id in storage.list()? {
            let task = self.task_of(&id);
            let is_used = shared.board.read(|status| {
                let task = task.as_ref().and_then(|task| status.tasks.get(task));
                task.is_some_and(|task| task.has_keeper || *task.role.borrow() != Role::None)
            });
            let since = earlier.get(&id).copied().unwrap_or(now);
            if is_used || shared.plan.globals.iter().any(|global| global.id() == id) {
                continue;
            } else if now - since < shared.config.state_cleanup_delay {
                self.unused_since.insert(id, since);
            } else {
                tracing::info!(store = %id, "deleting a store that is no longer used here");
                storage.wipe(&id)?;
                task.inspect(|task| shared.board.note_copy(task, None, false));
            }
        }
        Ok(())
    }

    /// The task that would use a store on disk, if the topology still has one.
    fn task_of(&self, id: &StoreId) -> Option<TaskId> {
        let mut subs = self.keepers.shared.plan.sub_topologies.iter();
        let sub = subs.find(|sub| {
            sub.stores
                .iter()
                .any(|store| store.name == id.name && store.residence == Residence::Disk)
        })?;
        Some(TaskId::new(&sub.name, id.partition))
    }
}
