//! Who runs which task: a pure function of what the members say about themselves.
//!
//! First comes the *target*, a balanced placement that is as near the present one as it can be.
//! Then each task takes one safe step towards it: its target catches up, its owner lets go, and only
//! a later round gives it out again.

mod balance;
mod cycle;
mod limits;
mod message;
mod quota;
mod standby;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use limits::{Census, MAX_PEERS, MAX_STANDBYS, MAX_WORKERS};
pub(crate) use message::{Duty, Holding, Member, Message, Orders, Peer, Reason, SubTopologyInfo};
use millpond_core::task::TaskId;

/// A task, and what the members have of it. Members are known by their index.
struct Standing<'a> {
    id: TaskId,
    is_logged: bool,
    /// The members that could run it, and are staying.
    candidates: &'a [usize],
    owner: Option<usize>,
    /// In the order of the members.
    holdings: Vec<(usize, Holding)>,
}

impl Standing<'_> {
    fn holding(&self, member: usize) -> Holding {
        let found = self.holdings.binary_search_by_key(&member, |&(holder, _)| holder);
        found.map(|at| self.holdings[at].1).unwrap_or_default()
    }

    fn is_candidate(&self, member: usize) -> bool {
        self.candidates.binary_search(&member).is_ok()
    }

    /// Whether it could start on `member` with no restore to speak of.
    fn is_ready_on(&self, member: usize) -> bool {
        !self.is_logged || self.holding(member).caught_up
    }

    /// The candidate that would restore least, if any has a copy.
    fn best_copy(&self) -> Option<usize> {
        self.freshest(|holding| holding.offset.is_some())
    }

    /// Where it would end up if balance did not matter.
    fn home(&self) -> Option<usize> {
        self.keeper().or_else(|| self.best_copy())
    }

    /// Its heir, or else its owner if that is staying. A move that is under way counts as made, so
    /// that each round confirms the last one's target.
    fn keeper(&self) -> Option<usize> {
        let owner = self.owner.filter(|&owner| self.is_candidate(owner));
        self.freshest(|holding| holding.incoming).or(owner)
    }

    fn freshest(&self, qualifies: impl Fn(&Holding) -> bool) -> Option<usize> {
        let holdings = self.holdings.iter();
        let able = holdings.filter(|(member, it)| qualifies(it) && self.is_candidate(*member));
        able.max_by_key(|(_, holding)| holding.freshness()).map(|&(member, _)| member)
    }
}

/// Gives each member its duties, in the order of `members`.
pub(crate) fn assign(members: &[Member]) -> Vec<BTreeMap<TaskId, Duty>> {
    let mut duties = vec![BTreeMap::new(); members.len()];
    let sub_topologies = sub_topologies(members);
    let mut holdings = BTreeMap::<&TaskId, Vec<_>>::new();
    for (index, member) in members.iter().enumerate() {
        for (task, &holding) in &member.tasks {
            holdings.entry(task).or_default().push((index, holding));
        }
    }
    let mut groups = Vec::new();
    for (&name, sub) in &sub_topologies {
        let name = name.into();
        let standing = |partition| {
            let id = TaskId::new(&name, partition);
            let holdings = holdings.remove(&id).unwrap_or_default();
            // Two claims mean that one member missed a round, and so knows less.
            let claims = holdings.iter().filter(|(_, holding)| holding.owned);
            let owner = claims.map(|&(at, _)| at).max_by_key(|&at| members[at].generation);
            let is_logged = partition < sub.logged_tasks;
            Standing { id, is_logged, candidates: &sub.candidates, owner, holdings }
        };
        groups.push((0..sub.tasks).map(standing).collect::<Vec<_>>());
    }

    let quotas = quota::quotas(members, &groups);
    let mut placed = Vec::new();
    for (tasks, quotas) in groups.iter().zip(quotas) {
        for (task, target) in tasks.iter().zip(target::targets(tasks, quotas)) {
            step(members, task, target, &mut duties);
            placed.extend(target.map(|target| (task, target)));
        }
    }
    standby::place(members, &placed, &mut duties);
    duties
}

/// Moves a task one step towards its target.
fn step(
    members: &[Member],
    task: &Standing<'_>,
    target: Option<usize>,
    duties: &mut [BTreeMap<TaskId, Duty>],
) {
    let mut give = |member: usize, duty| duties[member].insert(task.id.clone(), duty);
    let Some(target) = target else {
        // Everyone who could run it is stopping, so there is no one to wait for.
        if let Some(owner) = task.owner {
            give(owner, Duty::Release { to: None });
        }
        return;
    };
    let (runner, reason) = match task.owner {
        Some(owner) if owner != target && task.is_ready_on(target) => {
            give(owner, Duty::Release { to: Some(members[target].process.clone()) });
            give(target, Duty::Receive);
            return;
        }
        Some(owner) => (owner, Reason::Kept),
        None => {
            let theirs = task.holding(target);
            let is_fresher = |&other: &usize| task.holding(other).freshness() > theirs.freshness();
            match task.best_copy().filter(is_fresher) {
                Some(other) if !task.is_ready_on(target) => (other, Reason::HasState),
                _ if theirs.incoming => (target, Reason::HandedOver),
                _ if theirs.offset.is_some() => (target, Reason::HasState),
                _ => (target, Reason::HasRoom),
            }
        }
    };
    give(runner, Duty::Run(reason));
    if runner != target {
        give(target, Duty::Receive);
    }
}

#[derive(Default)]
struct SubTopologyView {
    tasks: i32,
    logged_tasks: i32,
    candidates: Vec<usize>,
}

/// Members may differ, during a deploy or just after a topic has grown.
fn sub_topologies(members: &[Member]) -> BTreeMap<&str, SubTopologyView> {
    let mut all = BTreeMap::<_, SubTopologyView>::new();
    for (index, member) in members.iter().enumerate() {
        for (name, info) in &member.sub_topologies {
            let view = all.entry(name.as_str()).or_default();
            view.tasks = view.tasks.max(info.task_count());
            view.logged_tasks = view.logged_tasks.max(info.logged_tasks);
            if !member.leaving {
                view.candidates.push(index);
            }
        }
    }
    all
}
