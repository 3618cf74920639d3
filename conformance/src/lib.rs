//! Runs the same input through Java Kafka Streams and through Millpond.
//!
//! A [`Case`] is a topology that is written twice, here and under `java/`. A [`Trial`] gives it
//! input, and a [`Transcript`] sets the two answers side by side.

mod answer;
mod cases;
mod driver;
mod excuses;
mod java;
mod oracle;
mod restrictions;
mod transcript;
mod trial;

pub use answer::Answer;
pub use cases::Case;
pub use java::Java;
pub use oracle::{Oracle, Stores};
pub use transcript::Transcript;
pub use trial::Trial;
