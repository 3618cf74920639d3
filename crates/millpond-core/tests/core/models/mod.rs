//! Each operator against a plain model, under disorder, commits, crashes and wiped disks.

mod dedup;
mod expiry;
mod key_value_store;
mod suppress;
mod tables;
mod timers;
mod trial;
mod window_stores;
mod windows;
