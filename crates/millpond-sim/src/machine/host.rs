//! What a process takes from its machine. All that it spawns has one owner in the scheduler.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use futures_util::future::{BoxFuture, ready};
use millpond_kafka::{Platform, Socket};
use millpond_state::{Budget, Executor, Job, Storage};
use parking_lot::Mutex;
use tokio::time::{sleep, sleep_until};
use tracing::{Instrument, Span};

use super::Machine;
use crate::network::{self, Link};
use crate::scheduler::{Owner, TaskId};
use crate::world::World;

pub(crate) struct Host {
    pub(crate) owner: Owner,
    /// The tasks that would have a thread to themselves.
    pub(crate) threads: Mutex<Vec<TaskId>>,
    machine: usize,
    system: Arc<System>,
    platform: Arc<dyn Platform>,
}

struct System {
    world: Arc<World>,
    owner: Owner,
    link: Link,
    clock_error_ms: Arc<AtomicI64>,
    span: Span,
}

impl Host {
    pub(crate) fn on(world: &Arc<World>, machine: &Machine) -> Arc<Self> {
        let system = Arc::new(System {
            world: Arc::clone(world),
            owner: world.scheduler.new_owner(),
            link: machine.link.clone(),
            clock_error_ms: Arc::clone(&machine.clock_error_ms),
            span: tracing::info_span!(parent: None, "on", m = machine.index),
        });
        Arc::new(Self {
            owner: system.owner,
            threads: Mutex::default(),
            machine: machine.index,
            platform: Arc::clone(&system) as _,
            system,
        })
    }
}

impl millpond::host::Host for Host {
    fn platform(&self) -> &Arc<dyn Platform> {
        &self.platform
    }

    fn spawn_thread(&self, _name: &str, work: BoxFuture<'static, ()>) -> millpond::Result<()> {
        self.threads.lock().push(self.system.run(work));
        Ok(())
    }

    fn block_on(&self, work: BoxFuture<'static, ()>) {
        self.system.run(work);
    }

    fn open_storage(
        &self,
        _path: &Path,
        _budget: Budget,
        _threads: usize,
        new_id: String,
    ) -> millpond::Result<(Storage, String)> {
        let world = &self.system.world;
        let mut disk = world.machines[self.machine].disk.lock();
        let (engine, jobs) = (Arc::new(disk.engine.clone()), Arc::clone(&self.system));
        let storage = Storage::new(engine, jobs, world.shape.buffer_bytes);
        Ok((storage, disk.process_id.get_or_insert(new_id).clone()))
    }
}

impl System {
    fn run(&self, task: impl Future<Output = ()> + Send + 'static) -> TaskId {
        self.world.scheduler.spawn(self.owner, Box::pin(task.instrument(self.span.clone())))
    }
}

impl Platform for System {
    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn wall_clock_ms(&self) -> i64 {
        self.world.wall_clock_ms() + self.clock_error_ms.load(Relaxed)
    }

    fn random(&self) -> u64 {
        self.world.random.bits()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        Box::pin(sleep_until(deadline.into()))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.run(task);
    }

    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(ready(network::connect(&self.world, &self.link, address)))
    }
}

impl Executor for System {
    /// A job starts late but runs in one step, so `Storage::open` never has one to wait for.
    fn execute(&self, job: Job) {
        let most_ms = if self.world.random.one_in(20) { 300 } else { 5 };
        let delay = self.world.random.millis(0..=most_ms);
        self.run(async move {
            sleep(delay).await;
            job();
        });
    }
}
