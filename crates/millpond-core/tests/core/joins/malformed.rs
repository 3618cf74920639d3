//! Damaged records in internal topics are errors, and never panics.

use std::collections::BTreeSet;

use fastrand::Rng;
use millpond_core::plan::OutputKind;
use millpond_core::testing::{TestDriver, TestError, TestRecord};
use millpond_core::{Clock, ErrorPolicy, Store, TaskError, Topic, Topology, millis};

use super::{JOINED, put, start, values};
use crate::assert_says;
use crate::sides::{Kind, LEFT, RIGHT, table, without_nulls};

type Bytes = Option<Vec<u8>>;

fn add(sum: &mut i64, more: i64) {
    *sum = sum.wrapping_add(more);
}

const JOINS: [fn(&Topology); 5] = [
    |it| {
        table(it, &LEFT)
            .join_on(&table(it, &RIGHT), "on", |_, row| Some(row % 3), |_, &r| r)
            .to(JOINED)
    },
    |it| {
        let (left, right) = (it.stream(LEFT), it.stream(RIGHT));
        left.outer_join_within(right, "near", millis(3), |_, _| 0).to(JOINED);
    },
    |it| {
        let rows = it.table(without_nulls(&RIGHT), Store::new("rows").versioned(millis(20)));
        it.stream(LEFT)
            .left_join(rows.loaded_first().grace("waiting", millis(10)), |_, _| 0)
            .to(JOINED);
    },
    |it| {
        let rows =
            table(it, &RIGHT).loaded_first().wait_for_rows("waiting", Clock::Event, millis(10));
        it.stream(LEFT).left_join(rows, |_, _| 0).to(JOINED);
    },
    |it| {
        let groups =
            table(it, &LEFT).suppress("waiting", millis(5)).group_by(|_, &row| (row % 2, row));
        groups.reduce("sums", add, |sum, row| add(sum, row.wrapping_neg())).to(JOINED);
    },
];

fn damage(bytes: &mut Bytes, rng: &mut Rng) {
    let (known, extreme) = (bytes.get_or_insert_default(), [0, 0x7f, 0x80, 0xff][rng.usize(..4)]);
    let at = rng.usize(..=known.len());
    match rng.u8(..12) {
        0 => *bytes = None,
        1 => known.resize(70_000, extreme),
        2..5 => known.truncate(at),
        5..7 => known.insert(at, extreme),
        7..9 => known.iter_mut().take(at).for_each(|byte| *byte = extreme),
        _ => known.iter_mut().skip(at).take(rng.usize(1..9)).for_each(|byte| *byte = extreme),
    }
}

fn work(
    driver: &mut TestDriver,
    times: std::ops::Range<i64>,
    rng: &mut Rng,
) -> Result<(), TestError> {
    for time in times {
        let record = TestRecord::new(rng.i64(0..3), (rng.u8(..4) > 0).then(|| rng.i64(0..4)));
        driver.send_record(&if rng.bool() { LEFT } else { RIGHT }, record.at(time))?;
    }
    driver.commit()
}

#[test]
fn no_damage_panics() {
    let mut refusing = BTreeSet::new();
    for seed in 0..200 {
        let (rng, topology, shape) =
            (&mut Rng::with_seed(seed), Topology::new(), seed as usize % 5);
        JOINS[shape](&topology);
        let plan = topology.plan(TestDriver::APPLICATION_ID).unwrap();
        let internal = plan.outputs.iter().filter(|output| output.kind != OutputKind::Results);
        let topic = rng.choice(Vec::from_iter(internal)).unwrap().topic.to_string();
        let topic = Topic::<Bytes, Bytes>::named(topic);

        let builder = TestDriver::builder(&topology).partitions(1).topic("right", 1);
        let mut driver = builder.error_policy(ErrorPolicy::Skip).build().unwrap();
        work(&mut driver, 0..12, rng).unwrap();
        let mut records = driver.read_records(&topic).unwrap();
        for record in &mut records {
            match rng.u8(..8) {
                0 => record.timestamp = rng.choice([-1, i64::MIN, i64::MAX]),
                1..4 => damage(&mut record.key, rng),
                _ => damage(&mut record.value, rng),
            }
        }
        let outcome = driver
            .while_stopped(|driver| {
                records.into_iter().try_for_each(|it| driver.send_record(&topic, it))
            })
            .and_then(|()| work(&mut driver, 12..24, rng))
            .and_then(|()| driver.finish());
        if let Err(TestError::Task(error)) = &outcome {
            assert!(!matches!(**error, TaskError::Panicked { .. }), "seed {seed}: {error}");
        }
        if outcome.is_err() || driver.counts().skipped > 0 {
            refusing.insert(shape);
        }
    }
    assert_eq!(refusing.len(), JOINS.len());
}

#[test]
fn a_damaged_message_of_a_foreign_key_join_follows_the_error_policy() {
    let join = |it: &Topology| {
        Kind::Inner.by_foreign_key(&table(it, &LEFT), &table(it, &RIGHT)).to(JOINED)
    };
    let key = 1_i64.to_be_bytes();
    for (topic, key, value) in [
        ("registration", &key[..], &[0x81, 9, 0, 0, 0, 0][..]),
        ("registration", &key, &[0x82, 2, 0, 0, 0, 0]),
        ("response", &key, &[0, 1, 2]),
        ("response", b"bad", &[0x80]),
    ] {
        let topic = Topic::<Vec<u8>, Vec<u8>>::named(format!("test-on-subscription-{topic}-topic"));
        let error = start(join).send(&topic, key.to_vec(), value.to_vec()).unwrap_err();
        assert_says(error, &[topic.name(), "offset 0", "error.policy=skip"]);

        let topology = Topology::new();
        join(&topology);
        let mut driver =
            TestDriver::builder(&topology).error_policy(ErrorPolicy::Skip).build().unwrap();
        driver.send(&topic, key.to_vec(), value.to_vec()).unwrap();
        put(&mut driver, &RIGHT, 1, 2, 0);
        put(&mut driver, &LEFT, 0, 71, 0);
        assert_eq!((values(&mut driver), driver.counts().skipped), (vec![71_002], 1));
    }
}
