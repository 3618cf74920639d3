//! What the group's leader does in a rebalance.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millpond_kafka::{Assignment, Subscription, TopicPartition};

use super::partitions_of;
use crate::Guarantee;
use crate::assign::{Census, Duty, MAX_PEERS, Member, Message, Orders, Peer, assign};
use crate::runtime::Shared;

/// Gives an assignment to each of `joined`, which are member ids with their subscriptions.
pub(super) fn lead(
    shared: &Arc<Shared>,
    joined: Vec<(String, millpond_kafka::Result<Subscription>)>,
) -> Vec<(String, Assignment)> {
    let Roll { admitted, refused, held_by_refused } = Roll::call(joined);
    let (ids, members): (Vec<_>, Vec<_>) = admitted.into_iter().unzip();
    fence_vanished(shared, &members);

    let mut assignments = Vec::new();
    for (index, (id, mut duties)) in ids.into_iter().zip(assign(&members)).enumerate() {
        let member = &members[index];
        // A refused member stops, and the rebalance that follows gives these out.
        duties.retain(|task, duty| {
            !matches!(duty, Duty::Run(_))
                || !partitions_of(member, [task].into_iter())
                    .iter()
                    .any(|it| held_by_refused.contains(it))
        });
        let running = duties.iter().filter(|(_, duty)| matches!(duty, Duty::Run(_)));
        let partitions = partitions_of(member, running.map(|(task, _)| task));
        let others = members[index + 1..].iter().chain(&members[..index]).take(MAX_PEERS);
        let peers = others.map(|it| Peer { process: it.process.clone(), workers: it.workers });
        let orders = Orders { refusal: None, duties, peers: peers.collect() };
        assignments.push((id, Assignment { partitions, user_data: orders.encode() }));
    }
    for (id, refusal) in refused {
        tracing::warn!(member = id, "refusing a member: {refusal}");
        let orders = Orders { refusal: Some(refusal), ..Orders::default() };
        assignments.push((id, Assignment { partitions: Vec::new(), user_data: orders.encode() }));
    }
    assignments
}

/// The members, sorted into those that get tasks and those that are told to stop.
#[derive(Default)]
struct Roll {
    admitted: Vec<(String, Member)>,
    refused: Vec<(String, String)>,
    held_by_refused: BTreeSet<TopicPartition>,
}

impl Roll {
    fn call(joined: Vec<(String, millpond_kafka::Result<Subscription>)>) -> Self {
        let mut roll = Self::default();
        let mut by_process = BTreeMap::<_, Vec<_>>::new();
        let read = joined.into_iter().map(|(id, subscription)| match subscription {
            Ok(subscription) => (id, Member::decode(&subscription.user_data), subscription.owned),
            Err(cause) => (id, Err(format!("is malformed ({cause})")), Vec::new()),
        });
        let mut read = Vec::from_iter(read);
        // If not all fit the limits, those that are at work stay.
        read.sort_by_key(|(_, _, owned)| owned.is_empty());
        let mut census = Census::default();
        for (id, member, owned) in read {
            match member.and_then(|member| census.admit(&member).map(|()| member)) {
                Ok(member) => {
                    by_process.entry(member.process.clone()).or_default().push((id, member, owned))
                }
                Err(problem) => {
                    let remedy = "Upgrade the other instances, or use another application id";
                    roll.refuse(id, owned, format!("its metadata {problem}. {remedy}"));
                }
            }
        }
        for (process, mut twins) in by_process {
            twins.sort_by_key(|(_, member, _)| member.started_at_ms);
            roll.admitted.extend(twins.pop().map(|(id, member, _)| (id, member)));
            for (id, _, owned) in twins {
                let refusal = format!(
                    "a newer process also has the instance id {process}. Give each instance its own \
                     group.instance.id, and delete the file process-id from a copied state directory"
                );
                roll.refuse(id, owned, refusal);
            }
        }
        roll
    }

    fn refuse(&mut self, id: String, owned: Vec<TopicPartition>, why: String) {
        self.held_by_refused.extend(owned);
        self.refused.push((id, why));
    }
}

/// Ends the open transactions of workers that are gone, so that their heirs need not wait for those
/// to time out. This only saves time; safety never rests on it.
fn fence_vanished(shared: &Arc<Shared>, members: &[Member]) {
    if shared.config.guarantee != Guarantee::ExactlyOnce {
        return;
    }
    let present: BTreeMap<_, _> = members.iter().map(|it| (&it.process, it.workers)).collect();
    let remembered: BTreeSet<_> = members.iter().flat_map(|member| &member.peers).collect();
    for Peer { process, workers } in remembered {
        for worker in present.get(process).copied().unwrap_or(0)..*workers {
            let (client, id) = (shared.client.clone(), shared.transactional_id(process, worker));
            shared.platform().spawn(Box::pin(async move {
                if let Err(error) = client.fence_producer(&id).await {
                    tracing::warn!("a vanished instance's transaction must time out: {error}");
                }
            }));
        }
    }
}
