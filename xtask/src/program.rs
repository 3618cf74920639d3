//! The workspace's other programs, which a task that does not run them should not have to compile.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Builds a program, and gives its path.
pub(crate) fn build(name: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--quiet", "--workspace", "--bin", name]);
    ensure!(cargo.status().context("cannot run `cargo`")?.success(), "the build failed");
    Ok(env::current_exe()?.with_file_name(name))
}
