//! The background task that carries out the plan.

use std::future::pending;
use std::slice;
use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::committed::Stretch;
use super::exchange::{self, Answer};
use super::plan::{Job, Plan, Planner, Request};
use super::slot::{Doubt, Slot, SlotId};
use super::{FetchConfig, Shared};
use crate::error::{Attempt, Fault};
use crate::net::Connections;
use crate::{Client, Error, OffsetQuery, Recovery, TopicPartition};

struct Driver {
    client: Client,
    connections: Connections,
    shared: Arc<Shared>,
    planner: Mutex<Planner>,
}

/// Runs until the sender of `dropped` is gone.
pub(super) async fn run(
    client: Client,
    config: FetchConfig,
    shared: Arc<Shared>,
    mut dropped: oneshot::Receiver<()>,
) {
    let connections = client.new_connections().with_buffers(shared.memory.buffers.clone());
    let planner = Mutex::new(Planner::new(config.min_poll_interval));
    let driver = Driver { client, connections, shared, planner };
    let mut jobs = FuturesUnordered::new();
    loop {
        let plan = driver.plan();
        jobs.extend(plan.jobs.into_iter().map(|job| driver.carry_out(job)));
        tokio::select! {
            biased;
            _ = &mut dropped => return,
            Some(()) = jobs.next() => {}
            () = driver.shared.replan.notified() => {}
            () = driver.sleep_until(plan.revisit_at) => {}
        }
    }
}

impl Driver {
    fn plan(&self) -> Plan {
        let Shared { slots, memory, .. } = &*self.shared;
        let now = self.client.platform().now();
        memory.replan_on_release(true);
        let plan = self.planner.lock().plan(&mut slots.lock().open, memory, now);
        if !plan.is_short_of_memory {
            memory.replan_on_release(false);
        }
        plan
    }

    async fn sleep_until(&self, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => self.client.platform().sleep_until(deadline).await,
            None => pending().await,
        }
    }

    async fn carry_out(&self, job: Job) {
        match job {
            Job::Locate(slots) => self.locate(slots).await,
            Job::Fetch(request) => self.fetch(request).await,
            Job::Confirm { slot, partition, position, doubt: Doubt::OutOfRange } => {
                let verdict = self.confirm_out_of_range(partition, position).await;
                self.update([(slot, verdict)], |slot, verdict| {
                    // A leader also says "out of range" of an epoch that it has no record of.
                    slot.position_epoch = None;
                    verdict
                });
            }
            Job::Confirm { slot, partition, doubt: Doubt::Gap { end, leader_epoch }, .. } => {
                let verdict = self.confirm_gap(&partition).await;
                self.update([(slot, verdict)], |slot, verdict| {
                    verdict?;
                    let leader_epoch = Some(leader_epoch);
                    slot.advance(
                        Stretch { next_offset: end, leader_epoch, ..Stretch::default() },
                        end,
                    )
                });
            }
        }
    }

    async fn locate(&self, slots: Vec<(SlotId, TopicPartition)>) {
        self.client.forget_leaders(slots.iter().map(|(_, partition)| partition));
        let names = slots.iter().map(|(_, partition)| &*partition.topic).collect();
        let topics = self.client.describe_topics(&names).await;
        self.planner.lock().finish_locating();
        let now = self.client.platform().now();
        self.update(slots, |slot, partition| {
            let topics = topics.as_ref().map_err(Fault::clone)?;
            slot.locate(topics.get(&*partition.topic).cloned().transpose()?.as_deref(), now)
        });
    }

    async fn fetch(&self, request: Request) {
        let response = exchange::fetch(&self.connections, &request).await;
        let throttled_until = self.client.platform().now() + response.throttle;
        self.planner.lock().finish(&request, Some(throttled_until));
        let answers = request.wants.iter().map(|want| want.slot).zip(response.answers);
        self.update(answers, |slot, answer| match answer? {
            Answer::Read { stretch, last_stable_offset } => {
                // One that got nothing keeps its place, and so moves to the front of a request.
                if stretch.next_offset > slot.position {
                    slot.last_turn = request.turn;
                }
                slot.advance(stretch, last_stable_offset)
            }
            Answer::Doubtful(doubt) => {
                slot.doubt = Some(doubt);
                slot.last_turn = request.turn;
                Ok(())
            }
        });
    }

    /// Always fails: for good if the offset is outside the log, and otherwise for now.
    ///
    /// A new leader whose high watermark lags refuses to list offsets until it has caught up.
    async fn confirm_out_of_range(&self, partition: TopicPartition, offset: i64) -> Attempt<()> {
        let landmark = async |query| {
            let offsets = self.client.list_offsets(slice::from_ref(&partition), query).await;
            offsets.map(|offsets| offsets[&partition]).map_err(wait_out_outage)
        };
        let log =
            landmark(OffsetQuery::Earliest).await?..=landmark(OffsetQuery::HighWatermark).await?;
        if log.contains(&offset) {
            return Err(Fault::relocate(format_args!("the leader did not have offset {offset}")));
        }
        Err(Error::OffsetOutOfRange { partition, offset }.into())
    }

    /// Succeeds if an empty answer from within the log means that compaction left nothing there.
    ///
    /// The other cause is a read from tiered storage that timed out, where skipping would lose
    /// records. Kafka does not compact tiered topics.
    async fn confirm_gap(&self, partition: &TopicPartition) -> Attempt<()> {
        let configs = self.client.topic_configs(slice::from_ref(&partition.topic)).await;
        let configs = configs.map_err(|error| {
            Fault::relocate(format_args!("cannot tell whether the log ends in a gap: {error}"))
        })?;
        match configs[&*partition.topic].get("remote.storage.enable").map(String::as_str) {
            Some("true") => Err(Fault::relocate("tiered storage returned no records in time")),
            _ => Ok(()),
        }
    }

    /// Ends a job: applies its news to each slot that is still open, and wakes their readers.
    fn update<News>(
        &self,
        news: impl IntoIterator<Item = (SlotId, News)>,
        apply: impl Fn(&mut Slot, News) -> Attempt<()>,
    ) {
        let mut wakers = Vec::new();
        let mut slots = self.shared.slots.lock();
        for (id, news) in news {
            let Some(slot) = slots.open.get_mut(&id) else { continue };
            slot.is_busy = false;
            if let Err(fault) = apply(slot, news) {
                slot.fail(fault, &**self.client.platform());
            }
            wakers.extend(slot.take_due_waker());
        }
        drop(slots);
        wakers.into_iter().for_each(|waker| waker.wake());
    }
}

fn wait_out_outage(error: Error) -> Fault {
    if error.recovery() == Recovery::Retry { Fault::relocate(error) } else { error.into() }
}
