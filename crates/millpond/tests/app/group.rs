//! Groups with members that do not belong there.

use bytes::Bytes;
use millpond::{ErrorKind, State};
use millpond_kafka::{Assignment, Generation, Group, Subscription};

use crate::harness::*;

/// Metadata that cannot be read, and what must be said about it.
const UNREADABLE: [(&[u8], &str); 3] = [
    (b"\xc8later", "from a newer Millpond"),
    (b"\x01\xff\xff\xff", "malformed"),
    (b"", "malformed"),
];

/// Joins, and if it leads, gives everyone `orders`.
fn join(member: &mut Group, metadata: &[u8], orders: &[u8]) -> (Generation, Assignment) {
    let user_data = Bytes::copy_from_slice(metadata);
    let joined = block_on(member.join(&Subscription { user_data, ..Default::default() })).unwrap();
    let orders = Assignment { user_data: Bytes::copy_from_slice(orders), ..Default::default() };
    let all = joined.members.into_iter().flatten().map(|(id, _)| (id, orders.clone())).collect();
    let assignment = block_on(member.sync(&joined.generation, all)).unwrap();
    (joined.generation, assignment)
}

#[test]
fn a_group_of_plain_consumers_is_left_alone() {
    let kafka = Kafka::any(1);
    let mut consumer = kafka.stranger("range");
    let (generation, _) = join(&mut consumer, b"", b"");
    let error = kafka.start(numbering, &kafka.config()).failure();
    assert_error(&error, ErrorKind::Group, &["plain consumers", "another application id"]);
    block_on(consumer.heartbeat(&generation)).expect("there was no rebalance");
    block_on(consumer.leave()).unwrap();
}

#[test]
fn a_member_with_unreadable_metadata_is_refused_and_work_goes_on() {
    let kafka = Kafka::any(2);
    let instance = kafka.start(numbering, &kafka.config());
    instance.reach(State::CaughtUp);
    let mut stranger = kafka.stranger("millpond");
    for (metadata, problem) in UNREADABLE {
        let (generation, refusal) = join(&mut stranger, metadata, b"");
        assert_says(&String::from_utf8_lossy(&refusal.user_data), &[problem, "Upgrade"]);
        assert_eq!(refusal.partitions, []);
        kafka.send_keys(10);
        instance.drain();
        block_on(stranger.heartbeat(&generation)).expect("one rebalance was enough");
        assert_says(&instance.log(), &["refusing a member", problem]);
    }
    block_on(stranger.leave()).unwrap();
    kafka.assert_numbered();
}

#[test]
fn unreadable_orders_from_the_leader_stop_the_instance_and_it_leaves() {
    let kafka = Kafka::any(1);
    let mut leader = kafka.stranger("millpond");
    for (orders, problem) in UNREADABLE {
        let (generation, _) = join(&mut leader, b"", b"");
        let instance = kafka.start(numbering, &kafka.config());
        wait_until("it asks to join", || block_on(leader.heartbeat(&generation)).is_err());
        join(&mut leader, b"", orders);
        assert_error(&instance.failure(), ErrorKind::Group, &["leader", problem, "Upgrade"]);
        assert_eq!(block_on(leader.describe()).unwrap().len(), 1);
    }
    block_on(leader.leave()).unwrap();
}

#[test]
fn of_two_processes_with_one_id_the_older_stops() {
    let kafka = Kafka::any(2);
    let config = || kafka.config().instance_id("twin");
    let newer = kafka.under_load(|| {
        let older = kafka.start(numbering, &config());
        older.drain();
        let newer = kafka.start(numbering, &config());
        assert_error(&older.failure(), ErrorKind::Group, &["twin", "group.instance.id"]);
        newer
    });
    newer.finish();
    kafka.assert_numbered();
}
