//! A JVM that runs one of the programs under `java/`, and answers each line that it is sent.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java");
const PATIENCE: Duration = Duration::from_secs(120);

/// A running Java program. It is killed when this is dropped.
#[derive(Debug)]
pub struct Java {
    process: Child,
    lines: Receiver<String>,
    _files: TempDir,
}

impl Java {
    /// The variable that says where the jars of Kafka Streams are.
    pub const CLASSPATH: &str = "MILLPOND_TEST_JAVA_CLASSPATH";

    /// Compiles and starts a class. Its temporary files go when it does.
    pub fn start(class: &str, arguments: &[&str]) -> Result<Self> {
        const NO_JDK: &str = "cannot run Java; install JDK 17 or later, or set JAVA_HOME";
        let jars = env::var_os(Self::CLASSPATH).with_context(|| {
            format!("set {} to what `cargo xtask kafka streams-classpath` prints", Self::CLASSPATH)
        })?;
        let files = tempfile::tempdir()?;
        let classes = files.path().join("classes");
        fs::create_dir(&classes)?;

        let mut javac = jdk_tool("javac");
        javac.args(["-proc:none", "-sourcepath", SOURCES, "-cp"]).arg(&jars);
        javac.arg("-d").arg(&classes).arg(format!("{SOURCES}/{class}.java"));
        ensure!(javac.status().context(NO_JDK)?.success(), "{class}.java does not compile");

        let mut java = jdk_tool("java");
        java.arg("-cp").arg(env::join_paths([classes, jars.into()])?);
        java.args(["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
        java.arg("--enable-native-access=ALL-UNNAMED");
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error");
        java.arg(format!("-Djava.io.tmpdir={}", files.path().display()));
        java.arg(class).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = java.spawn().context(NO_JDK)?;

        let output = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        let (heard, lines) = mpsc::channel();
        thread::spawn(move || output.map_while(Result::ok).try_for_each(|line| heard.send(line)));
        Ok(Self { process, lines, _files: files })
    }

    /// Sends a line, and gives those of the reply, which ends at an empty one.
    pub fn ask(&mut self, request: &str) -> Result<Vec<String>> {
        let silence = || format!("Java did not answer `{request}`");
        let input = self.process.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{request}\n").as_bytes()).with_context(silence)?;
        let mut reply = Vec::new();
        loop {
            match self.lines.recv_timeout(PATIENCE).with_context(silence)? {
                line if line.is_empty() => return Ok(reply),
                line => reply.push(line),
            }
        }
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn jdk_tool(name: &str) -> Command {
    let home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    Command::new(home.map_or(name.into(), |home| PathBuf::from(home).join("bin").join(name)))
}
