//! The input of one run.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result, bail};
use fastrand::Rng;
use millpond::millis;

use crate::Case;

const RECORDS: usize = 60;

/// No record is older than this, beside any that came before it.
pub(crate) const MAX_DISORDER_MS: i64 = 30;

/// One is a prefix of another, to catch a scan that runs on.
const KEYS: [&str; 3] = ["a", "ab", "b"];

/// A value is one of these and a number. Cases take it for a foreign key, a group or a verdict.
const INITIALS: [char; 4] = ['a', 'b', 'c', 'z'];

/// A case, with its settings and its input.
#[derive(Clone, Debug)]
pub struct Trial {
    pub(crate) case: &'static Case,
    pub(crate) spans: Spans,
    pub(crate) input: Vec<Input>,
}

/// The lengths of time that a case may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spans {
    pub(crate) size: Duration,
    /// At most `size`.
    pub(crate) step: Duration,
    pub(crate) grace: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) topic: String,
    pub(crate) key: Option<String>,
    pub(crate) value: Option<String>,
    pub(crate) timestamp: i64,
}

impl Trial {
    /// Few keys and short spans, so that records often tie, and often fall on a window's edge.
    pub fn generate(case: &'static Case, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = random.u64(1..=12);
        let (step, grace) = (random.u64(1..=size), random.u64(0..=3) * random.u64(0..=4));
        let spans = Spans { size: millis(size), step: millis(step), grace: millis(grace) };
        let (pace, disorder) = (random.i64(1..=6), random.i64(1..=MAX_DISORDER_MS));
        // Windows near time zero follow rules of their own.
        let mut now = if random.bool() { 0 } else { random.i64(100..200) };
        let mut value = String::new();
        let records = (0..RECORDS).map(|number| {
            now += if random.u8(..20) == 0 { random.i64(0..=40) } else { random.i64(0..=pace) };
            let delay = if random.u8(..3) == 0 { random.i64(0..=disorder) } else { 0 };
            if number == 0 || random.u8(..8) > 0 {
                value = format!("{}{number}", pick(&mut random, &INITIALS));
            }
            Input {
                topic: pick(&mut random, case.topics).to_owned(),
                key: (random.u8(..12) > 0).then(|| pick(&mut random, &KEYS).to_owned()),
                value: (random.u8(..6) > 0).then(|| value.clone()),
                timestamp: (now - delay).max(0),
            }
        });
        Self { case, spans, input: records.collect() }.restricted()
    }

    /// The name of its case.
    pub fn name(&self) -> &'static str {
        self.case.name
    }

    /// The same, with only its first records.
    #[must_use]
    pub fn cut_to(mut self, records: usize) -> Self {
        self.input.truncate(records);
        self.restricted()
    }

    /// Leaves out every record that `fails` does not need.
    pub fn shrink(mut self, mut fails: impl FnMut(&Self) -> Result<bool>) -> Result<Self> {
        let mut index = self.input.len();
        while let Some(previous) = index.min(self.input.len()).checked_sub(1) {
            index = previous;
            let mut smaller = self.clone();
            smaller.input.remove(index);
            let smaller = smaller.restricted();
            if smaller.input.len() < self.input.len() && fails(&smaller)? {
                self = smaller;
            }
        }
        Ok(self)
    }

    /// The line that starts it in a transcript.
    pub(crate) fn heading(&self) -> String {
        let [size, step, grace] = self.spans.in_millis();
        format!("{} size {size} step {step} grace {grace}", self.case.name)
    }

    pub(crate) fn from_heading(heading: &str) -> Result<Self> {
        let [name, "size", size, "step", step, "grace", grace] = words(heading)[..] else {
            bail!("`{heading}` is not a case and its spans");
        };
        let [size, step, grace] = [size, step, grace].map(|span| span.parse().map(millis));
        let spans = Spans { size: size?, step: step?, grace: grace? };
        Ok(Self { case: Case::named(name)?, spans, input: Vec::new() })
    }

    fn restricted(mut self) -> Self {
        (self.case.restrict)(&mut self);
        self
    }
}

impl Spans {
    pub(crate) fn in_millis(self) -> [i64; 3] {
        [self.size, self.step, self.grace].map(|span| span.as_millis() as i64)
    }
}

impl Input {
    /// Whether it has both a key and a value.
    pub(crate) fn is_whole(&self) -> bool {
        self.key.is_some() && self.value.is_some()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [key, value] = [&self.key, &self.value].map(|it| it.as_deref().unwrap_or("null"));
        write!(f, "{} {key} {value} {}", self.topic, self.timestamp)
    }
}

impl FromStr for Input {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let [topic, key, value, timestamp] = words(line)[..] else {
            bail!("`{line}` is not a topic, a key, a value and a timestamp");
        };
        let [key, value] = [key, value].map(|it| (it != "null").then(|| it.to_owned()));
        Ok(Self { topic: topic.to_owned(), key, value, timestamp: timestamp.parse()? })
    }
}

pub(crate) fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
