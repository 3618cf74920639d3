//! Builds and runs `millpond-sim`, which other tasks should not have to compile.

use std::ffi::OsString;
use std::{env, process};

use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub(crate) struct Command {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        let status = process::Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
            .args(["run", "--quiet", "--profile", "sim", "--package", "millpond-sim", "--"])
            .args(self.arguments)
            .status()
            .context("cannot run cargo")?;
        ensure!(status.success(), "the simulation failed");
        Ok(())
    }
}
