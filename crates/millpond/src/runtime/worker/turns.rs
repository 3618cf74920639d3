//! A worker's tasks, which take turns.

use std::task::{Context, Poll};
use std::time::Duration;

use millpond_core::epoch::Epoch;
use millpond_core::task::TaskId;
use millpond_kafka::Platform;

use super::loan::Running;
use crate::Result;

/// Long enough to keep one task's rows in the CPU's cache, and short beside a commit interval.
const TURN: Duration = Duration::from_millis(2);

/// The most records between two looks at the clock.
const MAX_STRIDE: usize = 256;

/// Ends a turn even on a simulated clock, which stands still meanwhile.
const MAX_STRIDES: usize = 256;

#[derive(Default)]
pub(super) struct Turns {
    tasks: Vec<Running>,
    next: usize,
}

impl Turns {
    /// Lets tasks work for one turn's time. It is pending if none had anything to do.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        epoch: &mut Epoch,
        platform: &dyn Platform,
    ) -> Poll<Result<()>> {
        let ends_at = platform.now() + TURN;
        let (mut strides, wall_ms) = (0, platform.wall_clock_ms());
        for _ in 0..self.tasks.len() {
            self.next = (self.next + 1) % self.tasks.len();
            // Starting small keeps a slow closure from holding up a commit for many records.
            let mut stride = 1;
            while self.tasks[self.next].step(cx, epoch, stride, wall_ms)? {
                strides += 1;
                if epoch.is_full() || strides == MAX_STRIDES || platform.now() >= ends_at {
                    return Poll::Ready(Ok(()));
                }
                stride = MAX_STRIDE.min(stride * 4);
            }
        }
        if strides > 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Running> {
        self.tasks.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Running> {
        self.tasks.iter_mut()
    }

    pub(super) fn add(&mut self, task: Running) {
        self.tasks.push(task);
    }

    /// The task may have been given back already.
    pub(super) fn release(&mut self, id: &TaskId) {
        self.tasks.iter_mut().filter(|task| task.id() == id).for_each(Running::release);
    }

    /// Call this only when no epoch is in flight.
    pub(super) fn return_released(&mut self, epoch: &mut Epoch) -> Result<()> {
        let released = self.tasks.extract_if(.., |task| task.is_released());
        released.map(|task| task.give_back(epoch, true)).fold(Ok(()), Result::and)
    }

    pub(super) fn return_all_spoiled(&mut self, epoch: &mut Epoch) -> Result<()> {
        self.tasks.drain(..).map(|task| task.give_back(epoch, false)).fold(Ok(()), Result::and)
    }
}
