//! Java's side of a trial, which `Oracle.java` runs.

use anyhow::Result;

use crate::{Answer, Java, Transcript, Trial};

/// Java's test driver. One JVM serves any number of trials.
#[derive(Debug)]
pub struct Oracle(Java);

/// Where Java keeps its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// In RocksDB, as applications do by default. It is slow to open.
    OnDisk,
    /// In memory, except where a case needs the disk.
    InMemory,
}

impl Oracle {
    /// Starts the JVM.
    pub fn start() -> Result<Self> {
        Java::start("Oracle", &[]).map(Self)
    }

    /// Runs a trial on both sides.
    pub fn compare(&mut self, trial: &Trial, stores: Stores) -> Result<Transcript> {
        let (java, millpond) = (self.answer(trial, stores)?, trial.run_in_millpond()?);
        Ok(Transcript { trial: trial.clone(), java, millpond })
    }

    fn answer(&mut self, trial: &Trial, stores: Stores) -> Result<Answer> {
        let Self(java) = self;
        java.ask(&format!("open {stores:?} {}", trial.heading()))?;
        let steps = trial.input.iter().map(|input| {
            java.ask(&format!("send {input}"))?.iter().map(|record| record.parse()).collect()
        });
        let answer = Answer::new(steps.collect::<Result<_>>()?);
        java.ask("close")?;
        Ok(answer)
    }
}
