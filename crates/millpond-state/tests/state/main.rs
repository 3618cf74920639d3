//! Tests of the stores through their public API.

mod budget;
mod compaction;
mod damage;
mod directory;
mod epochs;
mod expiry;
mod failure;
mod keys;
mod kill;
mod model;
mod scans;
mod support;
