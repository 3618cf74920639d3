//! Millpond's side of a trial.

use std::time::Duration;

use anyhow::Result;
use millpond::testing::{TestDriver, TestRecord};
use millpond::{Topic, Topology};

use crate::answer::{Field, Record};
use crate::trial::Input;
use crate::{Answer, Trial};

type RawTopic = Topic<Option<Vec<u8>>, Option<Vec<u8>>>;

impl Trial {
    /// Runs it as Java's test driver would: with one partition, and a commit after each record.
    pub fn run_in_millpond(&self) -> Result<Answer> {
        let topology = Topology::new();
        (self.case.build)(&topology, self.spans);
        let plan = topology.plan(TestDriver::APPLICATION_ID)?;
        let written: Vec<_> = plan.outputs.iter().map(|it| RawTopic::named(&*it.topic)).collect();
        let builder = TestDriver::builder(&topology).partitions(1).commit_interval(Duration::ZERO);
        let mut driver = builder.build()?;

        let mut steps = Vec::new();
        for Input { topic, key, value, timestamp } in self.input.iter().cloned() {
            driver.send_record(&Topic::named(topic), TestRecord::new(key, value).at(timestamp))?;
            steps.push(read_all(&mut driver, &written)?);
        }
        Ok(Answer::new(steps))
    }
}

fn read_all(driver: &mut TestDriver, topics: &[RawTopic]) -> Result<Vec<Record>> {
    let prefix = format!("{}-", TestDriver::APPLICATION_ID);
    let mut all = Vec::new();
    for topic in topics {
        let name = topic.name().trim_start_matches(&prefix);
        all.extend(driver.read_records(topic)?.into_iter().map(|record| Record {
            topic: name.to_owned(),
            key: Field(record.key),
            value: Field(record.value),
            timestamp: record.timestamp.expect("a record that was read has a timestamp"),
        }));
    }
    Ok(all)
}
