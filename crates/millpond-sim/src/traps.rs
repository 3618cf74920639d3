//! Sees each request of an instance as it arrives, so that a fault can strike at an exact step.

use std::sync::Arc;
use std::time::Duration;

use millpond_broker::{Action, ApiKey, RequestInfo, ResponseError};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use crate::world::World;

/// How long a trap waits for its request.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Traps {
    armed: Mutex<Vec<Trap>>,
    embargoes: Mutex<Vec<Embargo>>,
}

struct Trap {
    api: ApiKey,
    action: Action,
    sprung: oneshot::Sender<usize>,
}

struct Embargo {
    machine: usize,
    api: ApiKey,
    until: Instant,
}

impl Traps {
    pub(crate) fn install(world: &Arc<World>) {
        let weak = Arc::downgrade(world);
        world.cluster.intercept(move |request| {
            weak.upgrade().map_or(Action::Pass, |world| world.traps.decide(&world, request))
        });
    }

    /// Takes `action` on the next request of one kind, if one comes soon, and says who sent it.
    pub(crate) async fn catch(&self, api: ApiKey, action: Action) -> Option<usize> {
        let (sprung, sender) = oneshot::channel();
        self.armed.lock().push(Trap { api, action, sprung });
        timeout(PATIENCE, sender).await.ok()?.ok()
    }

    /// Tells a machine to try again later, at every request of one kind, for a while.
    pub(crate) fn embargo(&self, machine: usize, api: ApiKey, duration: Duration) {
        self.embargoes.lock().push(Embargo { machine, api, until: Instant::now() + duration });
    }

    fn decide(&self, world: &World, request: &RequestInfo) -> Action {
        let RequestInfo { api, node, connection, ref client_id, .. } = *request;
        world.trace.absorb((api as i16, connection));
        let Some(machine) = world.machines.iter().position(|it| it.is_sender(client_id)) else {
            return Action::Pass;
        };
        let action = self.action_for(machine, api);
        if !matches!(
            (api, &action),
            (ApiKey::Fetch | ApiKey::Heartbeat | ApiKey::ApiVersions, Action::Pass)
        ) {
            tracing::debug!("m{machine} -> node {node}: {api:?} {:?}, {action:?}", request.topics);
        }
        action
    }

    fn action_for(&self, machine: usize, api: ApiKey) -> Action {
        let mut embargoes = self.embargoes.lock();
        embargoes.retain(|embargo| embargo.until > Instant::now());
        if embargoes.iter().any(|embargo| (embargo.machine, embargo.api) == (machine, api)) {
            return Action::Fail(try_again(api));
        }
        let mut armed = self.armed.lock();
        armed.retain(|trap| !trap.sprung.is_closed());
        let Some(index) = armed.iter().position(|trap| trap.api == api) else {
            return Action::Pass;
        };
        let trap = armed.remove(index);
        let _ = trap.sprung.send(machine);
        trap.action
    }
}

/// A passing error that a real broker gives to this kind of request.
pub(crate) fn try_again(api: ApiKey) -> ResponseError {
    match api {
        ApiKey::Produce => ResponseError::NotEnoughReplicas,
        ApiKey::Metadata => ResponseError::LeaderNotAvailable,
        ApiKey::FindCoordinator => ResponseError::CoordinatorNotAvailable,
        ApiKey::Fetch
        | ApiKey::ListOffsets
        | ApiKey::OffsetForLeaderEpoch
        | ApiKey::DeleteRecords => ResponseError::NotLeaderOrFollower,
        _ => ResponseError::CoordinatorLoadInProgress,
    }
}
