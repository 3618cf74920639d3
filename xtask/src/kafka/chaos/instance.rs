//! One process of the application: the lab's word count, with a standby for each task.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};

use super::{APPLICATION, INPUT, OUTPUT};
use crate::kafka::wait::wait_until;

pub(super) const WORKERS: usize = 2;

pub(super) struct Instance {
    pub(super) name: &'static str,
    command: Command,
    process: Child,
    pub(super) state_dir: PathBuf,
}

impl Instance {
    pub(super) fn start(
        name: &'static str,
        program: &Path,
        bootstrap: &str,
        dir: &Path,
    ) -> Result<Self> {
        let (log, state_dir) = (dir.join(format!("{name}.log")), dir.join(name));
        let mut command = Command::new(program);
        command
            .args(["wordcount", "--bootstrap", bootstrap, "--app-id", APPLICATION])
            .args(["--input", INPUT, "--output", OUTPUT, "--guarantee", "exactly-once"])
            .args(["--commit-ms", "100", "--standbys", "1", "--instance-id", name])
            .args(["--threads", &WORKERS.to_string(), "--state-dir"])
            .arg(&state_dir)
            .env("MILLPOND_SESSION_TIMEOUT_MS", "6000")
            .env("MILLPOND_REPARTITION_PURGE_INTERVAL_MS", "2000")
            // Longer than any wait here, so that a dead instance's transaction has to be fenced.
            .env("MILLPOND_TRANSACTION_TIMEOUT_MS", "600000")
            .stderr(File::create(log)?);
        let process =
            command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { name, command, process, state_dir })
    }

    pub(super) fn client_id(&self) -> String {
        format!("{APPLICATION}-{}", self.name)
    }

    pub(super) fn transactional_id(&self, worker: usize) -> String {
        format!("{APPLICATION}-{}-{worker}", self.name)
    }

    pub(super) fn signal(&mut self, signal: &str) -> Result<()> {
        self.check_is_running()?;
        let pid = self.process.id().to_string();
        let status = Command::new("kill").args(["-s", signal, &pid]).status();
        ensure!(status.context("cannot run `kill`")?.success(), "cannot signal {}", self.name);
        Ok(())
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        self.signal("KILL")?;
        Ok(self.process.wait().map(drop)?)
    }

    pub(super) fn start_again(&mut self) -> Result<()> {
        self.process = self.command.spawn()?;
        Ok(())
    }

    pub(super) fn stop(&mut self) -> Result<()> {
        self.signal("TERM")?;
        wait_until(|| Ok(self.process.try_wait()?.is_some()))?;
        let status = self.process.wait()?;
        ensure!(status.success(), "{} stopped with {status}", self.name);
        Ok(())
    }

    pub(super) fn check_is_running(&mut self) -> Result<()> {
        ensure!(self.process.try_wait()?.is_none(), "{} has ended by itself", self.name);
        Ok(())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
