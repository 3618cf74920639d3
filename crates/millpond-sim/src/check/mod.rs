//! The invariants, one to a file. Each gives a sentence that says how it was broken.

pub(crate) mod disk;
pub(crate) mod exits;
pub(crate) mod final_rows;
mod offsets;
mod order;
mod purge;
mod results;
pub(crate) mod settling;
mod trim;

use std::sync::Arc;

use millpond_broker::{Action, ApiKey};

use crate::world::World;

pub(crate) type Verdict = Result<(), String>;

/// Checks what must hold at every moment, whenever a request may be about to change it.
pub(crate) fn install(world: &Arc<World>) {
    let (weak, mut offsets) = (Arc::downgrade(world), offsets::Highest::default());
    let mut starts = trim::Starts::default();
    world.cluster.intercept(move |request| {
        use ApiKey::{DeleteRecords, EndTxn, InitProducerId, LeaveGroup, OffsetCommit};
        if matches!(
            request.api,
            DeleteRecords | EndTxn | InitProducerId | LeaveGroup | OffsetCommit
        ) && let Some(world) = weak.upgrade()
        {
            world.judge(offsets.only_move_forward(&world));
            world.judge(purge::spares_unread_records(&world));
            world.judge(starts.spare_live_rows(&world));
            if request.api == DeleteRecords {
                request.topics.iter().for_each(|topic| world.archive(topic));
            }
        }
        Action::Pass
    });
}

/// Checks outputs and changelogs, once all input has been processed.
pub(crate) fn against_the_model(world: &World) -> Verdict {
    for &workload in &world.shape.workloads {
        let input = world.input_of(workload);
        for expected in workload.model(&input, world.shape.partitions) {
            let records = world.history(&expected.topic);
            world.trace.absorb(records.iter().map(|it| (it.offset, &it.value)).collect::<Vec<_>>());
            if workload.is_changed_by_repeats() && !world.shape.is_exactly_once() {
                results::have_every_key(&expected, &records)?;
                continue;
            }
            results::match_the_model(world, &input, &expected, &records)?;
            order::is_kept(&input, &expected, &records)?;
        }
    }
    final_rows::are_the_models(world, true)
}
