//! Who keeps the spare copies of each task's state.
//!
//! Standbys are placed around a task's target, so that they stay put when the task arrives there.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use millpond_core::task::TaskId;

use super::balance::Load;
use super::{Duty, Member, Standing};

/// A task with its target.
pub(super) type Placed<'a> = (&'a Standing<'a>, usize);

/// Adds standbys: in as many zones as possible, then evenly by workers, then where they are now.
pub(super) fn place(
    members: &[Member],
    placed: &[Placed<'_>],
    duties: &mut [BTreeMap<TaskId, Duty>],
) {
    let wanted = members.iter().map(|member| member.standbys).max().unwrap_or(0);
    let logged = placed.iter().filter(|(task, _)| task.is_logged);
    let mut first_in_zone = BTreeMap::new();
    let zone =
        |(at, member): (_, &'_ Member)| *first_in_zone.entry(member.zone.clone()).or_insert(at);
    let mut layout = Layout {
        members,
        zones: members.iter().enumerate().map(zone).collect(),
        tasks: logged.map(|&(task, target)| (task, vec![target])).collect(),
        kept_by: vec![Vec::new(); members.len()],
    };
    // The standbys that exist are confirmed first, so that new ones go to those who have fewest.
    layout.fill(wanted, |task, member| task.holding(member).standby);
    layout.fill(wanted, |_, _| true);
    layout.even_out();

    for (duties, kept) in duties.iter_mut().zip(&layout.kept_by) {
        for &task in kept {
            duties.entry(layout.tasks[task].0.id.clone()).or_insert(Duty::Standby);
        }
    }
}

struct Layout<'a> {
    members: &'a [Member],
    /// By member, a number for its zone.
    zones: Vec<usize>,
    /// Each task with its holders: its target, and then its standbys.
    tasks: Vec<(&'a Standing<'a>, Vec<usize>)>,
    /// By member, the indexes of the tasks that it is a standby for.
    kept_by: Vec<Vec<usize>>,
}

impl Layout<'_> {
    /// Gives each task its next best standby, while it lacks one and `accept` agrees.
    fn fill(&mut self, wanted: usize, accept: impl Fn(&Standing<'_>, usize) -> bool) {
        for task in 0..self.tasks.len() {
            while self.tasks[task].1.len() <= wanted
                && let Some(best) = self.next_standby(task)
                && accept(self.tasks[task].0, best)
            {
                self.tasks[task].1.push(best);
                self.kept_by[best].push(task);
            }
        }
    }

    fn next_standby(&self, task: usize) -> Option<usize> {
        let (standing, holders) = &self.tasks[task];
        let free = standing.candidates.iter().filter(|member| !holders.contains(member));
        let merits = free.map(|&member| {
            let is_new_zone = holders.iter().all(|&other| self.zones[other] != self.zones[member]);
            (member, (is_new_zone, self.attachment(task, member)))
        });
        let best = merits.min_by(|(a, merit_a), (b, merit_b)| {
            merit_b.cmp(merit_a).then_with(|| self.compare_as_takers(*a, *b))
        });
        best.map(|(member, _)| member)
    }

    /// The standby whose move would waste the least state, and would not cost its task a zone.
    fn cheapest_move(&self, from: usize, to: usize) -> Option<usize> {
        let movable = self.kept_by[from].iter().copied().filter(|&task| {
            let (standing, holders) = &self.tasks[task];
            let others_in_zone_of = |member: usize| {
                holders
                    .iter()
                    .any(|&other| other != from && self.zones[other] == self.zones[member])
            };
            (others_in_zone_of(from) || !others_in_zone_of(to))
                && !holders.contains(&to)
                && standing.is_candidate(to)
        });
        movable
            .min_by_key(|&task| (self.attachment(task, from), Reverse(self.attachment(task, to))))
    }

    /// Orders members by how much it would waste not to make them a task's standby.
    fn attachment(&self, task: usize, member: usize) -> (bool, bool, bool) {
        let holding = self.tasks[task].0.holding(member);
        (holding.standby, holding.caught_up, holding.offset.is_some())
    }
}

impl Load for Layout<'_> {
    fn members(&self) -> &[Member] {
        self.members
    }

    fn count(&self, member: usize) -> usize {
        self.kept_by[member].len()
    }

    fn pass_one(&mut self, from: usize, to: usize) -> bool {
        let Some(task) = self.cheapest_move(from, to) else { return false };
        self.kept_by[from].retain(|&kept| kept != task);
        self.kept_by[to].push(task);
        self.tasks[task].1.retain(|&holder| holder != from);
        self.tasks[task].1.push(to);
        true
    }
}
