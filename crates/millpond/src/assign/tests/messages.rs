//! The bytes that members exchange, and what the wrong ones can do.

use std::collections::BTreeMap;

use millpond_core::task::TaskId;

use super::for_each_seed;
use super::group::after_troubles;
use crate::assign::limits::{MAX_INPUTS, MAX_PARTITIONS};
use crate::assign::{
    Census, Duty, Holding, MAX_PEERS, MAX_STANDBYS, MAX_WORKERS, Member, Message, Orders, Peer,
    Reason, SubTopologyInfo, assign,
};

fn task(partition: i32) -> TaskId {
    TaskId::new(&"in".into(), partition)
}

fn peer() -> Peer {
    Peer { process: "b".to_owned(), workers: 3 }
}

fn reading(topic: &str, partitions: i32) -> (String, SubTopologyInfo) {
    let inputs = vec![(topic.to_owned(), partitions)];
    (topic.to_owned(), SubTopologyInfo { inputs, logged_tasks: partitions })
}

fn member() -> Member {
    let none = Holding::default();
    Member {
        process: "a".to_owned(),
        started_at_ms: 1000,
        round: 7,
        generation: 5,
        workers: 2,
        standbys: 1,
        zone: Some("z".to_owned()),
        address: Some("h:1".to_owned()),
        leaving: true,
        sub_topologies: [reading("in", 8)].into(),
        tasks: BTreeMap::from([
            (task(0), Holding { owned: true, caught_up: true, offset: Some(9), ..none }),
            (task(1), Holding { incoming: true, ..none }),
            (task(2), Holding { standby: true, ..none }),
        ]),
        peers: vec![peer()],
    }
}

fn orders() -> Orders {
    let runs = [Reason::Kept, Reason::HandedOver, Reason::HasState, Reason::HasRoom].map(Duty::Run);
    let others = [Duty::Release { to: Some("b".to_owned()) }, Duty::Receive, Duty::Standby];
    let duties = (0..).map(task).zip(runs.into_iter().chain(others)).collect();
    Orders { refusal: Some("no".to_owned()), duties, peers: vec![peer()] }
}

/// Running instances send these bytes. If this fails, the change needs a new version.
#[test]
fn version_1_never_changes() {
    const MEMBER: &[u8] = b"\x01\x01a\xd0\x0f\x07\x0a\x02\x01\x01\x01z\x01\x03h:1\x01\
        \x01\x00\x01\x02in\x10\x10\
        \x01\x02in\x03\x00\x09\x01\x12\x02\x02\x00\x04\x04\x00\
        \x01\x01b\x03";
    const ORDERS: &[u8] = b"\x01\x01\x02no\
        \x01\x02in\x07\x00\x00\x00\x02\x00\x01\x04\x00\x02\x06\x00\x03\x08\x01\x01\x01b\x0a\x02\x0c\x03\
        \x01\x01b\x03";
    assert_eq!((&*member().encode(), Member::decode(MEMBER)), (MEMBER, Ok(member())));
    assert_eq!((&*orders().encode(), Orders::decode(ORDERS)), (ORDERS, Ok(orders())));
}

#[test]
fn messages_round_trip() {
    let renamed =
        Member { sub_topologies: [("other".to_owned(), reading("in", 1).1)].into(), ..member() };
    assert_eq!(Member::decode(&renamed.encode()), Ok(renamed));
    for_each_seed(|rng| {
        let members = after_troubles(rng, true).members;
        for (member, duties) in members.iter().zip(assign(&members)) {
            assert_eq!(Member::decode(&member.encode()).as_ref(), Ok(member));
            let orders = Orders { duties, ..orders() };
            assert_eq!(Orders::decode(&orders.encode()), Ok(orders));
        }
    });
}

#[test]
fn a_newer_version_is_told_from_damage() {
    assert!(Member::decode(&[2, 0]).unwrap_err().contains("version 2, from a newer Millpond"));
    let bytes = member().encode();
    for length in 0..bytes.len() {
        assert!(Member::decode(&bytes[..length]).unwrap_err().starts_with("is malformed"));
    }
}

#[test]
fn damaged_messages_are_refused_or_harmless() {
    for_each_seed(|mut rng| {
        for _ in 0..20 {
            let mut bytes = rng.choice([member().encode(), orders().encode()]).unwrap().to_vec();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(1..bytes.len());
                match rng.u8(..3) {
                    0 => bytes[at] = rng.u8(..),
                    1 => bytes[at] = rng.u8(..4),
                    _ => drop(bytes.splice(at..at, [0xff; 9][..rng.usize(..=9)].to_vec())),
                }
            }
            let _ = Orders::decode(&bytes);
            if let Ok(damaged) = Member::decode(&bytes) {
                assign(&[member(), damaged]);
            }
        }
    });
}

#[test]
fn a_member_that_asks_too_much_of_the_leader_is_refused() {
    let excesses: [fn(&mut Member); 11] = [
        |it| it.workers = 0,
        |it| it.workers = MAX_WORKERS + 1,
        |it| it.standbys = MAX_STANDBYS + 1,
        |it| it.process = "x".repeat(250),
        |it| it.peers = vec![peer(); MAX_PEERS + 1],
        |it| it.peers[0].workers = usize::MAX,
        |it| it.sub_topologies.extend([reading(&"x".repeat(250), 1)]),
        |it| it.sub_topologies.extend([reading("huge", MAX_PARTITIONS as i32)]),
        |it| it.sub_topologies.extend([reading("huge", i32::MAX), reading("less", -i32::MAX)]),
        |it| it.sub_topologies.extend((0..MAX_INPUTS).map(|at| reading(&at.to_string(), 0))),
        |it| it.sub_topologies.values_mut().for_each(|sub| sub.inputs.clear()),
    ];
    for (index, exceed) in excesses.into_iter().enumerate() {
        let mut member = member();
        exceed(&mut member);
        assert!(Member::decode(&member.encode()).is_err(), "excess {index} is let through");
    }
}

#[test]
fn the_limits_hold_for_the_whole_group() {
    let with = |sub| Member { sub_topologies: [sub].into(), ..member() };
    let (mut census, half) = (Census::default(), MAX_PARTITIONS as i32 / 2);
    for name in ["old", "old", "new", "old", "new"] {
        census.admit(&with(reading(name, half))).unwrap();
    }
    census.admit(&with(reading("third", 1))).unwrap_err();
    census.admit(&with(reading("old", half + 1))).unwrap_err();
    census.admit(&with(reading("old", 1))).expect("a refusal leaves no trace");

    let mut census = Census::default();
    let fits = |at: &usize| census.admit(&with(reading(&at.to_string(), 1))).is_ok();
    assert_eq!((0..2 * MAX_INPUTS).take_while(fits).count(), MAX_INPUTS);
}

/// A broker writes every member's subscription and assignment as one record, of at most 1 MB.
#[test]
fn ten_thousand_tasks_on_two_hundred_instances_fit_in_one_record() {
    const SUB_TOPOLOGIES: usize = 10;
    /// Its member id, client id, host and timeouts, and the consumer protocol's framing.
    const BYTES_PER_MEMBER: usize = 200;
    let name = |at| format!("order-enrichment-totals-{at}-repartition");
    let process = |at| format!("{at:032x}");
    let instance = |at| Member {
        process: process(at),
        zone: Some(format!("eu-central-1{}", at % 3)),
        address: Some(format!("orders-{at}.orders.svc.cluster.local:8080")),
        leaving: false,
        sub_topologies: (0..SUB_TOPOLOGIES).map(|at| reading(&name(at), 1000)).collect(),
        tasks: BTreeMap::new(),
        peers: (0..MAX_PEERS).map(|at| Peer { process: process(at), workers: 2 }).collect(),
        ..member()
    };
    let members: Vec<_> = (0..200).map(instance).collect();
    let mut total = 0;
    for (duties, mut member) in assign(&members).into_iter().zip(members) {
        assert_eq!(duties.len(), 100);
        let held = Holding { caught_up: true, offset: Some(1 << 33), ..Holding::default() };
        member.tasks = duties.keys().map(|task| (task.clone(), held)).collect();
        let orders = Orders { refusal: None, duties, peers: member.peers.clone() };
        // Kafka's own part lists the topics, and then twice each topic with its 5 partitions.
        let topic = 2 + name(0).len();
        let listed = SUB_TOPOLOGIES * (topic + 2 * (topic + 4 + 5 * 4));
        total += BYTES_PER_MEMBER + listed + member.encode().len() + orders.encode().len();
    }
    println!("the record takes {total} bytes");
    assert!(total < 1 << 20, "the record takes {total} bytes");
}
