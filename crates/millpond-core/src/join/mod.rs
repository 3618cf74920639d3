//! The steps of each join. `topology::join` puts them together.

mod foreign_key;
mod global;
mod lookup;
mod tables;
mod window;

pub(crate) use foreign_key::{Answer, Answerer, Receive, Resolve, Subscribe};
pub(crate) use global::GlobalReader;
pub(crate) use lookup::{LookupJoin, Release, Wait};
pub(crate) use tables::{Combine, JoinedTables, TableSide};
pub(crate) use window::{Joiner, Left, Right, Side, WindowJoin};
