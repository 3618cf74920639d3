//! What a processor knows of its record, and where its results go.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Deref;
use std::{fmt, mem};

use millpond_codec::Headers;

use super::Done;
use super::access::Access;
use crate::RecordId;
use crate::operator::Next;
use crate::topology::graph::NodeId;

/// The steps that follow a processor.
pub(crate) struct Outputs<K, V> {
    pub(crate) main: Next<K, V>,
    /// Each is a [`Next`].
    pub(crate) further: Vec<(NodeId, Box<dyn Any + Send + Sync>)>,
}

/// A further output of a processor, from [`Processor::output`](crate::Processor::output).
pub struct Output<K, V>(pub(crate) NodeId, pub(crate) PhantomData<fn(K, V)>);

/// What a processor can find out about the record in hand, and its further outputs.
#[derive(Clone, Copy)]
pub struct Info<'a> {
    access: &'a Access<'a>,
    further: &'a [(NodeId, Box<dyn Any + Send + Sync>)],
}

/// Takes a processor's results. Each passes through the steps that follow before the call returns.
pub struct Out<'a, K, V> {
    info: Info<'a>,
    next: &'a Next<K, V>,
}

/// Takes the results of a processor that keeps its record's key.
pub struct ValueOut<'k, 'a, K, V> {
    pub(crate) out: Out<'a, K, V>,
    pub(crate) key: &'k K,
}

impl Info<'_> {
    /// The record's event time. In a timer or a punctuation, the time that it is called for.
    pub fn timestamp(&self) -> i64 {
        self.access.cx.borrow().origin.timestamp
    }

    /// The input record that this one came from. A timer, a punctuation and a final result have none.
    pub fn record(&self) -> Option<RecordId> {
        let cx = self.access.cx.borrow();
        cx.origin.is_record().then(|| cx.record_id())
    }

    /// The partition that the task works on.
    pub fn partition(&self) -> i32 {
        self.access.cx.borrow().partition
    }

    /// The largest event time that the task has read, in this run or an earlier one.
    pub fn stream_time(&self) -> Option<i64> {
        self.access.cx.borrow().time.stream_time()
    }

    /// The machine's clock, or the test driver's, in milliseconds since the Unix epoch.
    pub fn wall_clock(&self) -> i64 {
        self.access.cx.borrow().wall_ms
    }

    /// A copy of the record's headers.
    pub fn headers(&self) -> Headers {
        self.access.cx.borrow().headers.clone()
    }

    /// Gives these headers to the results that follow in this call.
    pub fn set_headers(&self, headers: Headers) {
        self.access.replace_headers(headers);
    }

    /// Sends a result to a further output.
    ///
    /// # Panics
    /// If that belongs to another processor.
    pub fn send<K: 'static, V: 'static>(&self, output: Output<K, V>, key: K, value: V) -> Done {
        let next = self.further.iter().find(|(port, _)| *port == output.0);
        let next = next.and_then(|(_, next)| next.downcast_ref::<Next<K, V>>());
        let next = next.expect("an output must come from the processor that sends to it");
        self.access.insist(|cx| next.push(cx, key, value))
    }
}

impl<'a, K, V> Out<'a, K, V> {
    pub(super) fn new(access: &'a Access<'a>, outputs: &'a Outputs<K, V>) -> Self {
        Self { info: Info { access, further: &outputs.further }, next: &outputs.main }
    }

    /// Passes on a result, with the record's timestamp and headers.
    pub fn forward(&self, key: K, value: V) -> Done {
        self.access.insist(|cx| self.next.push(cx, key, value))
    }

    /// Passes on a result with another timestamp, which must be a valid event time.
    pub fn forward_at(&self, key: K, value: V, timestamp: i64) -> Done {
        self.access.attempt(|cx| cx.check_time(timestamp))?;
        self.access.insist(|cx| {
            let own = mem::replace(&mut cx.origin.timestamp, timestamp);
            self.next.push(cx, key, value).map(|()| cx.origin.timestamp = own)
        })
    }
}

impl<K: Clone, V> ValueOut<'_, '_, K, V> {
    /// Passes on a result, with the record's key, timestamp and headers.
    pub fn forward(&self, value: V) -> Done {
        self.out.forward(self.key.clone(), value)
    }

    /// Passes on a result with another timestamp, which must be a valid event time.
    pub fn forward_at(&self, value: V, timestamp: i64) -> Done {
        self.out.forward_at(self.key.clone(), value, timestamp)
    }
}

impl<'a, K, V> Deref for Out<'a, K, V> {
    type Target = Info<'a>;

    fn deref(&self) -> &Info<'a> {
        &self.info
    }
}

impl<'a, K, V> Deref for ValueOut<'_, 'a, K, V> {
    type Target = Info<'a>;

    fn deref(&self) -> &Info<'a> {
        &self.out
    }
}

impl<K, V> Clone for Output<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Output<K, V> {}

impl<K, V> fmt::Debug for Output<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.0).finish()
    }
}
