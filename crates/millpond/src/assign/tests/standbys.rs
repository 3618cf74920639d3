//! Where the spare copies go.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::for_each_seed;
use super::group::{Group, after_troubles, can_run, count_on};

#[test]
fn each_stateful_task_has_its_standbys_in_as_many_zones_as_there_are() {
    for_each_seed(|rng| {
        let mut group = after_troubles(rng, true);
        group.settle(0.5);
        let holders = &group.runners() | &group.standbys();
        for task in group.tasks() {
            let copies = 1 + if group.is_logged(&task) { group.template.standbys } else { 0 };
            let able = || group.members.iter().filter(|member| can_run(member, &task));
            let holding =
                || able().filter(|it| holders.contains(&(task.clone(), it.process.clone())));
            assert_eq!(holding().count(), copies.min(able().count()));
            let zones = BTreeSet::from_iter(able().map(|member| &member.zone));
            let used = BTreeSet::from_iter(holding().map(|member| &member.zone));
            assert_eq!(used.len(), copies.min(zones.len()));
        }
    });
}

#[test]
fn standbys_are_shared_evenly_within_each_zone() {
    for_each_seed(|rng| {
        let mut group = with_many_standbys(rng);
        group.disturb();
        group.settle(0.5);
        let standbys = group.standbys();
        for from in &group.members {
            for to in group.members.iter().filter(|to| to.zone == from.zone) {
                assert!(count_on(&standbys, from) <= count_on(&standbys, to) + 1);
            }
        }
    });
}

#[test]
fn a_member_with_more_workers_keeps_more_standbys() {
    let mut group = with_many_standbys(Rng::with_seed(0));
    (group.zones, group.template.standbys) = (1, 1);
    group.members.clear();
    for workers in [1, 2, 2, 3] {
        group.join().workers = workers;
    }
    group.settle(1.0);
    for member in &group.members {
        assert_eq!(count_on(&group.standbys(), member), group.tasks().len() * member.workers / 8);
    }
}

#[test]
fn a_join_builds_few_copies_beyond_the_newcomers_own() {
    for_each_seed(|rng| {
        let mut group = with_many_standbys(rng);
        let (runners, standbys) = (group.runners(), group.standbys());
        let newcomer = group.join().clone();
        group.settle(0.5);
        let (before, after) = (&runners | &standbys, &group.runners() | &group.standbys());
        let elsewhere = after.difference(&before).filter(|(_, name)| *name != newcomer.process);
        // A task that moves to its standby's zone displaces that standby, and nothing else does.
        let allowed = if group.zones == 1 { 0 } else { count_on(&group.runners(), &newcomer) };
        let elsewhere = elsewhere.count();
        assert!(elsewhere <= allowed + 1, "{elsewhere} copies were built, for {allowed} tasks");
    });
}

/// Equal members with enough standbys that there is always one to pass on.
fn with_many_standbys(rng: Rng) -> Group {
    let mut group = Group::empty(rng);
    group.most_workers = 1;
    group.template.standbys = 1;
    group.template.sub_topologies.split_off("topic-1");
    for info in group.template.sub_topologies.values_mut() {
        (info.inputs[0].1, info.logged_tasks) = (48, 48);
    }
    group.populated()
}
