//! A machine: a disk, a clock and a link that outlive the processes that run on it.

mod disk;
mod host;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

pub(crate) use disk::{Disk, rows_of};
pub(crate) use host::Host;
use millpond::{App, Handle};
use millpond_state::MemoryEngine;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::check;
use crate::network::Link;
use crate::shape::APPLICATION;
use crate::world::World;

pub(crate) struct Machine {
    pub(crate) index: usize,
    pub(crate) link: Link,
    pub(crate) disk: Mutex<Disk>,
    pub(crate) clock_error_ms: Arc<AtomicI64>,
    process: Mutex<Option<Arc<Process>>>,
}

/// One run of an instance.
pub(crate) struct Process {
    pub(crate) handle: Handle,
    pub(crate) host: Arc<Host>,
    pub(crate) was_asked_to_stop: AtomicBool,
    disk: MemoryEngine,
    failed_writes_at_start: u64,
}

impl Machine {
    pub(crate) fn new(index: usize) -> Self {
        Self {
            index,
            link: Link::default(),
            disk: Mutex::default(),
            clock_error_ms: Arc::default(),
            process: Mutex::default(),
        }
    }

    pub(crate) fn process(&self) -> Option<Arc<Process>> {
        self.process.lock().clone()
    }

    pub(crate) fn is_sender(&self, client_id: &str) -> bool {
        self.process.lock().as_ref().is_some_and(|it| client_id.ends_with(it.handle.instance_id()))
    }

    /// Starts an instance, unless one runs. Says whether it did.
    pub(crate) fn start(&self, world: &Arc<World>) -> bool {
        if self.process().is_some() {
            return false;
        }
        let (index, topology) = (self.index, world.shape.topology());
        let app =
            App::new(APPLICATION, topology, world.shape.config(world.cluster.bootstrap(), index));
        let host = Host::on(world, self);
        let handle = app.start_on(Arc::clone(&host) as _).expect("the settings are valid");
        world.trace.note(format_args!("m{index} starts as {}", handle.instance_id()));
        let disk = self.disk.lock().engine.clone();
        let process = Arc::new(Process {
            handle,
            host,
            was_asked_to_stop: AtomicBool::new(false),
            failed_writes_at_start: disk.failed_writes(),
            disk,
        });
        *self.process.lock() = Some(Arc::clone(&process));
        let owner = process.host.owner;
        world.scheduler.spawn(owner, Box::pin(await_exit(Arc::clone(world), index, process)));
        true
    }

    /// Ends its process at once, if it has one. Says whether it did.
    pub(crate) fn kill(&self, world: &World) -> bool {
        let Some(process) = self.process.lock().take() else { return false };
        world.trace.note(format_args!("m{} is gone", self.index));
        world.scheduler.kill(process.host.owner);
        world.judge(check::disk::holds_only_committed_state(world, self));
        true
    }

    /// A process refers to the world, which is not freed without this.
    pub(crate) fn forget_process(&self) {
        self.process.lock().take();
    }
}

impl Process {
    pub(crate) fn has_met_full_disk(&self) -> bool {
        self.disk.failed_writes() > self.failed_writes_at_start
    }

    pub(crate) fn ask_to_stop(&self) {
        self.was_asked_to_stop.store(true, Relaxed);
        drop(self.handle.stop());
    }
}

/// Like a service manager, restarts an instance that failed.
async fn await_exit(world: Arc<World>, index: usize, process: Arc<Process>) {
    let outcome = process.handle.stopped().await;
    world.trace.note(format_args!("m{index} exits: {outcome:?}"));
    world.judge(check::exits::was_planned(&world, &process, &outcome));
    world.machines[index].kill(&world);
    if !process.was_asked_to_stop.load(Relaxed) {
        Arc::clone(&world).spawn(async move {
            sleep(world.random.millis(0..=1000)).await;
            world.machines[index].start(&world);
        });
    }
}
