//! Runs a topology in a test: on one thread, with no broker and no disk.

mod driver;
mod instance;
mod record;
mod topics;

pub use driver::{TestDriver, TestDriverBuilder};
pub use record::TestRecord;

use crate::{TaskError, TopologyError};

/// Why a [`TestDriver`] could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TestError {
    /// The topology has a mistake.
    #[error(transparent)]
    Topology(#[from] TopologyError),
    /// A real application would have stopped here.
    #[error(transparent)]
    Task(#[from] Box<TaskError>),
    /// The test asked for something that the topology does not have, or in the wrong type.
    #[error("{0}")]
    Misuse(String),
}

impl From<millpond_state::Error> for TestError {
    fn from(error: millpond_state::Error) -> Self {
        Self::Task(crate::error::state_error(error))
    }
}
