//! Faults of state directories.

use tokio::time::sleep;

use super::Strike;
use crate::machine::Disk;

impl Strike<'_> {
    pub(super) async fn wipe_disk(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        self.fired(format_args!("m{}", machine.index));
        self.crash(machine, || *machine.disk.lock() = Disk::default()).await
    }

    pub(super) async fn roll_disk_back(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        let backup = machine.disk.lock().backup();
        sleep(self.spell()).await;
        self.fired(format_args!("m{}", machine.index));
        self.crash(machine, || machine.disk.lock().engine = backup).await
    }

    pub(super) fn damage_store(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        let disk = machine.disk.lock();
        let store = self.world.random.try_pick(&disk.stores())?;
        disk.engine
            .damage(&store)
            .then(|| self.fired(format_args!("{store} on m{}", machine.index)))
    }

    pub(super) async fn fill_disk(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        let engine = machine.disk.lock().engine.clone();
        let failed_before = engine.failed_writes();
        self.world.trace.note(format_args!("the disk of m{} is full", machine.index));
        engine.set_full(true);
        sleep(self.spell()).await;
        engine.set_full(false);
        (engine.failed_writes() > failed_before)
            .then(|| self.fired(format_args!("m{}", machine.index)))
    }
}
