use millpond_core::testing::TestDriver;
use millpond_core::{Repartition, Topic, Topology};

use crate::{IN, OUT, assert_says};

const OTHER: Topic<String, String> = Topic::new("other");

#[track_caller]
fn refused(build: impl Fn(&Topology), parts: &[&str]) {
    let topology = Topology::new();
    build(&topology);
    assert_says(TestDriver::builder(&topology).topic("other", 5).build().unwrap_err(), parts);
}

#[test]
fn mistakes_name_their_source_line() {
    let here = |line: u32| format!("mistakes.rs:{line}:");
    refused(|t| t.stream(IN).to("no spaces"), &[&here(line!()), "cannot name a topic"]);
    refused(|t| drop(t.stream(IN).group_by_key().count("..")), &[&here(line!()), "a store"]);
    refused(|t| t.stream_all::<String, String>([]).to(OUT), &[&here(line!()), "at least one"]);
    refused(|t| t.stream(IN).merge(Topology::new().stream(IN)).to(OUT), &["different topologies"]);
    refused(
        |t| t.stream(IN).repartition(Repartition::new("r").partitions(0)).to(OUT),
        &["one partition"],
    );
    refused(|t| drop(t.stream(IN).group_by_key().count("x".repeat(240))), &["1 to 249"]);
    refused(|_| {}, &["empty"]);
}

#[test]
fn an_internal_topic_has_one_owner() {
    let twice = |t: &Topology| {
        t.stream(IN).group_by_key().count("same");
        t.stream(OTHER).group_by_key().count("Same");
    };
    refused(twice, &["`Same` is taken"]);
    let written = |t: &Topology| t.stream(IN).repartition("r").to("test-r-repartition");
    refused(written, &["is taken"]);
}

#[test]
fn a_store_refuses_inputs_that_place_keys_differently() {
    let merged = |t: &Topology| drop(t.stream_all([IN, OTHER]).group_by_key().count("counts"));
    refused(merged, &["`in`, with 3 partitions", "`other`, with 5", "repartition"]);
}

#[test]
fn a_repartition_takes_the_width_of_the_topic_that_it_shares_a_store_with() {
    let topology = Topology::new();
    let moved = topology.stream(OTHER).repartition("moved");
    topology.stream(IN).merge(moved).group_by_key().count("counts");

    let mut driver = TestDriver::builder(&topology).topic("other", 5).build().unwrap();
    for key in 0..20 {
        driver.send(&IN, key.to_string(), String::new()).unwrap();
        driver.send(&OTHER, key.to_string(), String::new()).unwrap();
    }
    let rows: Vec<(String, i64)> = driver.store("counts").unwrap();
    assert!(rows.len() == 20 && rows.iter().all(|&(_, count)| count == 2), "{rows:?}");
}
