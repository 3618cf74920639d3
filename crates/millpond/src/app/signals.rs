//! The signals that ask a process to stop.

use std::io;
use std::sync::Arc;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Handle;
use crate::Result;
use crate::host::{Machine, refused};
use crate::runtime::board::Stage;

pub(super) struct Signals {
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(unix)]
    terminate: Signal,
    #[cfg(windows)]
    interrupt: tokio::signal::windows::CtrlC,
    #[cfg(windows)]
    terminate: tokio::signal::windows::CtrlClose,
}

impl Signals {
    /// From now on they are noted, and no longer end the process.
    pub(super) fn listen(machine: &Machine) -> Result<Self> {
        let _context = machine.runtime.enter();
        Self::register().map_err(|cause| refused("a signal handler", &cause))
    }

    /// The first signal begins a handover, and the second cuts it short.
    pub(super) fn forward_to(mut self, handle: &Handle) {
        let shared = Arc::clone(handle.shared());
        handle.shared().platform().spawn(Box::pin(async move {
            let forward = async {
                for stage in [Stage::HandingOver, Stage::Closing] {
                    tokio::select! {
                        _ = self.interrupt.recv() => {}
                        _ = self.terminate.recv() => {}
                    }
                    shared.board.advance(stage);
                }
            };
            tokio::select! {
                () = forward => {}
                () = shared.board.wait_until(|status| status.stage == Stage::Ended) => {}
            }
        }));
    }

    #[cfg(unix)]
    fn register() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    #[cfg(windows)]
    fn register() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_c, ctrl_close};
        Ok(Self { interrupt: ctrl_c()?, terminate: ctrl_close()? })
    }
}
