//! One reader's state, and how each piece of news changes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::committed::Stretch;
use super::memory::Account;
use crate::client::{Leader, Topic};
use crate::error::{Attempt, Fault};
use crate::retry::Backoff;
use crate::{Error, Fetched, Platform, Result, TopicPartition};

/// How long metadata must keep saying that a topic is gone. A broker may just be behind.
const TOPIC_GONE_AFTER: Duration = Duration::from_secs(3);
const FIRST_WARNING_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SlotId(pub(super) u64);

pub(super) struct Slot {
    pub(super) partition: TopicPartition,
    pub(super) account: Arc<Account>,
    /// The next offset to fetch.
    pub(super) position: i64,
    /// The leader epoch under which the log reached `position`.
    pub(super) position_epoch: Option<i32>,
    /// Known from the first answer on.
    last_stable_offset: Option<i64>,
    /// The topic that gave that answer. Another of the same name is not a continuation of it.
    topic_id: Option<Uuid>,
    pub(super) route: Option<Route>,
    pub(super) doubt: Option<Doubt>,
    /// The size of recent batches. Asking for less would bring nothing.
    pub(super) batch_bytes: usize,
    /// When it last had its turn, on the planner's count of requests.
    pub(super) last_turn: u64,
    /// Whether a request on its behalf is under way.
    pub(super) is_busy: bool,
    pub(super) not_before: Option<Instant>,
    outage: Outage,

    ready: VecDeque<Fetched>,
    failure: Option<Error>,
    waiting: Option<Waker>,
}

#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) topic_id: Uuid,
    pub(super) leader: Leader,
}

/// An answer that is not acted on until another request confirms it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Doubt {
    OutOfRange,
    /// The leader had nothing between the position and this last stable offset.
    Gap {
        end: i64,
        leader_epoch: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// The reader has something to take.
    Stocked,
    /// It has taken everything, and is presumably working on it.
    Drained,
    /// It has asked for more.
    Waiting,
}

/// A run of failed attempts.
#[derive(Default)]
struct Outage {
    backoff: Backoff,
    warned_at_age: Duration,
    topic_missing_since: Option<Instant>,
}

impl Slot {
    pub(super) fn new(partition: TopicPartition, position: i64, account: Arc<Account>) -> Self {
        Self {
            partition,
            account,
            position,
            position_epoch: None,
            last_stable_offset: None,
            topic_id: None,
            route: None,
            doubt: None,
            batch_bytes: 0,
            last_turn: 0,
            is_busy: false,
            not_before: None,
            outage: Outage::default(),
            ready: VecDeque::new(),
            failure: None,
            waiting: None,
        }
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Fetched>> {
        if let Some(fetched) = self.ready.pop_front() {
            return Poll::Ready(Ok(fetched));
        }
        if let Some(error) = &self.failure {
            return Poll::Ready(Err(error.clone()));
        }
        self.waiting = Some(cx.waker().clone());
        Poll::Pending
    }

    pub(super) fn urgency(&self) -> Urgency {
        match (&self.waiting, self.ready.is_empty()) {
            (Some(_), _) => Urgency::Waiting,
            (None, true) => Urgency::Drained,
            (None, false) => Urgency::Stocked,
        }
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.last_stable_offset.is_some_and(|end| self.position >= end)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// The reader's waker, if there is now something for it. Call it after releasing the lock.
    pub(super) fn take_due_waker(&mut self) -> Option<Waker> {
        self.waiting.take_if(|_| !self.ready.is_empty() || self.failure.is_some())
    }

    /// Takes in what metadata says of the topic, which is `None` if it does not exist.
    pub(super) fn locate(&mut self, topic: Option<&Topic>, now: Instant) -> Attempt<()> {
        let topic = topic
            .filter(|topic| self.topic_id.is_none_or(|id| id == topic.id))
            .filter(|topic| topic.leaders.contains_key(&self.partition.partition));
        let Some(topic) = topic else {
            let gone = Error::TopicGone { partition: self.partition.clone() };
            let missing_for = now - *self.outage.topic_missing_since.get_or_insert(now);
            let is_certain = missing_for >= TOPIC_GONE_AFTER;
            return Err(if is_certain { gone.into() } else { Fault::relocate(gone) });
        };
        self.outage.topic_missing_since = None;
        self.route = Some(Route { topic_id: topic.id, leader: topic.leader(&self.partition)? });
        Ok(())
    }

    /// Moves past `stretch`, and queues it for the reader if it tells anything new.
    pub(super) fn advance(&mut self, stretch: Stretch, last_stable_offset: i64) -> Attempt<()> {
        let has_moved = stretch.next_offset > self.position;
        let is_news = has_moved || self.last_stable_offset != Some(last_stable_offset);
        if has_moved {
            self.position = stretch.next_offset;
            self.position_epoch = stretch.leader_epoch;
            self.batch_bytes = stretch.largest_batch_bytes.max(self.batch_bytes / 8 * 7);
        }
        self.last_stable_offset = Some(last_stable_offset);
        self.topic_id = self.topic_id.or(self.route.as_ref().map(|route| route.topic_id));
        if has_moved || self.is_caught_up() {
            self.outage = Outage::default();
        }

        if is_news {
            // An entry without batches costs no budget, so these must not pile up.
            self.ready.pop_back_if(|earlier| earlier.batches.is_empty());
            self.ready.push_back(Fetched {
                batches: stretch.batches,
                next_offset: self.position,
                leader_epoch: self.position_epoch,
                last_stable_offset,
            });
        }
        let Some(damage) = stretch.damage else { return Ok(()) };
        let (partition, offset) = (self.partition.clone(), self.position);
        Err(Error::CorruptBatch { partition, offset, cause: damage.to_string() }.into())
    }

    /// Ends the reader, or arranges for a later attempt.
    pub(super) fn fail(&mut self, fault: Fault, platform: &dyn Platform) {
        let fault = match fault {
            Fault::Transient(fault) => fault,
            Fault::Final(error) => return self.failure = Some(error),
        };
        if fault.misrouted {
            self.route = None;
        }
        let now = platform.now();
        self.not_before = Some(now + self.outage.backoff.pause(fault.pace, platform));

        let age = self.outage.backoff.age(now);
        if age >= FIRST_WARNING_AFTER.max(self.outage.warned_at_age * 2) {
            self.outage.warned_at_age = age;
            let Self { partition, .. } = self;
            tracing::warn!(
                "cannot fetch {partition} after {age:.0?}, still trying: {}",
                fault.cause
            );
        }
    }
}
