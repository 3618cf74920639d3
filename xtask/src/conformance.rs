//! Builds `millpond-conformance`, and runs it with the jars of Java Kafka Streams.

use std::ffi::OsString;
use std::process;

use anyhow::{Context, Result, ensure};

use crate::{kafka, program};

#[derive(clap::Args)]
pub(crate) struct Command {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        let status = process::Command::new(program::build("conformance")?)
            .env("MILLPOND_TEST_JAVA_CLASSPATH", kafka::streams_classpath()?)
            .args(self.arguments)
            .status()
            .context("cannot run `conformance`")?;
        ensure!(status.success(), "the comparison with Java failed");
        Ok(())
    }
}
