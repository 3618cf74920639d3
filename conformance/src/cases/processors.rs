//! Processors, with each kind of store.

use std::time::Duration;

use millpond::prelude::*;

use super::{Case, LEFT, Text, show};
use crate::excuses;
use crate::trial::Spans;

pub(super) const CASES: &[Case] = &[
    Case::unary("key-value-store", |topology, _| {
        let rows = Store::<String, String>::new("rows");
        let results = keyed(topology).process_values("rows", rows, |key, value, rows, out| {
            match value {
                Some(value) => rows.put(key, &value)?,
                None => rows.delete(key)?,
            }
            out.forward(list(rows.range("a".to_owned()..=key.clone())?.rev())?)
        });
        results.to("out");
    }),
    Case::unary("window-store", |topology, spans| {
        remember(topology, spans, Store::new("rows").windows(retention(spans)));
    })
    .excusing(&[excuses::expired_writes]),
    Case::unary("window-store-with-duplicates", |topology, spans| {
        remember(topology, spans, Store::new("rows").windows_with_duplicates(retention(spans)));
    })
    .excusing(&[excuses::expired_writes, excuses::gaps_in_serial_numbers]),
    Case::unary("session-store", |topology, spans| {
        let rows = Store::<String, String>::new("rows").sessions(retention(spans));
        let [_, step, _] = spans.in_millis();
        let results = keyed(topology).process_values("rows", rows, move |key, value, rows, out| {
            let time = out.timestamp();
            rows.put(key, time, time + step, &show(&value).to_owned())?;
            out.forward(list(rows.fetch(key, time - step..=time)?)?)
        });
        results.to("out");
    })
    .excusing(&[excuses::expired_writes]),
    Case::unary("punctuation", |topology, spans| punctuate(topology.stream(LEFT), spans)),
    Case::unary("punctuation-after-filter", |topology, spans| {
        punctuate(topology.stream(LEFT).filter(|key, _| key.is_some()), spans);
    })
    .differing(),
];

fn punctuate(records: Stream<Text, Text>, spans: Spans) {
    let ticking = records.processor("ticks", ()).every(Clock::Event, spans.size, |now, (), out| {
        out.forward(Some("tick".to_owned()), Some(now.to_string()))
    });
    ticking.process(|key, value, (), out| out.forward(key, value)).to("out");
}

/// Java's stores refuse null keys.
fn keyed(topology: &Topology) -> Stream<String, Option<String>> {
    topology.stream(LEFT).flat_map(|key, value| key.zip(Some(value))).assume_partitioned()
}

fn retention(spans: Spans) -> Duration {
    spans.size + spans.grace
}

fn remember(topology: &Topology, spans: Spans, rows: WindowStore<String, String>) {
    let [size, ..] = spans.in_millis();
    let results = keyed(topology).process_values("rows", rows, move |key, value, rows, out| {
        let time = out.timestamp();
        rows.put(key, time, &show(&value).to_owned())?;
        out.forward(list(rows.fetch(key, time - size..=time + size)?)?)
    });
    results.to("out");
}

fn list<K>(rows: impl Iterator<Item = Result<(K, String), Failure>>) -> Result<String, Failure> {
    rows.map(|row| Ok(format!("+{}", row?.1))).collect()
}
