//! What an epoch asks for in the middle of a record. These are the only waits that block a worker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use millpond_core::epoch::{Outlet, PartitionBatches, TopicShape};
use tokio::sync::oneshot;

use crate::runtime::commit::Committer;
use crate::runtime::watchdog::Excuse;
use crate::runtime::{Shared, topics};
use crate::{Error, ErrorKind, Result};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Keeps a run of skipped records from asking for the same missing topic once each.
const MISSING_FOR: Duration = Duration::from_millis(200);

pub(super) struct WorkerOutlet {
    shared: Arc<Shared>,
    committer: Committer,
    excuse: Excuse,
    last_missing: Option<(String, Instant)>,
}

impl WorkerOutlet {
    pub(super) fn new(shared: Arc<Shared>, committer: Committer, excuse: Excuse) -> Self {
        Self { shared, committer, excuse, last_missing: None }
    }

    /// Gives `None` on a host that cannot block.
    fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Option<Result<T>> {
        let (done, mut outcome) = oneshot::channel();
        let work = Box::pin(async move { drop(done.send(work.await)) });
        self.excuse.during(|| self.shared.host.block_on(work));
        outcome.try_recv().ok()
    }
}

impl Outlet for WorkerOutlet {
    fn shape(&mut self, topic: &str) -> Result<Option<TopicShape>, AnyError> {
        if let Some(planned) = self.shared.catalog.get().described.get(topic) {
            return Ok(Some(planned.shape));
        }
        let now = self.shared.platform().now();
        if self
            .last_missing
            .as_ref()
            .is_some_and(|(name, at)| name == topic && now - *at < MISSING_FOR)
        {
            return Ok(None);
        }
        let (client, name) = (self.shared.client.clone(), topic.to_owned());
        let shape = self.wait(async move { topics::shape_of(&client, &name).await });
        let shape = shape.ok_or_else(|| {
            Error::new(ErrorKind::System, "this host cannot look up a chosen topic")
        })??;
        self.last_missing = shape.is_none().then(|| (topic.to_owned(), now));
        Ok(shape)
    }

    fn send_early(&mut self, batches: Vec<PartitionBatches>) -> Result<(), AnyError> {
        let mut sending = self.committer.send_early(batches);
        // Waiting only bounds memory: the commit would report a failure too.
        self.wait(async move { sending.outcome().await }).transpose()?;
        Ok(())
    }
}
