//! Joins, as users write them.

mod foreign_key;
mod stream_table;
mod streams;
mod tables;

pub use foreign_key::ForeignKeyNames;
pub use stream_table::{JoinedTable, TableOrder};
pub use streams::{JoinStores, JoinWindow};
