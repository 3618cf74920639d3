//! Which tasks of a sub-topology fill each member's quota.

use std::cmp::Reverse;

use super::Standing;

/// The member that should end up with each task. `quotas` is by member.
pub(super) fn targets(tasks: &[Standing<'_>], quotas: Vec<usize>) -> Vec<Option<usize>> {
    let mut targets: Vec<_> = tasks.iter().map(Standing::home).collect();
    // Positive for a member that has room, and negative for one that must shed.
    let mut room: Vec<_> = quotas.into_iter().map(usize::cast_signed).collect();
    for &home in targets.iter().flatten() {
        room[home] -= 1;
    }
    let mut offer = |task: usize, to: usize, room: &mut [isize]| {
        let from = targets[task];
        if room[to] > 0 && from.is_none_or(|from| room[from] < 0) {
            if let Some(from) = from {
                room[from] += 1;
            }
            room[to] -= 1;
            targets[task] = Some(to);
        }
    };

    // Moves that are under way go on, and then come those to members that have some of the state.
    let mut copies = Vec::new();
    for (index, task) in tasks.iter().enumerate() {
        let useful = task.holdings.iter().filter(|(_, it)| it.incoming || it.offset.is_some());
        copies.extend(
            useful.map(|&(member, it)| (Reverse((it.incoming, it.freshness())), index, member)),
        );
    }
    copies.sort_unstable();
    for (_, task, member) in copies {
        offer(task, member, &mut room);
    }

    // A task that nobody runs is the cheapest to move.
    let mut rest: Vec<_> = (0..tasks.len()).collect();
    rest.sort_by_key(|&task| tasks[task].owner.is_some());
    let mut member = 0;
    for task in rest {
        let Some(skipped) = room[member..].iter().position(|&room| room > 0) else { break };
        member += skipped;
        offer(task, member, &mut room);
    }
    targets
}
