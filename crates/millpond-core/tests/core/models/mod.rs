//! Each operator against a plain model, under disorder, commits, crashes and wiped disks.

mod dedup;
mod expiry;
mod foreign_keys;
mod globals;
mod key_value_store;
mod regrouping;
mod source;
mod source_tables;
mod stream_joins;
mod stream_table_joins;
mod suppress;
mod table_joins;
mod tables;
mod timers;
mod trial;
mod window_stores;
mod windows;
