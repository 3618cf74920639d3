//! No instance stops without a planned cause.

use std::sync::atomic::Ordering::Relaxed;

use millpond::ErrorKind;

use super::Verdict;
use crate::machine::Process;
use crate::world::World;

pub(crate) fn was_planned(
    world: &World,
    process: &Process,
    exit: &millpond::Result<()>,
) -> Verdict {
    let (was_asked, is_calm) =
        (process.was_asked_to_stop.load(Relaxed), world.is_calm.load(Relaxed));
    let is_planned = match exit {
        Ok(()) => was_asked,
        Err(error) => match error.kind() {
            ErrorKind::State => process.has_met_full_disk() && error.to_string().contains("space"),
            // Its last commit may be held up by another fault.
            ErrorKind::Timeout => was_asked && !is_calm,
            // Only an instance that is starting may give up on the cluster.
            ErrorKind::Kafka => {
                let has_started = !process.host.threads.lock().is_empty();
                !has_started && !is_calm && error.to_string().contains("could not")
            }
            _ => false,
        },
    };
    if is_planned { Ok(()) } else { Err(format!("an instance stopped by itself: {exit:?}")) }
}
