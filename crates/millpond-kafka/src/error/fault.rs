//! The failure of a single attempt, which may be worth another.

use std::collections::BTreeMap;
use std::fmt::Display;

use kafka_protocol::ResponseError;

use super::code::{ErrorCode, Meaning};
use crate::{Error, TopicPartition};

pub(crate) type Attempt<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Transient(Transient),
    Final(Error),
}

#[derive(Clone, Debug)]
pub(crate) struct Transient {
    pub(crate) cause: String,
    pub(crate) pace: Pace,
    /// Whether the request may have gone to the wrong broker.
    pub(crate) misrouted: bool,
}

/// How eagerly to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Quick,
    Patient,
}

impl Fault {
    /// A fault after which the leader or coordinator must be looked up again.
    pub(crate) fn relocate(cause: impl Display) -> Self {
        Self::transient(cause, Pace::Patient, true)
    }

    pub(crate) fn omitted(resource: impl Display) -> Self {
        Self::relocate(format_args!("the broker's answer left out {resource}"))
    }

    fn transient(cause: impl Display, pace: Pace, misrouted: bool) -> Self {
        Self::Transient(Transient { cause: cause.to_string(), pace, misrouted })
    }

    pub(crate) fn is_misrouted(&self) -> bool {
        matches!(self, Self::Transient(Transient { misrouted: true, .. }))
    }

    fn severity(&self) -> (bool, bool) {
        (matches!(self, Self::Final(_)), self.is_misrouted())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Turns a broker's error code for `resource` into the fault that it stands for.
pub(crate) fn check(code: i16, resource: impl Display) -> Attempt<()> {
    check_with(code, None, resource)
}

/// [`check`], for responses that explain their code.
pub(crate) fn check_with(code: i16, message: Option<&str>, resource: impl Display) -> Attempt<()> {
    let Some(code) = ResponseError::try_from_code(code).map(ErrorCode) else { return Ok(()) };
    let message = message.filter(|message| !message.is_empty()).map(str::to_owned);
    let (pace, misrouted) = match code.meaning() {
        Meaning::RetrySoon => (Pace::Quick, false),
        Meaning::Retry => (Pace::Patient, false),
        Meaning::Relocate => (Pace::Patient, true),
        Meaning::Reopen | Meaning::Rejoin | Meaning::NewMember | Meaning::Stop(_) => {
            return Err(Error::Refused { resource: resource.to_string(), code, message }.into());
        }
    };
    let cause = format!("Kafka answered {code}{} for {resource}", super::quoted(&message));
    Err(Fault::transient(cause, pace, misrouted))
}

/// The first of the gravest faults among `attempts`, all of which are consumed.
pub(crate) fn worst_of(attempts: impl IntoIterator<Item = Attempt<()>>) -> Attempt<()> {
    let faults = attempts.into_iter().filter_map(Result::err);
    let graver = |a: Fault, b: Fault| if b.severity() > a.severity() { b } else { a };
    faults.reduce(graver).map_or(Ok(()), Err)
}

/// A response's entry for `partition`. Silence about it must never pass for success.
pub(crate) fn answer_for<'a, Entry>(
    answers: &'a BTreeMap<TopicPartition, Entry>,
    partition: &TopicPartition,
) -> Attempt<&'a Entry> {
    answers.get(partition).ok_or_else(|| Fault::omitted(partition))
}
