//! One member of a group, and the answers that it waits for.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::state::{ResponseError, Result};

/// An answer that may have to wait for the other members.
pub(crate) type Answer<T> = oneshot::Receiver<Result<T>>;

/// What a member says about itself when it joins.
pub(crate) struct Profile {
    pub(crate) client_id: String,
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) protocol_type: String,
    /// Names with their metadata, the preferred one first.
    pub(crate) protocols: Vec<(String, Bytes)>,
}

/// The result of a join.
pub(crate) struct Joined {
    pub(crate) generation: i32,
    pub(crate) protocol: String,
    pub(crate) leader: String,
    /// Ids with their metadata; empty for all but the leader.
    pub(crate) members: Vec<(String, Bytes)>,
}

pub(crate) struct Member {
    pub(crate) profile: Profile,
    pub(crate) assignment: Bytes,
    pub(super) last_heard: Instant,
    /// Set from the end of a join until the member asks for its assignment.
    pub(super) sync_by: Option<Instant>,
    pub(super) joining: Waiter<Joined>,
    pub(super) syncing: Waiter<Bytes>,
}

impl Profile {
    pub(crate) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }
}

impl Member {
    pub(super) fn new(profile: Profile, now: Instant) -> Self {
        let (joining, syncing) = (Waiter(None), Waiter(None));
        Self { profile, assignment: Bytes::new(), last_heard: now, sync_by: None, joining, syncing }
    }

    /// A member that waits for an answer cannot send heartbeats, so it does not expire.
    pub(super) fn expires_at(&self) -> Option<Instant> {
        if self.joining.is_waiting() || self.syncing.is_waiting() {
            return None;
        }
        self.sync_by.into_iter().chain([self.last_heard + self.profile.session_timeout]).min()
    }

    pub(super) fn answer_sync(&mut self, answer: Result<Bytes>, now: Instant) {
        if self.syncing.is_waiting() {
            self.last_heard = now;
            self.syncing.answer(answer);
        }
    }

    pub(super) fn turn_away(&mut self, error: ResponseError) {
        self.joining.answer(Err(error));
        self.syncing.answer(Err(error));
    }
}

/// The place of a request that waits.
pub(super) struct Waiter<T>(Option<oneshot::Sender<Result<T>>>);

impl<T> Waiter<T> {
    pub(super) fn is_waiting(&self) -> bool {
        self.0.is_some()
    }

    /// Takes the place of any earlier copy of the request.
    pub(super) fn wait(&mut self) -> Answer<T> {
        self.answer(Err(ResponseError::RebalanceInProgress));
        let (sender, receiver) = oneshot::channel();
        self.0 = Some(sender);
        receiver
    }

    pub(super) fn answer(&mut self, answer: Result<T>) {
        if let Some(sender) = self.0.take() {
            _ = sender.send(answer);
        }
    }
}

pub(super) fn answered<T>(value: T) -> Answer<T> {
    let mut waiter = Waiter(None);
    let answer = waiter.wait();
    waiter.answer(Ok(value));
    answer
}
