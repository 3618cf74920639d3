//! Rows that expire, on a task's owner and on its standby, as their sizes show it.

use millpond::{Clock, Config, Store, StoreSize, Topology, seconds};

use crate::harness::*;

fn size(instance: &Instance, store: &str) -> StoreSize {
    instance.store_sizes().get(store).copied().unwrap_or_default()
}

/// The owner of the only task, and its standby.
fn start_pair(kafka: &Kafka, build: impl Fn(&Names) -> Topology) -> [Instance; 2] {
    let config = || -> Config { kafka.config().standbys(1) };
    let owner = kafka.start(&build, &config());
    owner.wait_for_tasks(1, 0);
    let standby = kafka.start(&build, &config());
    standby.wait_for_tasks(0, 1);
    [owner, standby]
}

#[test]
fn a_deletion_reaches_the_output_the_changelog_and_the_standby() {
    let kafka = Kafka::any(1);
    let [owner, standby] = start_pair(&kafka, |names| {
        let store = COUNTS.time_to_live(Clock::Event, seconds(10));
        reading_timed(names, |it| it.group_by_key().count(store).to(names.name("out")))
    });
    kafka.send_timed(&[("a", 0), ("b", 0), ("c", 5_000)]);
    wait_until("the standby has the rows", || size(&standby, "counts").entries == 3);
    kafka.send_timed(&[("c", 10_000)]);
    wait_until("the standby has deleted two", || size(&standby, "counts").entries == 1);
    wait_until("the owner has counted them", || size(&owner, "counts").expired_rows == 2);
    assert_eq!(kafka.table(CHANGELOG, number), rows([("c", 2)]));

    owner.close();
    kafka.send_timed(&[("a", 10_000), ("c", 10_000)]);
    standby.finish();
    assert_eq!(kafka.table("out", number), rows([("a", 1), ("c", 3)]));
}

#[test]
fn rows_expire_by_the_wall_clock_with_no_input() {
    let kafka = Kafka::any(2);
    let store = COUNTS.time_to_live(Clock::Wall, millis(100));
    let build =
        |names: &Names| reading(names, |it| it.group_by_key().count(store).to(names.name("out")));
    kafka.send_keys(10);
    let instance = kafka.start(build, &kafka.config());
    wait_until("all have expired", || size(&instance, "counts").expired_rows == 10);
    assert_eq!((kafka.table("out", drop).len(), kafka.table(CHANGELOG, drop).len()), (0, 0));
}

#[test]
fn a_standby_drops_expired_windows() {
    let kafka = Kafka::any(1);
    let [owner, standby] = start_pair(&kafka, windowing);
    kafka.send((0..1_000).map(|key| timed(key.to_string(), 0)));
    wait_until("the standby has the rows", || size(&standby, "counts").entries == 1_000);
    // No record follows the one that expires them.
    kafka.send_timed(&[("a", 30_000)]);
    for instance in [&owner, &standby] {
        wait_until("they are dropped", || size(instance, "counts").entries == 1);
        wait_until("they are trimmed", || size(instance, "counts").changelog_length < 10);
    }
    assert_eq!(size(&owner, "counts").expired_rows, 1_000);
}

#[test]
fn sizes_show_rows_merges_and_evictions_for_as_long_as_a_task_stays() {
    let kafka = Kafka::any(2);
    let config = kafka.config();
    let build = |names: &Names| {
        reading_timed(names, |input| {
            let capped = Store::<String, ()>::new("seen").max_entries(5);
            input.clone().dedup(capped, DEDUP_WINDOW).for_each(|_, _| ());
            input.group_by_key().count(COUNTS).to(names.name("out"));
        })
    };
    kafka.send((0..200).map(|at| timed((at / 2).to_string(), at)));
    let instance = kafka.start(build, &config);
    wait_until("the rows are counted", || size(&instance, "counts").entries == 100);
    wait_until("the evictions are", || size(&instance, "seen").evicted_rows == 90);
    instance.drain();
    let logged = kafka.read(CHANGELOG).len() as u64;
    wait_until("the merges are", || size(&instance, "counts").merged_updates == 200 - logged);
    let counts = size(&instance, "counts");
    assert!(counts.memory_bytes > 0 && counts.changelog_length >= logged, "{counts:?}");
    assert_eq!((size(&instance, "seen").entries, instance.partition_sizes().len()), (10, 4));
    instance.close();
    assert_eq!((size(&instance, "seen").entries, size(&instance, "seen").evicted_rows), (0, 90));

    let restarted = kafka.start(build, &config);
    wait_until("the rows are on disk", || size(&restarted, "counts").disk_bytes > 0);
}
