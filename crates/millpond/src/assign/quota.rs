//! How many tasks of each sub-topology each member should run.

use std::cmp::Ordering;

use super::{Member, Standing};

/// One member's part of one sub-topology.
#[derive(Clone, Copy, Default)]
struct Share {
    /// Its exact share by workers, rounded down and up.
    least: usize,
    most: usize,
    /// The tasks that would stay with it if nothing moved.
    has: usize,
    gets: usize,
}

struct Table<'a> {
    members: &'a [Member],
    /// By sub-topology, and then by member.
    shares: Vec<Vec<Share>>,
    totals: Vec<usize>,
}

/// Gives everyone their share of each sub-topology, rounded so as to even out the totals, and
/// otherwise so that the fewest tasks move.
pub(super) fn quotas(members: &[Member], groups: &[Vec<Standing<'_>>]) -> Vec<Vec<usize>> {
    let shares: Vec<_> = groups.iter().map(|tasks| shares(members, tasks)).collect();
    let totals = (0..members.len()).map(|at| shares.iter().map(|row| row[at].gets).sum()).collect();
    let mut table = Table { members, shares, totals };
    for (row, tasks) in groups.iter().enumerate() {
        table.add_up_to(row, tasks.len());
    }
    while table.even_out() {}
    table.shares.iter().map(|row| row.iter().map(|share| share.gets).collect()).collect()
}

fn shares(members: &[Member], tasks: &[Standing<'_>]) -> Vec<Share> {
    let mut shares = vec![Share::default(); members.len()];
    for home in tasks.iter().filter_map(Standing::home) {
        shares[home].has += 1;
    }
    let candidates = tasks.first().map_or(&[][..], |task| task.candidates);
    let workers: usize = candidates.iter().map(|&at| members[at].workers).sum();
    for &at in candidates {
        let (share, weight) = (&mut shares[at], tasks.len() * members[at].workers);
        (share.least, share.most) = (weight / workers, weight.div_ceil(workers));
        share.gets = share.has.clamp(share.least, share.most);
    }
    shares
}

impl Table<'_> {
    /// Rounds the shares of one sub-topology until they cover its tasks.
    fn add_up_to(&mut self, row: usize, tasks: usize) {
        let given: usize = self.shares[row].iter().map(|share| share.gets).sum();
        let everyone = 0..self.members.len();
        for _ in tasks..given {
            let able = everyone.clone().filter(|&at| self.can_give(row, at));
            let busiest = able.max_by(|&a, &b| self.compare((a, 0), (b, 0)));
            self.change(row, busiest.expect("the rounded-down shares fit"), -1);
        }
        for _ in given..tasks {
            let able = everyone.clone().filter(|&at| self.can_take(row, at));
            let Some(idlest) = able.min_by(|&a, &b| self.compare((a, 1), (b, 1))) else { return };
            self.change(row, idlest, 1);
        }
    }

    /// One pass of giving rounded-up shares to members that would still be less busy than the giver.
    fn even_out(&mut self) -> bool {
        let mut by_load: Vec<_> = (0..self.members.len()).collect();
        by_load.sort_by(|&a, &b| self.compare((a, 0), (b, 0)));
        let mut moved = false;
        for &from in by_load.iter().rev() {
            for &to in &by_load {
                if self.compare((to, 1), (from, 0)).is_lt()
                    && let Some(row) = self.cheapest_row(from, to)
                {
                    self.change(row, from, -1);
                    self.change(row, to, 1);
                    moved = true;
                }
            }
        }
        moved
    }

    /// Prefers to cancel or redirect a move over adding one.
    fn cheapest_row(&self, from: usize, to: usize) -> Option<usize> {
        let rows = (0..self.shares.len())
            .filter(|&row| self.can_give(row, from) && self.can_take(row, to));
        rows.min_by_key(|&row| {
            let (from, to) = (self.shares[row][from], self.shares[row][to]);
            u8::from(from.gets <= from.has) + u8::from(to.gets >= to.has)
        })
    }

    fn can_give(&self, row: usize, member: usize) -> bool {
        self.shares[row][member].gets > self.shares[row][member].least
    }

    fn can_take(&self, row: usize, member: usize) -> bool {
        self.shares[row][member].gets < self.shares[row][member].most
    }

    fn change(&mut self, row: usize, member: usize, by: isize) {
        for count in [&mut self.shares[row][member].gets, &mut self.totals[member]] {
            *count = count.strict_add_signed(by);
        }
    }

    /// Compares two members' tasks per worker, each with some more tasks than it has.
    fn compare(&self, (a, more_a): (usize, usize), (b, more_b): (usize, usize)) -> Ordering {
        let scaled_a = (self.totals[a] + more_a) * self.members[b].workers;
        scaled_a.cmp(&((self.totals[b] + more_b) * self.members[a].workers))
    }
}
