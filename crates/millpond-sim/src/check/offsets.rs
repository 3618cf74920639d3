//! Committed offsets never go back, and never pass input that is not yet committed itself.

use std::collections::BTreeMap;

use super::Verdict;
use crate::shape::APPLICATION;
use crate::world::World;

#[derive(Default)]
pub(super) struct Highest(BTreeMap<(String, i32), Option<i64>>);

impl Highest {
    pub(super) fn only_move_forward(&mut self, world: &World) -> Verdict {
        for (topic, partition) in world.read_partitions() {
            let now = world.cluster.committed_offset(APPLICATION, &topic, partition);
            let stable = world.cluster.log_offsets(&topic, partition).stable;
            if now > Some(stable) {
                return Err(format!("{topic}-{partition} is committed at {now:?}, past {stable}"));
            }
            let before = self.0.insert((topic.clone(), partition), now).flatten();
            if now < before && !world.may_have_unfenced_writes() {
                return Err(format!("{topic}-{partition} went back from {before:?} to {now:?}"));
            }
        }
        Ok(())
    }
}
