//! Once faults stop: lag reaches zero, the assignment settles and is balanced, no transaction stays
//! open, and instances close in time.

use std::collections::BTreeSet;
use std::time::Duration;

use millpond::State;
use millpond_broker::{Action, ApiKey};
use tokio::time::{Instant, sleep};

use super::Verdict;
use crate::faults::Fault;
use crate::shape::{APPLICATION, CLOSE_TIMEOUT, HANDOVER_TIMEOUT};
use crate::world::World;

/// What `Handle::stop` promises.
pub(crate) const STOP_DEADLINE: Duration =
    HANDOVER_TIMEOUT.saturating_add(CLOSE_TIMEOUT).saturating_add(Duration::from_secs(2));

/// Waits until the application is at rest, and has stayed so for a while.
pub(crate) async fn comes_to_rest(world: &World) -> Verdict {
    const REST: Duration = Duration::from_secs(1);
    let shape = &world.shape;
    let limit = shape.transaction_timeout + shape.session_timeout * 4 + Duration::from_secs(15);
    let deadline = Instant::now() + limit;
    loop {
        within(deadline, || is_at_rest(world)).await?;
        // A delay of nothing only counts the request.
        let joins =
            world.cluster.intercept_next(ApiKey::JoinGroup, Action::DelayReply(Duration::ZERO));
        sleep(REST).await;
        joins.remove();
        if joins.fired() == 0 && is_at_rest(world).is_ok() {
            return Ok(());
        }
        if Instant::now() > deadline {
            return Err("the group keeps rebalancing".to_owned());
        }
    }
}

/// Floors and timers take a while more, once the input has been read.
pub(crate) async fn gives_all_results(world: &World) -> Verdict {
    within(Instant::now() + Duration::from_secs(8), || super::against_the_model(world)).await
}

pub(crate) async fn all_close_in_time(world: &World) -> Verdict {
    for process in world.machines.iter().filter_map(|machine| machine.process()) {
        process.ask_to_stop();
        sleep(world.random.pick(&[
            Duration::ZERO,
            Duration::from_millis(50),
            Duration::from_secs(1),
        ]))
        .await;
    }
    let have_ended = || match world.machines.iter().find(|it| it.process().is_some()) {
        Some(machine) => Err(format!("m{} has not stopped", machine.index)),
        None => Ok(()),
    };
    within(Instant::now() + STOP_DEADLINE, have_ended).await?;
    has_no_open_transaction(world)?;
    let members = world.cluster.group_members(APPLICATION);
    if members.is_empty() { Ok(()) } else { Err(format!("{members:?} never left the group")) }
}

/// Judges an instance that still runs at its deadline. Whatever else fails, only a freeze excuses it.
pub(crate) fn overran_its_close(world: &World, machine: usize) -> Verdict {
    let fired = world.fired.lock();
    let is_excused =
        [Fault::Freeze, Fault::FreezeAtRequest].iter().any(|it| fired.contains_key(it));
    if is_excused {
        Ok(())
    } else {
        Err(format!("m{machine} has not stopped in {STOP_DEADLINE:?}"))
    }
}

async fn within(deadline: Instant, look: impl Fn() -> Verdict) -> Verdict {
    while let Err(problem) = look() {
        if Instant::now() > deadline {
            return Err(format!("long after the last fault, {problem}"));
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

fn is_at_rest(world: &World) -> Verdict {
    is_balanced(world)?;
    has_no_open_transaction(world)?;
    for (topic, partition) in world.read_partitions() {
        let end = world.cluster.log_offsets(&topic, partition).end;
        let committed = world.cluster.committed_offset(APPLICATION, &topic, partition);
        if committed != Some(end) {
            return Err(format!("{topic}-{partition} is committed at {committed:?} of {end}"));
        }
    }
    Ok(())
}

fn has_no_open_transaction(world: &World) -> Verdict {
    let open = world.cluster.open_transactions();
    if open.is_empty() { Ok(()) } else { Err(format!("the transactions {open:?} are open")) }
}

/// No worker has two tasks more than another, and each task has as many standbys as it can.
fn is_balanced(world: &World) -> Verdict {
    let shape = &world.shape;
    let running: Vec<_> =
        world.machines.iter().filter_map(|it| Some((it.index, it.process()?))).collect();
    if running.is_empty() {
        return Err("no instance runs".to_owned());
    }
    let all_workers: usize = running.iter().map(|&(index, _)| shape.workers[index]).sum();
    let all_tasks = world.plan.sub_topologies.len() * shape.partitions as usize;
    let (fewest, most) = (all_tasks / all_workers, all_tasks.div_ceil(all_workers));
    let (mut active, mut standbys) = (BTreeSet::new(), 0);
    for (index, process) in &running {
        let (state, tasks) = (process.handle.state(), process.handle.active_tasks());
        let workers = shape.workers[*index];
        if state != State::CaughtUp {
            return Err(format!("m{index} is {state:?}"));
        }
        if !(fewest * workers..=most * workers).contains(&tasks.len()) {
            return Err(format!("m{index} runs {} of {all_tasks} tasks", tasks.len()));
        }
        if let Some(task) = tasks.into_iter().find(|task| !active.insert(task.clone())) {
            return Err(format!("{task} runs twice"));
        }
        standbys += process.handle.standby_tasks().len();
    }
    if active.len() != all_tasks {
        return Err(format!("only {} of {all_tasks} tasks run", active.len()));
    }
    let wanted = world.stateful_tasks * shape.standbys.min(running.len() - 1);
    if standbys == wanted {
        Ok(())
    } else {
        Err(format!("there are {standbys} standbys, not {wanted}"))
    }
}
