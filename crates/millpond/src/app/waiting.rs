use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use crate::Result;

/// An answer that takes time. In async code, on any runtime, `.await` it; elsewhere call
/// [`wait`](Self::wait).
#[must_use = "call `.wait()` or `.await` to get the answer"]
pub struct Waiting<T>(BoxFuture<'static, Result<T>>);

impl<T> Waiting<T> {
    pub(super) fn new(answer: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(Box::pin(answer))
    }

    /// Blocks the thread until the answer is there.
    pub fn wait(self) -> Result<T> {
        // Inside a Tokio task, the budget that it never gets back would stall the wait.
        pollster::block_on(tokio::task::coop::unconstrained(self))
    }
}

impl<T> Future for Waiting<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for Waiting<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiting").finish_non_exhaustive()
    }
}
