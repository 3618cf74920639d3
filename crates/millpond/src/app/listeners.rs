//! The thread that tells listeners what happened.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use millpond_core::task::panic_message;
use tokio::sync::{mpsc, oneshot};

use super::Event;
use crate::runtime::Shared;
use crate::{Error, ErrorKind, Result};

pub(super) type Listener = Box<dyn FnMut(&Event) + Send>;

/// Closes once the listeners have heard the last event.
pub(super) type AllHeard = oneshot::Receiver<()>;

pub(super) fn start(
    shared: &Arc<Shared>,
    mut listeners: Vec<Listener>,
    mut events: mpsc::Receiver<Event>,
) -> Result<AllHeard> {
    let (is_listening, all_heard) = oneshot::channel();
    if listeners.is_empty() {
        return Ok(all_heard);
    }
    let instance = Arc::clone(shared);
    let listen = async move {
        while let Some(event) = events.recv().await {
            listeners.retain_mut(|listener| {
                tell(listener, &event).map_err(|error| instance.board.fail(error)).is_ok()
            });
        }
        drop(is_listening);
    };
    shared.host.spawn_thread("millpond-events", Box::pin(listen))?;
    Ok(all_heard)
}

fn tell(listener: &mut Listener, event: &Event) -> Result<()> {
    catch_unwind(AssertUnwindSafe(|| listener(event))).map_err(|panic| {
        let message = format!("a listener panicked on {event:?}: {}", panic_message(&*panic));
        Error::new(ErrorKind::Closure, message)
    })
}
