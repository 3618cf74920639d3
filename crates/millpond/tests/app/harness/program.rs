//! Real child processes: the test binary, running only the test that spawned it.

use std::ffi::OsStr;
use std::process::{self, Command, ExitStatus, Stdio};
use std::{env, fs, thread};

use millpond::{App, Config, Topology};
use tempfile::NamedTempFile;

use super::timed::{ZERO, ZERO_VARIABLE};
use super::{FOR_EVER, Kafka, Names, wait_until};

const IS_CHILD: &str = "MILLPOND_TEST_CHILD";

pub(crate) struct Program {
    test: String,
}

/// It is killed when dropped.
pub(crate) struct Child {
    process: process::Child,
    stderr: NamedTempFile,
}

impl Program {
    /// Must come first in a test. In a child it runs `main` and exits, as a program would.
    pub(crate) fn new(main: fn() -> millpond::Result<()>) -> Self {
        if env::var_os(IS_CHILD).is_some() {
            let outcome = main().inspect_err(|error| eprintln!("Error: {error:?}"));
            process::exit(i32::from(outcome.is_err()));
        }
        Self { test: thread::current().name().expect("threads are named after tests").to_owned() }
    }

    /// The child has no settings but `variables`.
    pub(crate) fn spawn(&self, variables: &[(&str, impl AsRef<OsStr>)]) -> Child {
        let stderr = NamedTempFile::new().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([&self.test, "--exact", "--nocapture"]);
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"MILLPOND_") {
                command.env_remove(name);
            }
        }
        command.env(IS_CHILD, "1").envs(variables.iter().map(|(name, value)| (name, value)));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.reopen().unwrap());
        Child { process: command.spawn().unwrap(), stderr }
    }
}

impl Kafka {
    /// The settings of a process that has the same disk each time, and waits for no timeout.
    pub(crate) fn variables(&self, build: fn(&Names) -> Topology) -> Vec<(&'static str, String)> {
        self.adopt_topics_of(&build(self));
        vec![
            ("MILLPOND_APPLICATION_ID", self.id.clone()),
            ("MILLPOND_BOOTSTRAP_SERVERS", self.bootstrap()),
            ("MILLPOND_STATE_DIR", self.new_disk().display().to_string()),
            ("MILLPOND_COMMIT_INTERVAL_MS", "10".to_owned()),
            (ZERO_VARIABLE, ZERO.to_string()),
            ("MILLPOND_SESSION_TIMEOUT_MS", FOR_EVER.as_millis().to_string()),
            ("MILLPOND_TRANSACTION_TIMEOUT_MS", FOR_EVER.as_millis().to_string()),
        ]
    }
}

/// The application of a child that was given [`Kafka::variables`].
pub(crate) fn child_app(build: fn(&Names) -> Topology) -> millpond::Result<App> {
    let names = Names { id: env::var("MILLPOND_APPLICATION_ID").unwrap() };
    Ok(App::new("overridden", build(&names), Config::from_env()?))
}

impl Child {
    /// Like `kill -9`.
    #[track_caller]
    pub(crate) fn kill(mut self) {
        assert_eq!(self.process.try_wait().unwrap(), None, "it had already ended");
    }

    /// Sends it a signal, such as `TERM`.
    #[cfg(unix)]
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    pub(crate) fn exit_status(&mut self) -> ExitStatus {
        wait_until("the child exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    /// The most memory that it has had resident.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if thread::panicking() {
            eprintln!("--- child\n{}", self.stderr());
        }
    }
}
