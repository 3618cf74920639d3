//! Who keeps the spare copies of each task's state.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use millpond_core::task::TaskId;

use super::{Duty, Member, Standing};

/// A task with its target.
pub(super) type Placed<'a> = (&'a Standing<'a>, Option<usize>);

/// Adds standbys: in other zones if possible, within each member's share, where a copy already is,
/// and else on the least busy member. They are placed around the target, so that they stay put
/// when the task arrives there.
pub(super) fn place(
    members: &[Member],
    placed: &[Placed<'_>],
    duties: &mut [BTreeMap<TaskId, Duty>],
) {
    let wanted = members.iter().map(|member| member.standbys).max().unwrap_or(0).min(members.len());
    let logged = || placed.iter().filter(|(task, _)| task.is_logged);
    let staying = members.iter().filter(|member| !member.leaving);
    let workers = staying.map(|member| member.workers).sum::<usize>().max(1);
    let total = logged().count() * wanted;
    let share: Vec<_> = members.iter().map(|it| (total * it.workers).div_ceil(workers)).collect();
    let zones: Vec<_> =
        members.iter().map(|it| members.iter().position(|o| o.zone == it.zone)).collect();

    // Copies that exist are confirmed first, so that new ones do not crowd them out.
    let mut load = vec![0; members.len()];
    let mut holders: Vec<Vec<usize>> =
        logged().map(|&(_, target)| Vec::from_iter(target)).collect();
    for only_existing in [true, false] {
        for (&(task, _), holders) in logged().zip(&mut holders) {
            while !holders.is_empty() && holders.len() <= wanted {
                let is_new_zone =
                    |at: usize| holders.iter().all(|&other| zones[other] != zones[at]);
                let has_copy = |at: usize| task.holding(at).offset.is_some();
                let free = task.candidates.iter().copied().filter(|at| !holders.contains(at));
                let best = free.max_by_key(|&at| {
                    let busy = (load[at] << 20) / members[at].workers;
                    let may_keep = has_copy(at) && load[at] <= share[at];
                    (is_new_zone(at), may_keep.then(|| task.holding(at).caught_up), Reverse(busy))
                });
                let Some(best) = best.filter(|&at| has_copy(at) || !only_existing) else { break };
                holders.push(best);
                load[best] += 1;
                duties[best].entry(task.id.clone()).or_insert(Duty::Standby);
            }
        }
    }
}
