//! Counts the words of a text file, through an embedded broker and the real runtime.
//!
//! ```sh
//! cargo run --release --example wordcount -- FILE
//! ```

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use millpond::prelude::*;
use millpond_broker::{Broker, NewRecord};

const SAMPLE: &[u8] = include_bytes!("millpond.txt");

fn main() -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let file = match arguments.next() {
        Some(path) => fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?,
        None => SAMPLE.to_vec(),
    };
    ensure!(arguments.next().is_none(), "give one text file, or none for a sample");

    let mut out = io::stdout().lock();
    for (word, count) in count_words(&file)?.iter().take(10) {
        let printable = word.replace(char::is_control, "\u{fffd}");
        writeln!(out, "{count:>8} {printable}")?;
    }
    Ok(())
}

fn topology() -> Topology {
    let topology = Topology::new();
    topology
        .stream(Topic::<(), String>::new("lines"))
        .flat_map_values(|line| line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
        .group_by(|_, word| word.clone())
        .count("counts")
        .to("word-counts");
    topology
}

/// Every word with its count, commonest first.
fn count_words(file: &[u8]) -> Result<Vec<(String, i64)>> {
    let broker = Broker::start()?;
    broker.create_topic("lines", 4);
    broker.create_topic("word-counts", 4);
    let (text, _, _) = encoding_rs::UTF_8.decode(file);
    broker
        .append_all("lines", text.lines().map(|line| NewRecord::new(None, Some(line.as_bytes()))));

    let state = tempfile::tempdir()?;
    let config = Config::from_env()?.bootstrap_servers(broker.bootstrap()).state_dir(state.path());
    let app = App::new("wordcount", topology(), config).start()?;
    app.drained(Duration::MAX).wait()?;
    app.stop().wait()?;

    // The topic has a record for each commit that changed a word, and the last one is its total.
    let mut totals = BTreeMap::new();
    for record in broker.committed_records("word-counts") {
        let (word, count) = record.key.zip(record.value).context("a count is null")?;
        totals.insert(String::from_utf8(word)?, i64::from_be_bytes(count[..].try_into()?));
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|&(_, count)| -count);
    Ok(totals)
}

#[test]
fn a_file_counts_the_same_however_it_was_saved() {
    let expected = [("mill", 3), ("the", 2), ("épée", 1)].map(|(word, n)| (word.to_owned(), n));
    let text = "\u{feff}The mill\r\n\r\n  the MILL\t\r\nÉpée mill";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(count_words(text.as_bytes()).unwrap(), expected);
    assert_eq!(count_words(&utf16).unwrap(), expected);
    assert_eq!(count_words(b"").unwrap(), []);
}
