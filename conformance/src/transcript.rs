//! A trial and both of its answers, as text.
//!
//! ```text
//! case repartition size 1 step 1 grace 0
//! send left null a0 7
//!   millpond out null 'a0' 7
//! send left b a1 8
//!   both out 'b' 'a1' 8
//! state
//! ```
//!
//! Under each input is what it caused, and under `state` is what the changelogs hold at the end.

use std::fmt;

use anyhow::{Context, Result, bail};

use crate::answer::Record;
use crate::{Answer, Trial};

/// What Java and Millpond each made of a trial.
#[derive(Debug)]
pub struct Transcript {
    /// What both were given.
    pub trial: Trial,
    /// Java's answer.
    pub java: Answer,
    /// Millpond's answer.
    pub millpond: Answer,
}

impl Transcript {
    /// Reads any number of transcripts. Blank lines and those that start with `#` are passed over.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let (mut all, mut is_state) = (Vec::new(), false);
        for (index, line) in text.lines().enumerate() {
            Self::parse_line(line.trim(), &mut all, &mut is_state)
                .with_context(|| format!("in line {}", index + 1))?;
        }
        Ok(all)
    }

    /// Whether the answers are the same, but for a listed difference that the case excuses.
    pub fn agrees(&self) -> bool {
        let mut answers = [self.java.clone(), self.millpond.clone()];
        for excuse in self.trial.case.excuses {
            answers.iter_mut().for_each(|answer| excuse(&self.trial, answer));
        }
        answers[0] == answers[1]
    }

    fn parse_line(line: &str, all: &mut Vec<Self>, is_state: &mut bool) -> Result<()> {
        match (line.split_once(' ').unwrap_or((line, "")), all.last_mut()) {
            (("" | "#", _), _) => {}
            (("case", heading), _) => {
                let (java, millpond) = Default::default();
                all.push(Self { trial: Trial::from_heading(heading)?, java, millpond });
                *is_state = false;
            }
            (("send", input), Some(Self { trial, java, millpond })) => {
                trial.input.push(input.parse()?);
                java.steps.push(Vec::new());
                millpond.steps.push(Vec::new());
            }
            (("state", ""), _) => *is_state = true,
            ((side @ ("both" | "java" | "millpond"), record), Some(last)) => {
                for (name, answer) in [("java", &mut last.java), ("millpond", &mut last.millpond)] {
                    let Answer { steps, state } = answer;
                    let records = if *is_state { Some(state) } else { steps.last_mut() };
                    if side == "both" || side == name {
                        records.context("nothing has been sent yet")?.push(record.parse()?);
                    }
                }
            }
            _ => bail!("`{line}` is out of place"),
        }
        Ok(())
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { trial, java, millpond } = self;
        writeln!(f, "case {}", trial.heading())?;
        for ((input, java), millpond) in trial.input.iter().zip(&java.steps).zip(&millpond.steps) {
            writeln!(f, "send {input}")?;
            write_side_by_side(f, java, millpond)?;
        }
        writeln!(f, "state")?;
        write_side_by_side(f, &java.state, &millpond.state)
    }
}

fn write_side_by_side(
    f: &mut fmt::Formatter<'_>,
    java: &[Record],
    mut millpond: &[Record],
) -> fmt::Result {
    let mut write =
        |side, records: &[Record]| records.iter().try_for_each(|it| writeln!(f, "  {side} {it}"));
    for record in java {
        match millpond.iter().position(|ours| ours == record) {
            Some(at) => {
                write("millpond", &millpond[..at])?;
                write("both", &millpond[at..=at])?;
                millpond = &millpond[at + 1..];
            }
            None => write("java", std::slice::from_ref(record))?,
        }
    }
    write("millpond", millpond)
}
