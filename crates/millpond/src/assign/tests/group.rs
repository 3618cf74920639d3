//! Members that obey their orders as instances do. Every round is checked for safety.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use millpond_core::task::TaskId;

use crate::assign::{Duty, Holding, Member, SubTopologyInfo, assign};

/// Where every changelog ends.
const END: i64 = 1000;

/// Each task with one member's name.
pub(super) type Places = BTreeSet<(TaskId, String)>;

pub(super) struct Group {
    pub(super) rng: Rng,
    pub(super) members: Vec<Member>,
    /// What each member was last told, by its name.
    orders: BTreeMap<String, BTreeMap<TaskId, Duty>>,
    /// What a new member is like, apart from its name.
    pub(super) template: Member,
    pub(super) most_workers: usize,
    pub(super) zones: usize,
    generation: i32,
    /// How often a task has been started on a member.
    pub(super) starts: usize,
}

impl Group {
    /// A group with a random shape and no members.
    pub(super) fn empty(mut rng: Rng) -> Self {
        let mut template = Member { standbys: rng.usize(0..=2), ..Member::default() };
        for index in 0..rng.usize(1..=4) {
            let (name, tasks) = (format!("topic-{index}"), rng.i32(1..=16));
            let logged_tasks = rng.choice([0, tasks / 2, tasks, tasks]).unwrap();
            let info = SubTopologyInfo { inputs: vec![(name.clone(), tasks)], logged_tasks };
            template.sub_topologies.insert(name, info);
        }
        let (most_workers, zones) = (rng.choice([1, 4]).unwrap(), rng.usize(1..=3));
        let (members, orders) = Default::default();
        Self { rng, members, orders, template, most_workers, zones, generation: 0, starts: 0 }
    }

    /// Adds some members, and lets them share out the tasks.
    pub(super) fn populated(mut self) -> Self {
        for _ in 0..self.rng.usize(2..=7) {
            self.join();
        }
        self.settle(1.0);
        self
    }

    pub(super) fn join(&mut self) -> &mut Member {
        self.members.push(Member {
            process: format!("{:08x}", self.rng.u32(..)),
            workers: self.rng.usize(1..=self.most_workers),
            zone: Some(format!("zone-{}", self.rng.usize(..self.zones))),
            ..self.template.clone()
        });
        self.members.last_mut().unwrap()
    }

    pub(super) fn any_member(&mut self) -> usize {
        self.rng.usize(..self.members.len())
    }

    /// One of the things that happen to a group, after which it needs a round.
    pub(super) fn disturb(&mut self) {
        let (victim, tasks) = (self.any_member(), self.tasks());
        match self.rng.u8(..7) {
            0 if self.members.len() > 1 => drop(self.members.remove(victim)),
            1 => self.members[victim].leaving = true,
            2 => self.restart(victim),
            // It wakes from a freeze, and claims tasks from an older generation, or old copies.
            kind @ (3 | 4) => {
                let mut rng = self.rng.fork();
                let member = self.join();
                for task in tasks {
                    if rng.bool() && member.sub_topologies.contains_key(&*task.sub_topology) {
                        let (owned, offset) = (kind == 3 && rng.bool(), Some(rng.i64(0..END)));
                        let incoming = kind == 3 && !owned && rng.bool();
                        member.tasks.insert(
                            task,
                            Holding { owned, incoming, offset, ..Holding::default() },
                        );
                    }
                }
                member.generation = -rng.i32(1..i32::MAX);
            }
            _ => drop(self.join()),
        }
    }

    /// The member forgets its orders, and finds its stores on disk.
    pub(super) fn restart(&mut self, member: usize) {
        for holding in self.members[member].tasks.values_mut() {
            *holding = Holding { offset: holding.offset, ..Holding::default() };
        }
    }

    /// A member from another release, with a sub-topology fewer, or one more.
    pub(super) fn join_with_other_topology(&mut self) {
        let is_smaller = self.rng.bool();
        let subs = &mut self.join().sub_topologies;
        if is_smaller {
            subs.pop_first();
        } else {
            let info = SubTopologyInfo { inputs: vec![("added".to_owned(), 5)], logged_tasks: 5 };
            subs.insert("added".to_owned(), info);
        }
    }

    /// Plays rounds until nobody has news and every copy has caught up, and counts them. Between two
    /// rounds, each copy catches up with the chance `pace`.
    pub(super) fn settle(&mut self, pace: f64) -> usize {
        for rounds in 1..100 {
            let mut has_news = self.round();
            has_news |= self.catch_up(pace) || (!has_news && self.catch_up(1.0));
            if !has_news {
                return rounds;
            }
        }
        panic!("the group never settles");
    }

    /// Plays one round, with the members in a new order. Gives whether one then has news.
    pub(super) fn round(&mut self) -> bool {
        self.rng.shuffle(&mut self.members);
        let orders = assign(&self.members);
        for task in self.tasks() {
            self.check_safety(&task, &orders);
        }
        self.generation += 1;
        self.orders.clear();
        let mut has_news = false;
        for (member, duties) in self.members.iter_mut().zip(orders) {
            member.generation = self.generation;
            for task in duties.keys() {
                member.tasks.entry(task.clone()).or_default();
            }
            for (task, holding) in &mut member.tasks {
                let duty = duties.get(task);
                let runs = matches!(duty, Some(Duty::Run(_)));
                self.starts += usize::from(runs && !holding.owned);
                has_news |= matches!(duty, Some(Duty::Release { .. }));
                *holding = Holding {
                    owned: runs,
                    incoming: duty == Some(&Duty::Receive),
                    standby: duty == Some(&Duty::Standby),
                    caught_up: holding.caught_up && duty.is_some(),
                    // A copy that is no longer followed falls behind.
                    offset: holding.offset.map(|at| at - i64::from(duty.is_none())),
                };
            }
            self.orders.insert(member.process.clone(), duties);
        }
        // A member that has handed everything over leaves, which starts a round.
        let before = self.members.len();
        if self.members.iter().any(|member| !member.leaving) {
            self.members.retain(|it| !it.leaving || it.tasks.values().any(|held| held.owned));
        }
        has_news || self.members.len() < before
    }

    /// Gives whether a member has caught up on a task that it is to receive.
    pub(super) fn catch_up(&mut self, pace: f64) -> bool {
        let mut has_news = false;
        for member in &mut self.members {
            for (task, holding) in &mut member.tasks {
                let is_logged =
                    task.partition < member.sub_topologies[&*task.sub_topology].logged_tasks;
                let is_followed = holding.owned || holding.incoming || holding.standby;
                if is_logged && is_followed && !holding.caught_up && self.rng.f64() < pace {
                    (holding.caught_up, holding.offset) = (true, Some(END));
                    has_news |= holding.incoming;
                }
            }
        }
        has_news
    }

    fn check_safety(&self, task: &TaskId, orders: &[BTreeMap<TaskId, Duty>]) {
        let everyone = || 0..self.members.len();
        let holding = |at: usize| self.members[at].tasks.get(task).copied().unwrap_or_default();
        let told = |wanted: fn(&Duty) -> bool| {
            let mut found = everyone().filter(|&at| orders[at].get(task).is_some_and(wanted));
            let first = found.next();
            assert_eq!(found.next(), None, "two members have the same duty for {task}");
            first
        };
        let runner = told(|duty| matches!(duty, Duty::Run(_)));
        let releaser = told(|duty| matches!(duty, Duty::Release { .. }));
        let heir = told(|duty| *duty == Duty::Receive);
        let is_able = |at: usize| can_run(&self.members[at], task);
        let is_ready = |at| !self.is_logged(task) || holding(at).caught_up;
        for at in everyone().filter(|&at| orders[at].contains_key(task)) {
            assert!(
                is_able(at) || holding(at).owned,
                "{task} goes to a member that cannot take it"
            );
        }

        let claims = everyone().filter(|&at| holding(at).owned);
        match claims.max_by_key(|&at| self.members[at].generation) {
            Some(owner) if releaser.is_some() => {
                assert_eq!((releaser, runner), (Some(owner), None), "{task} is still held");
                let is_warm = heir.map_or(!everyone().any(is_able), is_ready);
                assert!(is_warm, "{task} is released before its heir has caught up");
            }
            Some(owner) => assert_eq!(runner, Some(owner), "{task} is taken from its owner"),
            None => {
                let best =
                    everyone().filter(|&at| is_able(at)).map(|at| holding(at).freshness()).max();
                assert_eq!(runner.is_some(), best.is_some(), "{task} stands still");
                let is_best = |at| is_ready(at) || Some(holding(at).freshness()) == best;
                assert!(runner.is_none_or(is_best), "{task} does not go to its best copy");
            }
        }
    }

    pub(super) fn tasks(&self) -> BTreeSet<TaskId> {
        let subs: BTreeMap<_, _> = self.members.iter().flat_map(|it| &it.sub_topologies).collect();
        let tasks = subs.into_iter().flat_map(|(name, info)| {
            (0..info.task_count()).map(|partition| TaskId::new(&name.as_str().into(), partition))
        });
        tasks.collect()
    }

    pub(super) fn is_logged(&self, task: &TaskId) -> bool {
        let mut infos =
            self.members.iter().filter_map(|it| it.sub_topologies.get(&*task.sub_topology));
        infos.any(|info| task.partition < info.logged_tasks)
    }

    pub(super) fn runners(&self) -> Places {
        self.places(|duty| matches!(duty, Duty::Run(_)))
    }

    pub(super) fn standbys(&self) -> Places {
        self.places(|duty| *duty == Duty::Standby)
    }

    pub(super) fn places(&self, wanted: impl Fn(&Duty) -> bool) -> Places {
        let all =
            self.orders.iter().flat_map(|(name, duties)| duties.iter().map(move |it| (name, it)));
        let chosen = all.filter(|(_, (_, duty))| wanted(duty));
        chosen.map(|(name, (task, _))| (task.clone(), name.clone())).collect()
    }
}

pub(super) fn can_run(member: &Member, task: &TaskId) -> bool {
    !member.leaving && member.sub_topologies.contains_key(&*task.sub_topology)
}

pub(super) fn count_on(places: &Places, member: &Member) -> usize {
    places.iter().filter(|(_, name)| *name == member.process).count()
}

/// Up to five disturbances, some of which cut short the rounds of the one before.
pub(super) fn after_troubles(rng: Rng, with_deploys: bool) -> Group {
    let mut group = Group::empty(rng).populated();
    for _ in 0..group.rng.usize(1..=5) {
        match with_deploys && group.rng.bool() {
            true => group.join_with_other_topology(),
            false => group.disturb(),
        }
        for _ in 0..group.rng.usize(..3) {
            group.round();
            group.catch_up(0.5);
        }
    }
    group
}
