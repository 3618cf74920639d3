//! Talks to `Witness.java`, which feeds the application and judges what it commits.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Context, Result};

use crate::kafka::release::{NO_JAVA, Release};
use crate::kafka::wait::{PATIENCE, wait_until};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/kafka/chaos/Witness.java");
const NO_ANSWER_YET: &str = "?";

pub(super) struct Witness {
    java: Child,
    answers: Receiver<String>,
}

impl Witness {
    pub(super) fn start(release: &Release, bootstrap: &str, dir: &Path) -> Result<Self> {
        let mut java = release.short_lived_java();
        java.args([PROGRAM, bootstrap]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let log = File::create(dir.join("witness.log"))?;
        let mut java = java.stderr(log).spawn().context(NO_JAVA)?;
        let lines = BufReader::new(java.stdout.take().expect("it is piped")).lines();
        let (heard, answers) = mpsc::channel();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| heard.send(line)));
        Ok(Self { java, answers })
    }

    pub(super) fn ask(&self, question: &str) -> Result<String> {
        self.ask_until(question, |_| true)
    }

    pub(super) fn wait_for(&self, question: &str, wanted: &str) -> Result<()> {
        self.ask_until(question, |answer| answer == wanted).map(drop)
    }

    pub(super) fn ask_until(
        &self,
        question: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<String> {
        let mut answer = String::new();
        let outcome = wait_until(|| {
            answer = self.ask_once(question)?;
            Ok(answer != NO_ANSWER_YET && is_wanted(&answer))
        });
        outcome.with_context(|| format!("the last answer to `{question}` was `{answer}`"))?;
        Ok(answer)
    }

    pub(super) fn ask_once(&self, question: &str) -> Result<String> {
        const GONE: &str = "the witness has failed; see witness.log";
        writeln!(self.java.stdin.as_ref().expect("it is piped"), "{question}").context(GONE)?;
        self.answers.recv_timeout(PATIENCE).context(GONE)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.java.kill().and_then(|()| self.java.wait());
    }
}
