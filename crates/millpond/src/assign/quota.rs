//! How many tasks of each sub-topology each member should run.

use std::collections::BTreeMap;

use super::balance::Load;
use super::cycle::{Edge, negative_cycle};
use super::{Member, Standing};

/// One member's part of one sub-topology.
#[derive(Clone, Copy, Default)]
struct Share {
    /// Its exact share by workers, rounded down and up.
    least: usize,
    most: usize,
    /// The tasks that would stay with it if nothing moved.
    keeps: usize,
    /// Those, and the tasks that must move and whose best copy it has.
    has: usize,
    gets: usize,
}

impl Share {
    /// What its `nth` task costs. Fewer moves come first, and then fewer restores.
    fn cost(&self, nth: usize) -> i64 {
        const MOVE: i64 = 1 << 20;
        MOVE * i64::from(nth > self.keeps) + i64::from(nth > self.has)
    }

    /// What one task fewer would cost, if rounding allows it.
    fn cost_to_give(&self) -> Option<i64> {
        (self.gets > self.least).then(|| -self.cost(self.gets))
    }

    fn cost_to_take(&self) -> Option<i64> {
        (self.gets < self.most).then(|| self.cost(self.gets + 1))
    }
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
    table.even_out();
    while table.save_moves() {
        table.even_out();
    }
    table.shares.iter().map(|row| row.iter().map(|share| share.gets).collect()).collect()
}

fn shares(members: &[Member], tasks: &[Standing<'_>]) -> Vec<Share> {
    let mut shares = vec![Share::default(); members.len()];
    for home in tasks.iter().filter_map(Standing::home) {
        shares[home].has += 1;
    }
    for keeper in tasks.iter().filter_map(Standing::keeper) {
        shares[keeper].keeps += 1;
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
            let able = everyone.clone().filter(|&at| self.shares[row][at].cost_to_give().is_some());
            let busiest = able.max_by(|&a, &b| self.compare(a, b));
            self.change(row, busiest.expect("the rounded-down shares fit"), -1);
        }
        for _ in given..tasks {
            let able = everyone.clone().filter(|&at| self.shares[row][at].cost_to_take().is_some());
            let Some(idlest) = able.min_by(|&a, &b| self.compare_as_takers(a, b)) else { return };
            self.change(row, idlest, 1);
        }
    }

    /// Finds a chain of exchanges that costs less and leaves the balance as good, and makes it.
    ///
    /// The graph's nodes are the members, then the sub-topologies, then levels. A share passes from
    /// member to member through its sub-topology. A level lets two members trade totals, if they
    /// have as many workers and are one task apart.
    fn save_moves(&mut self) -> bool {
        let first_row = self.members.len();
        let first_level = first_row + self.shares.len();
        let mut edges = Vec::new();
        for (row, shares) in (first_row..).zip(&self.shares) {
            for (member, share) in shares.iter().enumerate() {
                edges.extend(share.cost_to_give().map(|cost| Edge { from: member, to: row, cost }));
                edges.extend(share.cost_to_take().map(|cost| Edge { from: row, to: member, cost }));
            }
        }
        let mut levels = BTreeMap::new();
        for (member, &total) in self.totals.iter().enumerate() {
            let mut level = |upper_total| {
                let next = first_level + levels.len();
                *levels.entry((self.members[member].workers, upper_total)).or_insert(next)
            };
            edges.push(Edge { from: level(total), to: member, cost: 0 });
            edges.push(Edge { from: member, to: level(total + 1), cost: 0 });
        }

        let Some(cycle) = negative_cycle(first_level + levels.len(), &edges) else { return false };
        for Edge { from, to, .. } in cycle {
            if (first_row..first_level).contains(&to) {
                self.change(to - first_row, from, -1);
            } else if (first_row..first_level).contains(&from) {
                self.change(from - first_row, to, 1);
            }
        }
        true
    }

    fn change(&mut self, row: usize, member: usize, by: isize) {
        for count in [&mut self.shares[row][member].gets, &mut self.totals[member]] {
            *count = count.strict_add_signed(by);
        }
    }
}

/// Only rounded-up shares can be passed on.
impl Load for Table<'_> {
    fn members(&self) -> &[Member] {
        self.members
    }

    fn count(&self, member: usize) -> usize {
        self.totals[member]
    }

    fn pass_one(&mut self, from: usize, to: usize) -> bool {
        let rows = self.shares.iter().enumerate();
        let costs = rows.filter_map(|(at, row)| {
            Some((row[from].cost_to_give()? + row[to].cost_to_take()?, at))
        });
        let Some((_, row)) = costs.min() else { return false };
        self.change(row, from, -1);
        self.change(row, to, 1);
        true
    }
}
