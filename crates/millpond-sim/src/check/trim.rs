//! A changelog is never trimmed past a row that is live by the committed input.

use std::collections::BTreeMap;

use super::Verdict;
use crate::layout::versions;
use crate::workloads::changelog;
use crate::world::World;

/// The log starts that have been judged.
#[derive(Default)]
pub(super) struct Starts(BTreeMap<(&'static str, i32), i64>);

impl Starts {
    pub(super) fn spare_live_rows(&mut self, world: &World) -> Verdict {
        if world.may_have_unfenced_writes() {
            return Ok(());
        }
        let topics = world.internal_topics("changelog");
        for store in world.shape.workloads.iter().flat_map(|workload| workload.stores()) {
            let topic = changelog(store.name);
            for partition in (0..world.shape.partitions).filter(|_| topics.contains(&topic)) {
                let start = world.cluster.log_offsets(&topic, partition).start;
                if self.0.insert((store.name, partition), start).unwrap_or(0) == start {
                    continue;
                }
                let horizon = store.horizon(world, partition);
                let records = world.history(&topic).into_iter();
                for (key, mut rows) in versions(records.filter(|it| it.partition == partition)) {
                    let (offset, row) = rows.pop().expect("a key has a row");
                    if offset < start && row.value.is_some() && store.time(&key, &row) >= horizon {
                        return Err(format!(
                            "{topic}-{partition} is trimmed to {start}, past {row:?} at {offset}"
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
