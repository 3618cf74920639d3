//! One run: input and faults for a while, then calm, and then the checks.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::time::{sleep, timeout};

use crate::check::{self, Verdict, settling};
use crate::faults::Fault;
use crate::feeder::Feeder;
use crate::random::Random;
use crate::shape::Shape;
use crate::trace;
use crate::traps::Traps;
use crate::world::World;

/// The time in which faults begin.
const STORM: Duration = Duration::from_secs(12);

/// What became of a seed.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    /// The seed.
    pub seed: u64,
    /// A hash of every request, fault and result, with its time.
    pub digest: u64,
    /// How often each kind of fault found a target.
    pub fired: BTreeMap<Fault, u64>,
    /// The first invariant that was broken.
    pub violation: Option<String>,
}

/// Runs a seed quietly.
pub fn simulate(seed: u64) -> Report {
    run(seed, false, Shape::pick, storm)
}

/// Does just what [`simulate`] does, and prints the trace and the instances' logs.
pub fn replay(seed: u64) -> Report {
    run(seed, true, Shape::pick, storm)
}

/// Plays `story` in a new world, lets that come to rest, and checks it.
pub(crate) fn run<Story: Future<Output = ()> + Send + 'static>(
    seed: u64,
    is_verbose: bool,
    shape: impl FnOnce(&Random) -> Shape,
    story: impl FnOnce(Arc<World>, Arc<Feeder>) -> Story,
) -> Report {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().expect("it needs no resources");
    let _clock = runtime.enter();
    let _logs = is_verbose.then(|| tracing::dispatcher::set_default(&trace::printer()));

    let random = Random::new(seed);
    let world = World::new(shape(&random), random);
    world.trace.note(format_args!("{:?}", world.shape));
    check::install(&world);
    Traps::install(&world);
    let (feeder, has_ended) = (Arc::new(Feeder::new(&world)), Arc::new(AtomicBool::new(false)));
    let story = story(Arc::clone(&world), Arc::clone(&feeder));
    world.spawn({
        let (world, has_ended) = (Arc::clone(&world), Arc::clone(&has_ended));
        async move {
            story.await;
            world.judge(aftermath(&world, &feeder).await);
            has_ended.store(true, Relaxed);
        }
    });

    let running =
        world.scheduler.run(|| has_ended.load(Relaxed) || world.violation.get().is_some());
    let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(running)));
    world.judge(outcome.unwrap_or_else(|_| Err("a task panicked".to_owned())));
    let (digest, fired) = (world.trace.digest(), world.fired.lock().clone());
    world.scheduler.kill_all();
    world.machines.iter().for_each(|machine| machine.forget_process());
    Report { seed, digest, fired, violation: world.violation.get().cloned() }
}

async fn storm(world: Arc<World>, feeder: Arc<Feeder>) {
    let (world, feeder, random) = (&world, &feeder, &world.random);
    for machine in &world.machines[..random.within(1..=world.machines.len())] {
        machine.start(world);
    }
    let mut faults: Vec<_> =
        (0..random.within(4..=24)).map(|_| random.pick(&world.shape.faults)).collect();
    faults.extend(vec![Fault::Join; world.machines.len() - 1]);
    let mut outages = 0..;
    faults.retain(|&fault| fault != Fault::Outage || outages.next() == Some(0));
    // In bursts, so that a fault often meets the recovery from another.
    let bursts: Vec<_> = (0..6).map(|_| random.between(Duration::ZERO, STORM)).collect();
    let strikes = faults.into_iter().map(|fault| {
        let start = sleep(random.pick(&bursts) + random.millis(0..=500));
        async move {
            start.await;
            fault.inject(world, feeder).await;
        }
    });
    let feeding = timeout(STORM + Duration::from_secs(3), feeder.keep_feeding());
    let _ = join(join_all(strikes), feeding).await;
}

async fn aftermath(world: &Arc<World>, feeder: &Feeder) -> Verdict {
    world.trace.note("the faults are over");
    settling::comes_to_rest(world).await?;
    // The next records would cover up a row that is wrong.
    check::final_rows::are_the_models(world, false)?;
    world.is_calm.store(true, Relaxed);
    // A wall clock that is days behind would keep timers waiting.
    for machine in &world.machines {
        machine.clock_error_ms.fetch_max(0, Relaxed);
    }
    feeder.touch_every_key();
    settling::comes_to_rest(world).await?;
    if world.shape.workloads.iter().any(|workload| !workload.stores().is_empty()) {
        settling::gives_all_results(world).await?;
        settling::comes_to_rest(world).await?;
    }
    settling::all_close_in_time(world).await?;
    for machine in &world.machines {
        check::disk::holds_only_committed_state(world, machine)?;
    }
    check::against_the_model(world)
}
