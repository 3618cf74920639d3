//! Where tasks run.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::for_each_seed;
use super::group::{Group, after_troubles, can_run, count_on};
use crate::assign::Duty;

#[test]
fn any_group_settles_in_three_rounds_and_then_stays_as_it_is() {
    for_each_seed(|rng| {
        let mut group = after_troubles(rng, true);
        // Catch up, release, take over.
        assert!(group.settle(1.0) <= 3);
        let settled = (group.runners(), group.standbys());
        assert_eq!(
            group.places(|it| matches!(it, Duty::Receive | Duty::Release { .. })),
            [].into()
        );
        for _ in 0..2 {
            assert!(!group.round());
            assert_eq!((group.runners(), group.standbys()), settled);
        }
    });
}

#[test]
fn slow_restores_do_not_change_where_tasks_are_bound() {
    for_each_seed(|rng| {
        let mut group = after_troubles(rng, true);
        group.round();
        let bound = group.places(|duty| *duty == Duty::Receive);
        let starts = group.starts;
        group.settle(0.2);
        assert!(group.runners().is_superset(&bound));
        assert_eq!(group.starts - starts, bound.len());
    });
}

#[test]
fn each_sub_topology_is_shared_by_workers() {
    for_each_seed(|rng| {
        let mut group = after_troubles(rng, true);
        group.settle(0.5);
        let tasks = group.tasks();
        for first in tasks.iter().filter(|task| task.partition == 0) {
            let total = tasks.iter().filter(|task| task.sub_topology == first.sub_topology).count();
            let mut runners = group.runners();
            runners.retain(|(task, _)| task.sub_topology == first.sub_topology);
            let able = || group.members.iter().filter(|member| can_run(member, first));
            let workers: usize = able().map(|member| member.workers).sum();
            for member in able() {
                let error = (count_on(&runners, member) * workers).abs_diff(total * member.workers);
                assert!(
                    error < workers,
                    "a share of {} is off by a whole task",
                    first.sub_topology
                );
            }
        }
    });
}

#[test]
fn all_tasks_together_are_shared_by_workers() {
    for_each_seed(|rng| {
        let mut group = after_troubles(rng, false);
        group.settle(0.5);
        let runners = group.runners();
        let staying = || group.members.iter().filter(|member| !member.leaving);
        let workers: usize = staying().map(|member| member.workers).sum();
        for member in staying() {
            let has = count_on(&runners, member);
            let mut equals = staying().filter(|other| other.workers == member.workers);
            assert!(equals.all(|other| has <= count_on(&runners, other) + 1));
            // Rounding favours those with many workers, for whom a task more matters least.
            let error = (has * workers).abs_diff(runners.len() * member.workers);
            assert!(error < workers * member.workers, "a worker is off by a whole task");
        }
    });
}

#[test]
fn a_join_moves_as_few_tasks_as_balance_allows() {
    for_each_seed(|rng| {
        let mut group = small_and_equal(rng);
        group.join();
        let (starts, fewest) = (group.starts, fewest_moves(&group));
        group.settle(0.5);
        assert_eq!(group.starts - starts, fewest);
    });
}

#[test]
fn a_stop_moves_as_few_tasks_as_balance_allows() {
    for_each_seed(|rng| {
        let mut group = small_and_equal(rng);
        let leaver = group.any_member();
        group.members[leaver].leaving = true;
        let (starts, fewest) = (group.starts, fewest_moves(&group));
        group.settle(0.5);
        assert_eq!(group.starts - starts, fewest);
    });
}

#[test]
fn after_a_crash_tasks_start_on_their_standbys_and_few_others_move() {
    for_each_seed(|rng| {
        let mut group = small_and_equal(rng);
        let (before, standbys, victim) = (group.runners(), group.standbys(), group.any_member());
        group.members.remove(victim);
        let fewest = fewest_moves(&group);
        group.round();
        let covered: BTreeSet<_> = standbys.iter().map(|(task, _)| task).collect();
        for place in group.runners().difference(&before) {
            assert!(standbys.contains(place) || !covered.contains(&place.0));
        }
        group.settle(0.5);
        assert_eq!(group.runners().difference(&before).count(), fewest);
    });
}

#[test]
fn with_no_standbys_a_restarted_member_takes_its_state_back_in_one_round() {
    for_each_seed(|rng| {
        let mut group = Group::empty(rng);
        (group.most_workers, group.template.standbys) = (1, 0);
        let mut group = group.populated();
        let (mut before, victim) = (group.runners(), group.any_member());
        before.retain(|(task, _)| group.is_logged(task));
        group.restart(victim);
        assert_eq!(group.settle(0.5), 1);
        assert!(group.runners().is_superset(&before));
    });
}

/// A settled group that is small enough to search.
fn small_and_equal(rng: Rng) -> Group {
    let mut group = Group::empty(rng);
    group.most_workers = 1;
    for _ in 0..group.rng.usize(2..=4) {
        group.join();
    }
    group.settle(1.0);
    group
}

/// Tries every way to round each sub-topology's shares that leaves equal members a task apart.
fn fewest_moves(group: &Group) -> usize {
    let staying: Vec<_> = group.members.iter().filter(|member| !member.leaving).collect();
    let mut moves_by_totals = BTreeMap::from([(vec![0; staying.len()], 0)]);
    for (name, info) in &group.template.sub_topologies {
        let tasks = info.task_count() as usize;
        let rounded_up = (0..1_usize << staying.len())
            .filter(|members| members.count_ones() as usize == tasks % staying.len());
        let mut next = BTreeMap::new();
        for members in rounded_up {
            for (mut totals, mut moves) in moves_by_totals.clone() {
                for (at, member) in staying.iter().enumerate() {
                    let gets = tasks / staying.len() + (members >> at & 1);
                    let held = member.tasks.iter().filter(|(task, _)| *task.sub_topology == **name);
                    moves += gets.saturating_sub(held.filter(|(_, holding)| holding.owned).count());
                    totals[at] += gets;
                }
                let best = next.entry(totals).or_insert(moves);
                *best = moves.min(*best);
            }
        }
        moves_by_totals = next;
    }
    moves_by_totals.retain(|totals, _| totals.iter().all(|a| totals.iter().all(|b| *a <= b + 1)));
    moves_by_totals.into_values().min().unwrap()
}
