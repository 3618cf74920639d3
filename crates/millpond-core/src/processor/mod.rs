//! Steps of your own, with stores, timers and any number of results.
//!
//! A processor is a closure that gets a record, its stores and an [`Out`]. See
//! [`Stream::process`](crate::Stream::process), and [`Processor`](crate::Processor) for timers,
//! punctuation, hooks and further outputs.
//!
//! | Declared as | Arrives as |
//! |---|---|
//! | [`Store`](crate::Store) | [`KeyValues`] |
//! | [`WindowStore`] | [`WindowValues`] |
//! | [`SessionStore`] | [`SessionValues`] |
//! | [`Timers`] | [`KeyTimers`] |
//! | [`GlobalTable`](crate::GlobalTable) | [`GlobalValues`] |
//! | `()`, or a tuple of these | The same tuple |
//!
//! Processors that declare a store under the same name share it. Writes are committed with the
//! record's results, and the changelog gets only each key's last write of a commit.
//!
//! Keys are ordered by their encoded bytes, so negative numbers come after positive ones.

mod access;
mod entries;
mod global;
mod key_value;
mod out;
pub(crate) mod running;
mod stores;
mod timers;
mod windowed;

pub use access::{Done, Failure};
pub use entries::Entries;
pub use global::GlobalValues;
pub use key_value::KeyValues;
pub(crate) use out::Outputs;
pub use out::{Info, Out, Output, ValueOut};
pub(crate) use stores::Binder;
pub use stores::Stores;
pub use timers::{KeyTimers, Timers};
pub use windowed::{SessionStore, SessionValues, WindowStore, WindowValues};
