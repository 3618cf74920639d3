//! Deciding what to ask of which broker. This does no I/O, and is told the time.
//!
//! A broker holds a poll until one of its partitions has data, so a partition with a backlog is
//! never put in one. It gets a request that is answered at once, on another connection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::memory::{Account, Memory};
use super::slot::{Doubt, Route, Slot, SlotId, Urgency};
use crate::TopicPartition;
use crate::net::Address;

const MAX_BACKLOG_REQUESTS_PER_BROKER: usize = 2;
const LONG_POLL: Duration = Duration::from_millis(500);
const SHORT_POLL: Duration = Duration::from_millis(20);
const MIN_PORTION_BYTES: usize = 16 << 10;
const MAX_PORTION_BYTES: usize = 4 << 20;
/// Small portions share a request up to this size. Larger ones go alone, and need no copying out.
const SHARED_REQUEST_BYTES: usize = 1 << 20;
/// Left free in a portion, so that the response's own fields fit in the same power of two.
const RESPONSE_FIELD_BYTES: usize = 2 << 10;

pub(super) enum Job {
    Locate(Vec<(SlotId, TopicPartition)>),
    Confirm { slot: SlotId, partition: TopicPartition, position: i64, doubt: Doubt },
    Fetch(Request),
}

pub(super) struct Request {
    pub(super) broker: Address,
    pub(super) kind: Kind,
    pub(super) turn: u64,
    pub(super) max_bytes: usize,
    /// The broker fills the response in this order.
    pub(super) wants: Vec<Want>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Backlog,
    LongPoll,
    /// For partitions that caught up after the long poll began, until they can join the next one.
    ShortPoll,
}

/// One slot's part of a request.
pub(super) struct Want {
    pub(super) slot: SlotId,
    pub(super) partition: TopicPartition,
    pub(super) route: Route,
    pub(super) position: i64,
    pub(super) position_epoch: Option<i32>,
    pub(super) max_bytes: usize,
    pub(super) account: Arc<Account>,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) jobs: Vec<Job>,
    /// When time alone will make more jobs possible.
    pub(super) revisit_at: Option<Instant>,
    /// Whether freeing memory would.
    pub(super) is_short_of_memory: bool,
}

pub(super) struct Planner {
    min_poll_interval: Duration,
    brokers: BTreeMap<Address, Traffic>,
    is_locating: bool,
    /// What backlog requests under way may bring. Polls mostly bring little, and reserve nothing.
    reserved_bytes: usize,
    turns: u64,
}

/// The requests under way to one broker.
#[derive(Default)]
struct Traffic {
    kinds: Vec<Kind>,
    next_poll_at: Option<Instant>,
    throttled_until: Option<Instant>,
}

/// How the budget is divided among the readers at this moment.
struct Rations {
    budget: usize,
    held: usize,
    /// What one reader may hold before its prefetching stops.
    share: usize,
    /// What one reader asks for at a time.
    portion: usize,
}

type Candidates<'a> = Vec<(SlotId, &'a mut Slot)>;

impl Planner {
    pub(super) fn new(min_poll_interval: Duration) -> Self {
        let brokers = BTreeMap::new();
        Self { min_poll_interval, brokers, is_locating: false, reserved_bytes: 0, turns: 0 }
    }

    /// Gives every job that can start now, and marks its slots as busy.
    pub(super) fn plan(
        &mut self,
        slots: &mut BTreeMap<SlotId, Slot>,
        memory: &Memory,
        now: Instant,
    ) -> Plan {
        let mut plan = Plan::default();
        let rations = Rations::new(memory, slots);
        let mut unlocated = Vec::new();
        let mut routed = BTreeMap::<Address, Candidates<'_>>::new();
        for (&id, slot) in slots {
            if slot.is_busy || slot.has_failed() || plan.must_wait_for(slot.not_before, now) {
                continue;
            }
            if let Some(doubt) = slot.doubt.take() {
                slot.is_busy = true;
                let (partition, position) = (slot.partition.clone(), slot.position);
                plan.jobs.push(Job::Confirm { slot: id, partition, position, doubt });
            } else if let Some(route) = &slot.route {
                routed.entry(route.leader.address.clone()).or_default().push((id, slot));
            } else if !self.is_locating {
                slot.is_busy = true;
                unlocated.push((id, slot.partition.clone()));
            }
        }
        if !unlocated.is_empty() {
            self.is_locating = true;
            plan.jobs.push(Job::Locate(unlocated));
        }

        for (broker, mut candidates) in routed {
            if plan.must_wait_for(self.traffic(&broker).throttled_until, now) {
                continue;
            }
            candidates
                .sort_by_key(|(_, slot)| (slot.urgency() != Urgency::Waiting, slot.last_turn));
            let (caught_up, behind) = candidates.into_iter().partition(|(_, it)| it.is_caught_up());
            self.plan_backlog(&broker, behind, &rations, &mut plan);
            self.plan_poll(&broker, caught_up, &rations, now, &mut plan);
        }
        plan
    }

    fn plan_backlog(
        &mut self,
        broker: &Address,
        mut behind: Candidates<'_>,
        rations: &Rations,
        plan: &mut Plan,
    ) {
        while self.traffic(broker).count(Kind::Backlog) < MAX_BACKLOG_REQUESTS_PER_BROKER {
            let mut bytes = 0;
            let mut partitions = BTreeSet::new();
            let chosen = behind.extract_if(.., |(_, slot)| {
                let portion = rations.portion_for(slot);
                let is_chosen = (bytes == 0 || bytes + portion <= SHARED_REQUEST_BYTES)
                    && plan.has_room(rations, slot, self.reserved_bytes + bytes)
                    && partitions.insert(slot.partition.clone());
                bytes += if is_chosen { portion } else { 0 };
                is_chosen
            });
            let chosen: Candidates<'_> = chosen.collect();
            // Room comes free a portion at a time. While nobody is running out, let it add up.
            let can_wait = chosen.iter().all(|(_, slot)| slot.urgency() == Urgency::Stocked);
            if chosen.is_empty() || (can_wait && plan.is_short_of_memory && rations.is_petty(bytes))
            {
                return;
            }
            self.reserved_bytes += bytes;
            plan.jobs.push(self.start(broker, Kind::Backlog, bytes, chosen, rations));
        }
    }

    fn plan_poll(
        &mut self,
        broker: &Address,
        mut caught_up: Candidates<'_>,
        rations: &Rations,
        now: Instant,
        plan: &mut Plan,
    ) {
        let mut partitions = BTreeSet::new();
        caught_up.retain(|(_, slot)| {
            plan.has_room(rations, slot, self.reserved_bytes)
                && partitions.insert(slot.partition.clone())
        });
        let next_poll_at = now + self.min_poll_interval;
        let traffic = self.traffic(broker);
        // Waiting for a short poll to end is what merges the two polls into one again.
        if caught_up.is_empty()
            || traffic.count(Kind::ShortPoll) > 0
            || plan.must_wait_for(traffic.next_poll_at, now)
        {
            return;
        }
        traffic.next_poll_at = Some(next_poll_at);
        let kind =
            if traffic.count(Kind::LongPoll) == 0 { Kind::LongPoll } else { Kind::ShortPoll };
        plan.jobs.push(self.start(broker, kind, rations.portion, caught_up, rations));
    }

    fn start(
        &mut self,
        broker: &Address,
        kind: Kind,
        max_bytes: usize,
        slots: Candidates<'_>,
        rations: &Rations,
    ) -> Job {
        self.traffic(broker).kinds.push(kind);
        self.turns += 1;
        let wants = slots.into_iter().map(|(id, slot)| {
            slot.is_busy = true;
            Want {
                slot: id,
                partition: slot.partition.clone(),
                route: slot.route.clone().expect("candidates are grouped by their route"),
                position: slot.position,
                position_epoch: slot.position_epoch,
                max_bytes: rations.portion_for(slot),
                account: slot.account.clone(),
            }
        });
        let wants = wants.collect();
        Job::Fetch(Request { broker: broker.clone(), kind, turn: self.turns, max_bytes, wants })
    }

    pub(super) fn finish_locating(&mut self) {
        self.is_locating = false;
    }

    /// Notes that `request` is over, and how long its broker asked to be left alone.
    pub(super) fn finish(&mut self, request: &Request, throttled_until: Option<Instant>) {
        if request.kind == Kind::Backlog {
            self.reserved_bytes -= request.max_bytes;
        }
        let traffic = self.traffic(&request.broker);
        let index = traffic.kinds.iter().position(|&kind| kind == request.kind);
        traffic.kinds.swap_remove(index.expect("a request finishes once"));
        traffic.throttled_until = traffic.throttled_until.max(throttled_until);
    }

    fn traffic(&mut self, broker: &Address) -> &mut Traffic {
        self.brokers.entry(broker.clone()).or_default()
    }
}

impl Plan {
    /// Whether `due` is still to come, in which case the plan is revisited then.
    fn must_wait_for(&mut self, due: Option<Instant>, now: Instant) -> bool {
        let Some(due) = due.filter(|&due| due > now) else { return false };
        self.revisit_at = Some(self.revisit_at.map_or(due, |earlier| earlier.min(due)));
        true
    }

    /// Whether `slot` may fetch. If not, the plan is revisited when memory comes free.
    fn has_room(&mut self, rations: &Rations, slot: &Slot, reserved_bytes: usize) -> bool {
        // Whoever holds the memory may be unable to go on without this reader's records.
        let has_room = slot.urgency() == Urgency::Waiting
            || (slot.account.held() < rations.share
                && rations.held + reserved_bytes < rations.budget);
        self.is_short_of_memory |= !has_room;
        has_room
    }
}

impl Rations {
    fn new(memory: &Memory, slots: &BTreeMap<SlotId, Slot>) -> Self {
        let (budget, held) = (memory.budget, memory.held());
        let hungry = slots.values().filter(|slot| !slot.is_caught_up()).count();
        // Even a lone reader leaves most of the budget for those that are opened later.
        let share = budget / hungry.max(4);
        // Half a share is fetched while the other half is being read. Buffers are powers of two.
        let portion = 1 << (share / 2).clamp(MIN_PORTION_BYTES, MAX_PORTION_BYTES).ilog2();
        Self { budget, held, share, portion: portion - RESPONSE_FIELD_BYTES }
    }

    fn portion_for(&self, slot: &Slot) -> usize {
        self.portion.max(slot.batch_bytes)
    }

    fn is_petty(&self, request_bytes: usize) -> bool {
        request_bytes < (SHARED_REQUEST_BYTES / 4).min(self.budget / 32)
    }
}

impl Traffic {
    fn count(&self, kind: Kind) -> usize {
        self.kinds.iter().filter(|&&under_way| under_way == kind).count()
    }
}

impl Kind {
    /// How long the broker may hold the request while it has no data.
    pub(super) fn max_wait(self) -> Duration {
        match self {
            Self::Backlog => Duration::ZERO,
            Self::LongPoll => LONG_POLL,
            Self::ShortPoll => SHORT_POLL,
        }
    }
}
