//! Internal topics have the names that Java gives them.

use millpond_core::plan::OutputKind;
use millpond_core::testing::TestDriver;
use millpond_core::{Clock, ForeignKeyNames, JoinStores, Store, Topic, Topology, days, millis};

use crate::sides::{Kind, LEFT, RIGHT, rekeyed, stream, table, without_nulls};
use crate::sorted;

#[track_caller]
fn assert_topics<T>(build: impl FnOnce(&Topology) -> T, expected: &[&str]) {
    let topology = Topology::new();
    build(&topology);
    let plan = topology.plan("app").unwrap();
    let internal = plan.outputs.iter().filter(|output| output.kind != OutputKind::Results);
    let found = internal.map(|output| output.topic.strip_prefix("app-").unwrap());
    assert_eq!(sorted(found.collect()), sorted(expected.to_vec()));
}

#[test]
fn two_streams() {
    let join = |kind: Kind| {
        move |it: &Topology| kind.streams(stream(it, &LEFT), stream(it, &RIGHT), days(1))
    };
    assert_topics(
        join(Kind::Inner),
        &["near-this-join-store-changelog", "near-other-join-store-changelog"],
    );
    assert_topics(
        join(Kind::Left),
        &[
            "near-this-join-store-changelog",
            "near-outer-other-join-store-changelog",
            "near-left-shared-join-store-changelog",
        ],
    );
    assert_topics(
        join(Kind::Outer),
        &[
            "near-outer-this-join-store-changelog",
            "near-outer-other-join-store-changelog",
            "near-outer-shared-join-store-changelog",
        ],
    );
    assert_topics(
        |it| {
            let [left, right] = [LEFT, RIGHT].map(|topic| rekeyed(stream(it, &topic)));
            let stores = JoinStores::new("near", Store::new("a"), Store::new("b"), "c");
            left.left_join_within(right, stores, days(1), |_, _| ())
        },
        &[
            "near-left-repartition",
            "near-right-repartition",
            "a-changelog",
            "b-changelog",
            "c-changelog",
        ],
    );
}

#[test]
fn foreign_keys() {
    assert_topics(
        |it| Kind::Inner.by_foreign_key(&table(it, &LEFT), &table(it, &RIGHT)),
        &[
            "left-changelog",
            "right-changelog",
            "on-subscription-registration-topic",
            "on-subscription-response-topic",
            "on-subscription-store-changelog",
        ],
    );
    let [registration_topic, response_topic, store] = ["a", "b", "c"].map(String::from);
    let names = ForeignKeyNames { registration_topic, response_topic, store };
    assert_topics(
        |it| {
            let rows = table(it, &LEFT);
            rows.join_on(&rows, names, |_, &row| Some(row), |_, _| ())
        },
        &["left-changelog", "a", "b", "c-changelog"],
    );
}

#[test]
fn a_regrouping() {
    assert_topics(
        |it| table(it, &LEFT).group_by(|_, &row| (row, ())).count("counts"),
        &["left-changelog", "counts-repartition", "counts-changelog"],
    );
}

#[test]
fn only_a_plain_table_of_a_compacted_topic_writes_no_changelog() {
    const ROWS: Store<i64, i64> = Store::new("rows");
    for (store, compacted, logged) in [
        (ROWS, "left", 0),
        (ROWS, "other", 1),
        (ROWS.time_to_live(Clock::Event, millis(5)), "left", 1),
        (ROWS.versioned(millis(5)), "left", 1),
        (ROWS.max_entries(5), "left", 1),
    ] {
        let topology = Topology::new();
        topology.table(without_nulls(&LEFT), store);
        let mut driver = TestDriver::builder(&topology).compacted(compacted).build().unwrap();
        driver.send(&LEFT, 1, Some(2)).unwrap();
        let changelog = Topic::<i64, i64>::new("test-rows-changelog");
        assert_eq!(driver.read(&changelog).unwrap().len(), logged);
        driver.crash_and_wipe().unwrap();
        assert_eq!(driver.store::<i64, i64, Vec<_>>("rows").unwrap(), [(1, 2)]);
    }
}
