//! The broker as a client sees it: raw requests, mostly on in-memory streams and a paused clock.

mod client;
mod groups;
mod hooks;
mod logs;
mod transactions;
mod wire;
