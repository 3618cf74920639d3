//! At rest, the last result of each key is the model's, in whatever order the inputs were read.

use std::collections::BTreeMap;

use super::Verdict;
use crate::workloads::{FinalRows, key_of, number};
use crate::world::World;

/// `is_touched` says that every key has had a record since the application came to rest.
pub(crate) fn are_the_models(world: &World, is_touched: bool) -> Verdict {
    for &workload in &world.shape.workloads {
        let is_spoiled = workload.is_changed_by_repeats() && !world.shape.is_exactly_once();
        if is_spoiled || world.may_have_unfenced_writes() {
            continue;
        }
        let wanted = workload.final_rows(&world.input_of(workload));
        let Some(FinalRows { topic, rows, .. }) = wanted.filter(|it| is_touched || !it.needs_touch)
        else {
            continue;
        };
        let results = world.history(topic).into_iter();
        let found =
            BTreeMap::from_iter(results.map(|it| (key_of(&it), it.value.as_deref().map(number))));
        for key in found.keys().chain(rows.keys()) {
            let (found, wanted) = (found.get(key).copied().flatten(), rows.get(key).copied());
            if found != wanted {
                return Err(format!("in {topic}, key {key} ends as {found:?}, not {wanted:?}"));
            }
        }
    }
    Ok(())
}
