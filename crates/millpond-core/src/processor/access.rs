//! How a processor's stores and its output share the task, and how they fail.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::fmt;

use millpond_codec::Headers;

use crate::TaskError;
use crate::error::Outcome;
use crate::task::Context;

/// What a processor's closure returns.
pub type Done = Result<(), Failure>;

/// Why a processor could not finish with a record. Pass it on with `?`.
///
/// A fault of the record, such as a value too large to store, follows the error policy, unless the
/// closure deals with it. Any other stops the task whatever the closure does.
#[derive(Debug)]
pub struct Failure(Cause);

#[derive(Debug)]
enum Cause {
    Record(Box<TaskError>),
    Invalid(Box<dyn Error + Send + Sync>),
    /// The [`Access`] has it.
    Fatal,
}

impl Failure {
    /// Refuses the record, so that the error policy applies to it.
    ///
    /// ```
    /// # use millpond_core::{*, processor::*};
    /// # let texts = Topology::new().stream(Topic::<String, String>::new("texts"));
    /// texts
    ///     .process_values("parse", (), |_, text, (), out| {
    ///         out.forward(text.parse::<i64>().map_err(Failure::invalid)?)
    ///     })
    ///     .to("numbers");
    /// ```
    pub fn invalid(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(Cause::Invalid(cause.into()))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Record(error) => error.fmt(f),
            Cause::Invalid(cause) => cause.fmt(f),
            Cause::Fatal => f.write_str("the task has failed, and will say why"),
        }
    }
}

impl Error for Failure {}

/// The task, for the length of one call of a processor.
pub struct Access<'a> {
    pub(super) cx: RefCell<Context<'a>>,
    aftermath: &'a Aftermath,
}

/// What is left to do after a call.
#[derive(Default)]
struct Aftermath {
    fatal: RefCell<Option<Box<TaskError>>>,
    /// The record's own headers, once the processor has changed them.
    headers: Cell<Option<Headers>>,
}

impl<'a> Access<'a> {
    /// Runs a closure of the user's, and applies the error policy to what it returns.
    ///
    /// `with` is passed through, so that it is borrowed for as long as the access is.
    pub(super) fn lend<T>(
        cx: &mut Context<'_>,
        with: &T,
        call: impl for<'c> FnOnce(&'c T, &'c Access<'c>) -> Done,
    ) -> Outcome {
        let aftermath = Aftermath::default();
        let done = call(with, &Access { cx: RefCell::new(cx.reborrow()), aftermath: &aftermath });
        if let Some(headers) = aftermath.headers.into_inner() {
            *cx.headers = headers;
        }
        match (aftermath.fatal.into_inner(), done.map_err(|failure| failure.0)) {
            (Some(error), _) => Err(error),
            (None, Ok(())) => Ok(()),
            (None, Err(Cause::Record(error))) => cx.epoch.tolerate(error),
            (None, Err(Cause::Invalid(cause))) => cx.epoch.reject(refusal(cx, cause)),
            (None, Err(kept @ Cause::Fatal)) => Err(refusal(cx, Failure(kept).into()).into()),
        }
    }

    /// Does something that leaves nothing half done if the record is at fault.
    #[inline]
    pub(super) fn attempt<T>(
        &self,
        work: impl FnOnce(&mut Context<'a>) -> Outcome<T>,
    ) -> Result<T, Failure> {
        match self.insist(|cx| match work(cx) {
            Err(error) if !error.is_about_record() => Err(error),
            outcome => Ok(outcome),
        })? {
            Ok(result) => Ok(result),
            Err(error) => Err(Failure(Cause::Record(error))),
        }
    }

    /// Does something whose failure the closure must not be able to overlook.
    #[inline]
    pub(super) fn insist<T>(
        &self,
        work: impl FnOnce(&mut Context<'a>) -> Outcome<T>,
    ) -> Result<T, Failure> {
        let mut fatal = self.aftermath.fatal.borrow_mut();
        if fatal.is_none() {
            match work(&mut self.cx.borrow_mut()) {
                Ok(result) => return Ok(result),
                Err(error) => *fatal = Some(error),
            }
        }
        Err(Failure(Cause::Fatal))
    }

    pub(super) fn replace_headers(&self, headers: Headers) {
        let replaced = std::mem::replace(self.cx.borrow_mut().headers, headers);
        self.aftermath.headers.set(self.aftermath.headers.take().or(Some(replaced)));
    }
}

fn refusal(cx: &Context<'_>, cause: Box<dyn Error + Send + Sync>) -> TaskError {
    let step = cx.epoch.plan.describe_step(cx.running_step()).to_owned();
    TaskError::Refused { record: cx.record_id(), step, cause }
}
