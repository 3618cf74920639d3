//! Evens out some load among the members, in proportion to their workers.

use std::cmp::Ordering;

use super::Member;

/// Something that members have a number of, and can pass to each other one at a time.
pub(super) trait Load {
    fn members(&self) -> &[Member];

    fn count(&self, member: usize) -> usize;

    /// Passes on whichever one costs least to move. Gives false if none may go to that member.
    fn pass_one(&mut self, from: usize, to: usize) -> bool;

    /// Orders members by their load per worker.
    fn compare(&self, a: usize, b: usize) -> Ordering {
        compare_with_more(self, (a, 0), (b, 0))
    }

    /// Orders members by the load per worker that they would have if they took one more.
    fn compare_as_takers(&self, a: usize, b: usize) -> Ordering {
        compare_with_more(self, (a, 1), (b, 1))
    }

    /// Passes load on until any taker would be as busy as its giver. The busiest always gives
    /// first, so that nobody gives away what it must then get back.
    fn even_out(&mut self) {
        let mut takers: Vec<_> = (0..self.members().len()).collect();
        let mut has_moved = true;
        // One move can make room for another, from a member that had been passed over.
        while std::mem::take(&mut has_moved) {
            let mut givers: Vec<_> = (0..self.members().len()).collect();
            'givers: while let Some(&from) = givers.iter().max_by(|&&a, &&b| self.compare(a, b)) {
                takers.sort_by(|&a, &b| self.compare_as_takers(a, b));
                for &to in &takers {
                    if compare_with_more(self, (to, 1), (from, 0)).is_ge() {
                        break;
                    }
                    if self.pass_one(from, to) {
                        has_moved = true;
                        continue 'givers;
                    }
                }
                givers.retain(|&giver| giver != from);
            }
        }
    }
}

fn compare_with_more(
    load: &(impl Load + ?Sized),
    (a, more_a): (usize, usize),
    (b, more_b): (usize, usize),
) -> Ordering {
    let scaled_a = (load.count(a) + more_a) * load.members()[b].workers;
    scaled_a.cmp(&((load.count(b) + more_b) * load.members()[a].workers))
}
