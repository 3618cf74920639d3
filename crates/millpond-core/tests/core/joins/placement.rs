//! Equal keys must meet.

use millpond_codec::Json;
use millpond_core::testing::{TestDriver, TestError};
use millpond_core::{Partitioner, Repartition, Topic, Topology, Tumbling, Windowed, days, millis};

use super::{JOINED, put, values};
use crate::assert_says;
use crate::sides::{Kind, LEFT, RIGHT, pair, rekeyed, stream, table, without_nulls};

type Numbers = Topic<i64, i64>;

const JOINS: [fn(&Topology); 3] = [
    |it| Kind::Inner.look_up(stream(it, &LEFT), table(it, &RIGHT).by_event_time()).to(JOINED),
    |it| Kind::Inner.streams(stream(it, &LEFT), stream(it, &RIGHT), millis(5)).to(JOINED),
    |it| Kind::Inner.tables(&table(it, &LEFT), &table(it, &RIGHT)).to(JOINED),
];

fn start(build: impl FnOnce(&Topology), [left, right]: [i32; 2]) -> Result<TestDriver, TestError> {
    let topology = Topology::new();
    build(&topology);
    TestDriver::builder(&topology).topic("left", left).topic("right", right).build()
}

/// Each record's value is its key.
fn send(
    driver: &mut TestDriver,
    topic: &Numbers,
    keys: impl IntoIterator<Item = i64>,
) -> Result<(), TestError> {
    keys.into_iter().try_for_each(|key| driver.send(topic, key, key))?;
    driver.commit()
}

fn all_matched(keys: std::ops::Range<i64>) -> Vec<i64> {
    keys.map(|key| pair(Some(key), Some(key))).collect()
}

fn by_remainder() -> Partitioner {
    Partitioner::custom(|key, _| key[7].into())
}

/// A topic that shares nothing with our defaults.
fn foreign() -> Numbers {
    without_nulls(&RIGHT).key_codec(Json).partitioner(Partitioner::librdkafka())
}

#[test]
fn unequal_partition_counts_are_refused_with_the_remedy() {
    for join in JOINS {
        let error = start(join, [3, 5]).unwrap_err();
        assert_says(error, &["`left`, with 3 partitions", "`right`, which has 5", "`repartition`"]);
    }
    let fixed = |it: &Topology| {
        let left = stream(it, &LEFT).repartition(Repartition::new("moved").partitions(4));
        Kind::Inner.look_up(left, table(it, &RIGHT).loaded_first()).to(JOINED);
    };
    assert_says(start(fixed, [5, 5]).unwrap_err(), &["`test-moved-repartition`, with 4"]);
}

#[test]
fn internal_topics_take_the_count_the_key_codec_and_the_partitioner_of_the_other_side() {
    let joins: [fn(&Topology); _] = [
        |it| {
            let left = stream(it, &LEFT).repartition("moved");
            Kind::Inner.look_up(left, it.table(foreign(), "rows").loaded_first()).to(JOINED);
        },
        |it| {
            Kind::Inner
                .streams(rekeyed(stream(it, &LEFT)), it.stream(foreign()), millis(5))
                .to(JOINED)
        },
        |it| {
            let left = rekeyed(stream(it, &LEFT)).to_table("moved");
            Kind::Inner.tables(&left, &it.table(foreign(), "rows")).to(JOINED);
        },
        |it| {
            let (left, right) = (table(it, &LEFT), it.table(foreign(), "rows"));
            left.join_on(&right, "on", |&key, _| Some(key), |&l, &r| pair(Some(l), Some(r)))
                .to(JOINED);
        },
        // A later join changes how one side of an earlier one is placed.
        |it| {
            let (left, rows) = (stream(it, &LEFT), it.table(foreign(), "rows"));
            let moved = rekeyed(left.clone()).to_table("moved");
            Kind::Inner.tables(&moved, &rekeyed(left).to_table("also-moved")).to(JOINED);
            Kind::Inner.tables(&moved, &rows);
        },
    ];
    for (case, join) in joins.into_iter().enumerate() {
        let mut driver = start(join, [2, 7]).unwrap();
        send(&mut driver, &foreign(), 0..60).unwrap();
        send(&mut driver, &without_nulls(&LEFT), 0..60).unwrap();
        assert_eq!(values(&mut driver), all_matched(0..60), "case {case}");
    }
}

#[test]
fn a_stream_that_is_given_a_tables_keys_finds_them_all_where_java_put_them() {
    let join = |it: &Topology| {
        let left = stream(it, &LEFT).select_key(|_, value| 999 - value).repartition("moved");
        left.join(table(it, &RIGHT).loaded_first(), |value, row| value + row).to(JOINED);
    };
    let mut driver = start(join, [3, 10]).unwrap();
    let backlog = |driver: &mut TestDriver| {
        let topics = [LEFT, RIGHT];
        (0..1000)
            .try_for_each(|key| topics.iter().try_for_each(|it| driver.send(it, key, Some(key))))
    };
    driver.while_stopped(backlog).unwrap();
    assert_eq!(values(&mut driver), [999; 1000]);
}

#[test]
fn a_stream_finds_the_windows_of_an_aggregation_where_their_keys_are() {
    const WINDOWS: Topic<Windowed<i64>, i64> = Topic::new("windows");
    for is_through_topic in [false, true] {
        let join = |it: &Topology| {
            let windows = stream(it, &RIGHT).group_by_key().window(Tumbling::of(days(1)));
            let sums = windows.reduce("sums", |sum, value| *sum += value);
            let mut left = stream(it, &LEFT).select_key(|&key, _| Windowed::new(key, 0));
            if is_through_topic {
                left.to(WINDOWS);
                left = it.stream(WINDOWS);
            } else {
                left = left.repartition("moved");
            }
            let joined = left.join(sums.loaded_first(), |l, r| pair(Some(l), Some(r)));
            joined.select_key(|window, _| window.key).to(JOINED);
        };
        let mut driver = start(join, [3, 3]).unwrap();
        for topic in [RIGHT, LEFT] {
            (0..60).for_each(|key| put(&mut driver, &topic, key, key, 5));
        }
        assert_eq!(values(&mut driver), all_matched(0..60));
    }
}

#[test]
fn an_output_is_placed_by_its_topics_partitioner() {
    let output = JOINED.partitioner(by_remainder());
    let mut driver = start(|it| table(it, &LEFT).to(output), [2, 2]).unwrap();
    send(&mut driver, &without_nulls(&LEFT), 0..20).unwrap();
    let records = driver.read_records(&JOINED).unwrap();
    assert_eq!(records.iter().filter(|it| it.partition == Some(it.key as i32 % 3)).count(), 20);
}

#[test]
fn librdkafka_against_java_stops_the_application() {
    let right = without_nulls(&RIGHT).partitioner(Partitioner::librdkafka());
    for join in JOINS {
        for (left_keys, evidence) in
            [(0..20, "is in partition"), (100..160, "follows `Partitioner::")]
        {
            let mut driver = start(join, [4, 4]).unwrap();
            send(&mut driver, &right, 0..10).unwrap();
            let error = send(&mut driver, &without_nulls(&LEFT), left_keys).unwrap_err();
            assert_says(error, &["`left`", "`right`", evidence, "`Topic::partitioner`"]);
        }
    }
}

#[test]
fn producers_that_agree_are_never_stopped() {
    for partitioner in [Partitioner::java(), Partitioner::librdkafka(), by_remainder()] {
        let [left, right] =
            [LEFT, RIGHT].map(|it| without_nulls(&it).partitioner(partitioner.clone()));
        let mut driver = start(JOINS[0], [4, 4]).unwrap();
        send(&mut driver, &right, 0..100).unwrap();
        send(&mut driver, &left, 0..100).unwrap();
        assert_eq!(values(&mut driver), all_matched(0..100));
    }
}

#[test]
fn a_hot_key_that_happens_to_be_where_java_would_put_it_proves_nothing() {
    let agrees = |key: &i64| {
        let partition = |by: Partitioner| by.partition(&key.to_be_bytes(), 4);
        partition(Partitioner::java()) == partition(by_remainder())
    };
    let hot = (0..100).find(agrees).unwrap();
    let [left, right] = [LEFT, RIGHT].map(|it| without_nulls(&it).partitioner(by_remainder()));
    let mut driver = start(JOINS[0], [4, 4]).unwrap();
    send(&mut driver, &right, 0..100).unwrap();
    send(&mut driver, &left, [hot; 150]).unwrap();
    assert_eq!(values(&mut driver).len(), 150);
}

#[test]
fn keys_that_are_assumed_to_be_in_place_are_not_sampled() {
    let join = |it: &Topology| {
        let left = stream(it, &LEFT).map(|key, value| (key - 1, value - 1)).assume_partitioned();
        Kind::Inner.look_up(left, table(it, &RIGHT).loaded_first()).to(JOINED);
    };
    let as_previous = Partitioner::custom(|key, partitions| {
        let previous = i64::from_be_bytes(key.try_into().unwrap()) - 1;
        Partitioner::java().partition(&previous.to_be_bytes(), partitions)
    });
    let mut driver = start(join, [4, 4]).unwrap();
    send(&mut driver, &without_nulls(&RIGHT), 0..60).unwrap();
    send(&mut driver, &without_nulls(&LEFT).partitioner(as_previous), 1..61).unwrap();
    assert_eq!(values(&mut driver), all_matched(0..60));
}
