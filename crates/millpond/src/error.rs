use std::fmt;
use std::sync::Arc;

use millpond_core::{TaskError, TopologyError};
use millpond_kafka::Recovery;

/// The result of running an application.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = dyn std::error::Error + Send + Sync;

/// Why an application stopped or could not start. Its message names the cause and the remedy.
///
/// `Debug` gives the same message, so that returning it from `main` reads well.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    cause: Arc<Cause>,
}

/// Where to look for the cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unknown, missing or out of range.
    Config,
    /// The topology has a mistake, or does not fit its topics.
    Topology,
    /// A record could not be read, or its result could not be written.
    Record,
    /// A closure panicked or hung.
    Closure,
    /// Records or offsets that the application needs are gone from Kafka.
    DataLoss,
    /// The state directory, or a store in it.
    State,
    /// Kafka could not be reached, or refused a request.
    Kafka,
    /// Another member of the group cannot work with this one.
    Group,
    /// A wait ran out of time.
    Timeout,
    /// The application has stopped, so what was waited for cannot happen.
    Stopped,
    /// The operating system refused a thread or a signal handler, or Millpond has a bug.
    System,
}

impl Error {
    /// Where to look for the cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Into<Box<Cause>>) -> Self {
        Self { kind, cause: cause.into().into() }
    }

    /// Marks an error after which reopening the task is the cure.
    pub(crate) fn passing(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(kind, Passing(message.into()))
    }

    /// What the Kafka client advises, if the error came from it.
    pub(crate) fn recovery(&self) -> Option<Recovery> {
        self.cause.downcast_ref().map(millpond_kafka::Error::recovery)
    }

    /// Whether the application can carry on, from its last commit, with no one's help.
    pub(crate) fn is_passing(&self) -> bool {
        self.recovery().is_some_and(|recovery| recovery != Recovery::Stop)
            || self.cause.downcast_ref().is_some_and(millpond_state::Error::is_damage)
            || self.cause.is::<Passing>()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Passing(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.cause, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<TopologyError> for Error {
    fn from(error: TopologyError) -> Self {
        Self::new(ErrorKind::Topology, error)
    }
}

#[doc(hidden)]
impl From<millpond_kafka::Error> for Error {
    fn from(error: millpond_kafka::Error) -> Self {
        use millpond_kafka::Error::{
            CorruptBatch, LogTruncated, MalformedMember, Refused, TopicGone,
        };
        const INCONSISTENT_GROUP_PROTOCOL: i16 = 23;
        let kind = match error {
            CorruptBatch { .. } => ErrorKind::Record,
            LogTruncated { .. } | TopicGone { .. } => ErrorKind::DataLoss,
            MalformedMember { .. } => ErrorKind::Group,
            Refused { code, .. } if code.number() == INCONSISTENT_GROUP_PROTOCOL => {
                ErrorKind::Group
            }
            _ => ErrorKind::Kafka,
        };
        Self::new(kind, error)
    }
}

#[doc(hidden)]
impl From<millpond_state::Error> for Error {
    fn from(error: millpond_state::Error) -> Self {
        Self::new(ErrorKind::State, error)
    }
}

#[doc(hidden)]
impl From<Box<TaskError>> for Error {
    fn from(error: Box<TaskError>) -> Self {
        match *error {
            TaskError::State(error) => error.into(),
            TaskError::Outlet(cause) => match cause.downcast() {
                Ok(error) => *error,
                Err(cause) => Self::new(ErrorKind::Kafka, cause),
            },
            error @ TaskError::Panicked { .. } => Self::new(ErrorKind::Closure, error),
            error @ TaskError::UndecodableState { .. } => Self::new(ErrorKind::State, error),
            error @ TaskError::Reloading { .. } => {
                Self::passing(ErrorKind::State, error.to_string())
            }
            error @ TaskError::Misplaced { .. } => Self::new(ErrorKind::Topology, error),
            error => Self::new(ErrorKind::Record, error),
        }
    }
}
