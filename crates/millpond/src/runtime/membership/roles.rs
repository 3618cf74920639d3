//! Turns the leader's orders into each task's role, and keeps the lease in step with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use millpond_core::task::TaskId;
use millpond_kafka::Generation;

use crate::Event;
use crate::assign::{Duty, Orders};
use crate::runtime::Shared;
use crate::runtime::board::{Grant, Membership, Role, Stage, Status};

pub(super) struct Roles {
    shared: Arc<Shared>,
    grants: u64,
}

impl Roles {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, grants: 0 }
    }

    pub(super) fn obey(&mut self, orders: &Orders, generation: Generation, confirmed_at_ms: i64) {
        let shared = Arc::clone(&self.shared);
        let tenure = shared.lease.borrow().tenure;
        let is_ours =
            |id| matches!(orders.duties.get(id), Some(Duty::Run(_) | Duty::Release { .. }));
        let owned = shared.board.read(|status| {
            let owned = status.tasks.iter().filter(|(_, task)| task.is_owned_in(tenure));
            owned.map(|(id, _)| id.clone()).collect::<Vec<_>>()
        });
        if !owned.iter().all(is_ours) {
            self.end_tenure("one of its tasks was given to another instance");
        }
        shared.lease.send_modify(|lease| {
            lease.generation = Some(generation);
            lease.confirmed_at_ms = confirmed_at_ms;
        });
        let tenure = shared.lease.borrow().tenure;

        shared.board.update(|status| {
            let is_alone = orders.peers.is_empty();
            let awaits_next_round =
                orders.duties.values().any(|it| matches!(it, Duty::Release { .. }));
            status.membership = if awaits_next_round {
                Membership::Rebalancing
            } else {
                Membership::Settled { is_alone }
            };
            for id in orders.duties.keys() {
                status.tasks.entry(id.clone()).or_default();
            }
            if status.stage >= Stage::Closing {
                return;
            }
            let workers = spread(status, orders, shared.config.workers);
            for (id, task) in &status.tasks {
                let (duty, had) = (orders.duties.get(id), task.grant());
                let role = match (duty, had) {
                    (Some(Duty::Run(_)), Some(grant)) if grant.worker == workers[id] => {
                        Role::Run(grant)
                    }
                    (Some(Duty::Run(_)), _) => {
                        self.grants += 1;
                        Role::Run(Grant { number: self.grants, tenure, worker: workers[id] })
                    }
                    // The next round may make it a standby, and closing it would be wasted.
                    (Some(_), _) if status.stage == Stage::Working => Role::Follow,
                    _ => Role::None,
                };
                match (duty, had) {
                    (Some(Duty::Run(reason)), None) => self.report(id, true, reason.to_string()),
                    (Some(Duty::Release { to: Some(heir) }), Some(_)) => {
                        let why = if status.stage == Stage::Working {
                            "for balance"
                        } else {
                            "before stopping"
                        };
                        self.report(
                            id,
                            false,
                            format!("it is handed to {} {why}", heir.escape_debug()),
                        );
                    }
                    (Some(Duty::Release { to: None }), Some(_)) => {
                        self.report(id, false, "this instance is stopping".to_owned());
                    }
                    _ => {}
                }
                task.set_role(role);
            }
        });
    }

    /// Gives up every task. Whatever is not yet committed for them never will be.
    pub(super) fn end_tenure(&mut self, why: &str) {
        self.shared.lease.send_modify(|lease| lease.end_tenure());
        self.shared.board.update(|status| {
            for (id, task) in status.tasks.iter().filter(|(_, task)| task.grant().is_some()) {
                self.report(id, false, format!("this instance lost its tasks: {why}"));
                task.set_role(Role::Follow);
            }
        });
    }

    fn report(&self, task: &TaskId, is_assigned: bool, reason: String) {
        let (task, verb) = (task.clone(), if is_assigned { "taking" } else { "giving up" });
        tracing::info!("{verb} task {task}: {reason}");
        self.shared.board.announce(match is_assigned {
            true => Event::TaskAssigned { task, reason },
            false => Event::TaskRevoked { task, reason },
        });
    }
}

/// Chooses a worker for each task to run. A task keeps its worker unless that one has too many.
fn spread<'a>(status: &Status, orders: &'a Orders, workers: usize) -> BTreeMap<&'a TaskId, usize> {
    let running =
        || orders.duties.iter().filter(|(_, duty)| matches!(duty, Duty::Run(_))).map(|(id, _)| id);
    let most = running().count().div_ceil(workers);
    let mut loads = vec![0; workers];
    let mut loads_by_sub = BTreeMap::<_, usize>::new();
    let mut chosen = BTreeMap::new();
    for keeps_worker in [true, false] {
        for id in running() {
            let of_sub =
                |worker| loads_by_sub.get(&(&id.sub_topology, worker)).copied().unwrap_or(0);
            let worker = match keeps_worker {
                true => status.tasks[id]
                    .grant()
                    .map(|it| it.worker)
                    .filter(|&worker| loads[worker] < most),
                false if chosen.contains_key(id) => None,
                false => (0..workers).min_by_key(|&worker| (loads[worker], of_sub(worker))),
            };
            if let Some(worker) = worker {
                loads[worker] += 1;
                *loads_by_sub.entry((&id.sub_topology, worker)).or_default() += 1;
                chosen.insert(id, worker);
            }
        }
    }
    chosen
}
