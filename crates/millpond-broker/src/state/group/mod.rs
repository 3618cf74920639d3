//! The classic group protocol: every member joins, the leader assigns, every member syncs.

mod member;
mod offsets;

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::time::Instant;

pub(crate) use member::{Answer, Joined, Profile};
pub(crate) use offsets::Offset;

use self::member::{Member, answered};
use self::offsets::Offsets;
use super::{ResponseError, Result};

#[derive(Default)]
pub(crate) struct Group {
    pub(crate) phase: Phase,
    pub(crate) protocol_type: String,
    pub(crate) protocol: String,
    pub(crate) members: BTreeMap<String, Member>,
    pub(crate) offsets: Offsets,
    generation: i32,
    leader: String,
    /// Ids that were given out but have not joined, and when they lapse. They hold up a rebalance.
    pending: BTreeMap<String, Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Empty,
    Joining {
        until: Instant,
    },
    Syncing,
    Stable,
}

impl Phase {
    pub(crate) fn kafka_name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Joining { .. } => "PreparingRebalance",
            Self::Syncing => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

impl Group {
    /// Lets a newcomer join under `id`, until its session timeout has passed.
    pub(crate) fn expect(&mut self, id: &str, profile: &Profile, now: Instant) -> Result<()> {
        self.check_protocols(profile)?;
        self.pending.insert(id.to_owned(), now + profile.session_timeout);
        Ok(())
    }

    pub(crate) fn join(
        &mut self,
        id: &str,
        profile: Profile,
        now: Instant,
    ) -> Result<Answer<Joined>> {
        self.check_protocols(&profile)?;
        self.protocol_type.clone_from(&profile.protocol_type);
        let answer = if self.pending.remove(id).is_some() {
            self.members.entry(id.to_owned()).or_insert(Member::new(profile, now)).joining.wait()
        } else {
            let member = self.members.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
            // Only the leader can force a rebalance without a change. Others just missed a reply.
            let is_settled =
                self.phase == Phase::Syncing || self.phase == Phase::Stable && id != self.leader;
            if is_settled && member.profile.protocols == profile.protocols {
                return Ok(answered(self.joined(id)));
            }
            member.profile = profile;
            member.joining.wait()
        };
        self.rebalance(now);
        Ok(answer)
    }

    pub(crate) fn sync(
        &mut self,
        id: &str,
        generation: i32,
        mut assignments: BTreeMap<&str, Bytes>,
        now: Instant,
    ) -> Result<Answer<Bytes>> {
        let phase = self.phase;
        let member = self.hear_from(id, generation, now)?;
        member.sync_by = None;
        if phase == Phase::Stable {
            return Ok(answered(member.assignment.clone()));
        }
        let answer = member.syncing.wait();
        if id == self.leader {
            self.phase = Phase::Stable;
            for (id, member) in &mut self.members {
                member.assignment = assignments.remove(id.as_str()).unwrap_or_default();
                member.answer_sync(Ok(member.assignment.clone()), now);
            }
        }
        Ok(answer)
    }

    pub(crate) fn heartbeat(&mut self, id: &str, generation: i32, now: Instant) -> Result<()> {
        self.hear_from(id, generation, now).map(drop)
    }

    pub(crate) fn remove(&mut self, id: &str, now: Instant) -> Result<()> {
        if self.pending.remove(id).is_some() {
            self.finish_joining_if_ready(now);
        } else {
            let mut member = self.members.remove(id).ok_or(ResponseError::UnknownMemberId)?;
            member.turn_away(ResponseError::UnknownMemberId);
            self.rebalance(now);
        }
        Ok(())
    }

    /// Whether this member may commit offsets. Which partitions it owns is never checked.
    pub(crate) fn check_commit(
        &mut self,
        id: &str,
        generation: i32,
        transactional: bool,
    ) -> Result<()> {
        if generation < 0 && (self.phase == Phase::Empty || transactional && id.is_empty()) {
            return Ok(());
        }
        self.current_member(id, generation)?;
        if self.phase == Phase::Syncing && !transactional {
            return Err(ResponseError::RebalanceInProgress);
        }
        Ok(())
    }

    /// A new coordinator knows the members, but not who was waiting, and starts their sessions afresh.
    pub(super) fn reload(&mut self, now: Instant) {
        self.pending.clear();
        for member in self.members.values_mut() {
            member.turn_away(ResponseError::NotCoordinator);
            member.last_heard = now;
            member.sync_by = None;
        }
        if matches!(self.phase, Phase::Joining { .. } | Phase::Syncing) {
            self.begin_joining(now);
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        let rebalance = if let Phase::Joining { until } = self.phase { Some(until) } else { None };
        self.expiries().map(|(_, at)| at).chain(rebalance).min()
    }

    pub(super) fn fire_timers(&mut self, now: Instant) {
        let expired = self.expiries().filter(|&(_, at)| at <= now);
        for id in expired.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            _ = self.remove(&id, now);
        }
        if matches!(self.phase, Phase::Joining { until } if until <= now) {
            self.members.retain(|_, member| member.joining.is_waiting());
            self.finish_joining(now);
        }
    }

    fn expiries(&self) -> impl Iterator<Item = (&String, Instant)> {
        let members =
            self.members.iter().filter_map(|(id, member)| Some((id, member.expires_at()?)));
        members.chain(self.pending.iter().map(|(id, &at)| (id, at)))
    }

    fn current_member(&mut self, id: &str, generation: i32) -> Result<&mut Member> {
        let member = self.members.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
        if generation == self.generation {
            Ok(member)
        } else {
            Err(ResponseError::IllegalGeneration)
        }
    }

    /// Renews a member's session, and tells it if it must join again.
    fn hear_from(&mut self, id: &str, generation: i32, now: Instant) -> Result<&mut Member> {
        let must_join = matches!(self.phase, Phase::Joining { .. });
        let member = self.current_member(id, generation)?;
        member.last_heard = now;
        if must_join { Err(ResponseError::RebalanceInProgress) } else { Ok(member) }
    }

    fn check_protocols(&self, profile: &Profile) -> Result<()> {
        let same_type = self.members.is_empty() || profile.protocol_type == self.protocol_type;
        let fits =
            same_type && !profile.protocol_type.is_empty() && self.vote_of(profile).is_some();
        if fits { Ok(()) } else { Err(ResponseError::InconsistentGroupProtocol) }
    }

    /// The first of this profile's protocols that every member supports.
    fn vote_of<'a>(&self, profile: &'a Profile) -> Option<&'a str> {
        let mut names = profile.protocols.iter().map(|(name, _)| name.as_str());
        names.find(|name| {
            self.members.values().all(|member| member.profile.metadata(name).is_some())
        })
    }

    fn rebalance(&mut self, now: Instant) {
        if !matches!(self.phase, Phase::Joining { .. }) {
            self.begin_joining(now);
        }
        self.finish_joining_if_ready(now);
    }

    fn begin_joining(&mut self, now: Instant) {
        self.phase = Phase::Joining { until: self.rebalance_deadline(now) };
        for member in self.members.values_mut() {
            member.sync_by = None;
            member.answer_sync(Err(ResponseError::RebalanceInProgress), now);
        }
    }

    fn finish_joining_if_ready(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Joining { .. })
            && self.pending.is_empty()
            && self.members.values().all(|member| member.joining.is_waiting())
        {
            self.finish_joining(now);
        }
    }

    fn finish_joining(&mut self, now: Instant) {
        self.generation += 1;
        self.protocol = self.elect_protocol();
        if !self.members.contains_key(&self.leader) {
            self.leader = self.members.keys().next().cloned().unwrap_or_default();
        }
        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Syncing };

        let sync_by = self.rebalance_deadline(now);
        let answers: Vec<_> = self.members.keys().map(|id| self.joined(id)).collect();
        for (member, joined) in self.members.values_mut().zip(answers) {
            member.last_heard = now;
            member.sync_by = Some(sync_by);
            member.joining.answer(Ok(joined));
        }
    }

    fn elect_protocol(&self) -> String {
        let mut votes = BTreeMap::<&str, usize>::new();
        for name in self.members.values().filter_map(|member| self.vote_of(&member.profile)) {
            *votes.entry(name).or_default() += 1;
        }
        votes.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default().0.to_owned()
    }

    fn rebalance_deadline(&self, now: Instant) -> Instant {
        let timeouts = self.members.values().map(|member| member.profile.rebalance_timeout);
        now + timeouts.max().unwrap_or_default()
    }

    fn joined(&self, id: &str) -> Joined {
        let shown = self.members.iter().filter(|_| id == self.leader);
        let members = shown.filter_map(|(id, member)| {
            Some((id.clone(), member.profile.metadata(&self.protocol)?.clone()))
        });
        Joined {
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: members.collect(),
        }
    }
}
