//! Which tasks of a sub-topology fill each member's quota.

use std::cmp::Reverse;

use super::Standing;

/// The member that should end up with each task. `quotas` is by member.
pub(super) fn targets(tasks: &[Standing<'_>], quotas: Vec<usize>) -> Vec<Option<usize>> {
    let targets: Vec<_> = tasks.iter().map(Standing::home).collect();
    let mut room: Vec<_> = quotas.into_iter().map(usize::cast_signed).collect();
    for &home in targets.iter().flatten() {
        room[home] -= 1;
    }
    // A task that has to move anyway can go anywhere for free, so those are redirected first.
    let (settled, moving): (Vec<_>, Vec<_>) = (0..tasks.len())
        .partition(|&task| targets[task].is_some() && targets[task] == tasks[task].owner);
    let mut draft = Draft { tasks, targets, room };
    for chosen in [moving, settled] {
        draft.offer_to_holders(&chosen);
        draft.offer_to_anyone(&chosen);
    }
    draft.targets
}

struct Draft<'a> {
    tasks: &'a [Standing<'a>],
    targets: Vec<Option<usize>>,
    /// Positive for a member that has room, and negative for one that must shed.
    room: Vec<isize>,
}

impl Draft<'_> {
    /// Calls off moves where it can, and then prefers the members that would restore least.
    fn offer_to_holders(&mut self, chosen: &[usize]) {
        let mut offers = Vec::new();
        for &task in chosen {
            let Standing { owner, holdings, .. } = &self.tasks[task];
            for &(member, holding) in holdings {
                let is_owner = *owner == Some(member);
                if is_owner || holding.offset.is_some() {
                    offers.push((Reverse((is_owner, holding.freshness())), task, member));
                }
            }
        }
        offers.sort_unstable();
        for (_, task, member) in offers {
            self.offer(task, member);
        }
    }

    fn offer_to_anyone(&mut self, chosen: &[usize]) {
        let mut chosen = chosen.to_vec();
        // Last come the tasks that are ready where they are bound.
        chosen.sort_by_key(|&task| self.targets[task].map(|to| self.tasks[task].is_ready_on(to)));
        let mut member = 0;
        for task in chosen {
            let Some(skipped) = self.room[member..].iter().position(|&room| room > 0) else {
                break;
            };
            member += skipped;
            self.offer(task, member);
        }
    }

    fn offer(&mut self, task: usize, to: usize) {
        let from = self.targets[task];
        if self.room[to] > 0 && from.is_none_or(|from| self.room[from] < 0) {
            if let Some(from) = from {
                self.room[from] += 1;
            }
            self.room[to] -= 1;
            self.targets[task] = Some(to);
        }
    }
}
