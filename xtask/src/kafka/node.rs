//! One broker process, which outlives the command that started it.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::release::{NO_JAVA, Release};
use super::wait::wait_until;

/// Any 16 bytes in base 64. These spell `millpond-cluster`.
const CLUSTER_ID: &str = "bWlsbHBvbmQtY2x1c3Rlcg";
/// Logged once the broker is unfenced, which can be well after its port opens.
const READY: &str = "Kafka Server started";

pub(super) struct Node {
    dir: PathBuf,
    ports: [u16; 2],
    properties: PathBuf,
    log: PathBuf,
    pid_file: PathBuf,
}

impl Node {
    pub(super) fn new(dir: PathBuf, ports: [u16; 2]) -> Self {
        let [properties, log, pid_file] =
            ["server.properties", "log", "pid"].map(|name| dir.join(name));
        Self { dir, ports, properties, log, pid_file }
    }

    pub(super) fn format(&self, properties: &str, release: &Release) -> Result<()> {
        if let Some(port) = self.taken_port() {
            bail!("port {port} is taken; choose another --port");
        }
        fs::create_dir_all(&self.dir)?;
        fs::write(&self.properties, properties)?;
        let tool = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config"];
        let status = self.java(release, &tool)?.status().context(NO_JAVA)?;
        ensure!(status.success(), "Kafka could not format its storage; see {}", self.log.display());
        Ok(())
    }

    /// Starts the process, unless it runs.
    pub(super) fn launch(&self, release: &Release) -> Result<()> {
        if self.pid()?.is_none() {
            // In its own process group, Ctrl-C at the terminal leaves it alone.
            let child =
                self.java(release, &["kafka.Kafka"])?.process_group(0).spawn().context(NO_JAVA)?;
            fs::write(&self.pid_file, child.id().to_string())?;
        }
        Ok(())
    }

    pub(super) fn wait_until_ready(&self) -> Result<()> {
        let is_ready = || {
            ensure!(self.pid()?.is_some(), "its process has ended");
            Ok(String::from_utf8_lossy(&fs::read(&self.log)?).contains(READY))
        };
        wait_until(is_ready)
            .with_context(|| format!("Kafka did not start; see {}", self.log.display()))
    }

    pub(super) fn kill(&self) -> Result<()> {
        let Some(pid) = self.pid()? else { return Ok(()) };
        Command::new("kill").args(["-KILL", &pid]).status().context("cannot run `kill`")?;
        // `ps` stops showing it before its last thread has let go of the sockets.
        wait_until(|| Ok(self.pid()?.is_none() && self.taken_port().is_none()))
            .with_context(|| format!("process {pid} did not end"))
    }

    fn taken_port(&self) -> Option<u16> {
        self.ports.into_iter().find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err())
    }

    /// The process id, if it runs. The file can outlive it, so this checks what the number names now.
    pub(super) fn pid(&self) -> Result<Option<String>> {
        let pid = match fs::read_to_string(&self.pid_file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            pid => pid?,
        };
        let ps = Command::new("ps").args(["-ww", "-o", "args=", "-p", &pid]).output();
        let arguments = ps.context("cannot run `ps`")?.stdout;
        let is_ours =
            String::from_utf8_lossy(&arguments).contains(&*self.properties.to_string_lossy());
        Ok(is_ours.then_some(pid))
    }

    /// Runs `main` on this node's settings, with a fresh log. The last one is kept beside it.
    fn java(&self, release: &Release, main: &[&str]) -> Result<Command> {
        if self.log.exists() {
            fs::rename(&self.log, self.log.with_extension("previous"))?;
        }
        let log = File::create(&self.log)?;
        let mut java = release.java("info");
        java.args(main).arg(&self.properties).current_dir(&self.dir);
        java.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(java)
    }
}
