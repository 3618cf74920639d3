//! Scripted races, each too narrow for a batch of seeds to be sure to find, and losses that must stop
//! an instance. They end in the same checks as a seed does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use millpond::Guarantee::{self, AtLeastOnce, ExactlyOnce};
use millpond_broker::{Action, ApiKey, Gate};
use millpond_kafka::{Group, GroupConfig};
use tokio::time::sleep;

use crate::check::settling::comes_to_rest;
use crate::feeder::{Feeder, bystander};
use crate::random::Random;
use crate::run::run;
use crate::shape::{APPLICATION, Shape};
use crate::workloads;
use crate::world::World;

const SESSION: Duration = Duration::from_secs(3);
const REPARTITION: &str = "pond-counts-repartition";

#[test]
fn a_purge_by_the_next_owner_is_not_taken_for_lost_data() {
    passes("lines", ExactlyOnce, |world, feeder| async move {
        start(&world, 0).await;
        feed(&world, &feeder).await;
        world.machines[0].kill(&world);
        world.machines[0].start(&world);
        // It has read the committed offsets, and sees the log only after its heir has purged.
        world.traps.catch(ApiKey::SyncGroup, Action::Pass).await.unwrap();
        world.traps.embargo(0, ApiKey::ListOffsets, SESSION * 2);
        world.traps.embargo(0, ApiKey::Heartbeat, SESSION * 3);
        world.machines[1].start(&world);
        feeder.touch_every_key();
        sleep(SESSION * 3).await;
    });
}

#[test]
fn a_late_offset_commit_cannot_go_back_to_purged_records() {
    passes("lines", AtLeastOnce, |world, feeder| async move {
        start(&world, 0).await;
        let old_commit = Gate::new();
        feeder.touch_every_key();
        world.traps.catch(ApiKey::OffsetCommit, Action::Pass).await.unwrap();
        world
            .traps
            .catch(ApiKey::OffsetCommit, Action::HoldRequest(old_commit.clone()))
            .await
            .unwrap();
        world.machines[0].link.reset();
        feed(&world, &feeder).await;
        old_commit.release();
        old_commit.applied().await;
        world.machines[0].kill(&world);
        world.machines[0].start(&world);
    });
}

#[test]
fn a_join_from_before_a_restart_does_not_displace_an_instance_whose_clock_went_back() {
    passes("originals", ExactlyOnce, |world, _| async move {
        start(&world, 0).await;
        world.machines[1].start(&world);
        let old_join = hold_first_join(&world).await;
        world.machines[1].kill(&world);
        world.machines[1].clock_error_ms.store(-60_000, Relaxed);
        world.machines[1].start(&world);
        world.traps.catch(ApiKey::JoinGroup, Action::Pass).await.unwrap();
        sleep(millis(200)).await;
        old_join.release();
    });
}

#[test]
fn work_is_not_committed_across_a_missed_generation() {
    passes("tickets", ExactlyOnce, |world, feeder| async move {
        let old_join = stall_with_an_old_join(&world, &feeder).await;
        world.traps.embargo(1, ApiKey::Heartbeat, millis(1200));
        old_join.release();
        sleep(millis(1000)).await;
        // The machine that did the work meanwhile is no longer there to say so.
        world.machines[0].kill(&world);
        world.machines[0].start(&world);
    });
}

#[test]
fn work_is_not_committed_for_a_task_that_the_leader_gave_away() {
    passes("originals", ExactlyOnce, |world, feeder| async move {
        stall_and_give_the_task_away(&world, &feeder, Duration::ZERO).await;
    });
}

#[test]
fn work_is_not_committed_under_a_generation_whose_orders_are_unknown() {
    passes("originals", ExactlyOnce, |world, feeder| async move {
        stall_and_give_the_task_away(&world, &feeder, millis(2500)).await;
    });
}

#[test]
fn a_gap_in_a_repartition_topic_stops_the_instance() {
    stops_with("were deleted before they were read", |world, feeder| async move {
        start(&world, 0).await;
        feeder.touch_every_key();
        world.traps.catch(ApiKey::EndTxn, Action::Pass).await.unwrap();
        world.machines[0].kill(&world);
        sleep(millis(100)).await;
        world.has_lost_records.store(true, Relaxed);
        for partition in 0..world.shape.partitions {
            let end = world.cluster.log_offsets(REPARTITION, partition).end;
            world.cluster.advance_log_start(REPARTITION, partition, end);
        }
        world.machines[0].start(&world);
    });
}

#[test]
fn state_without_offsets_stops_the_instance() {
    stops_with("holds state, but the group", |world, feeder| async move {
        start(&world, 0).await;
        feed(&world, &feeder).await;
        world.machines[0].kill(&world);
        world.cluster.expire_offsets(APPLICATION);
        world.machines[0].start(&world);
    });
}

#[test]
fn members_subscribe_to_every_input_so_that_no_offset_expires() {
    passes("lines", ExactlyOnce, |world, _| async move {
        start(&world, 0).await;
        let members = outsider(&world).describe().await.unwrap();
        assert_eq!(members[0].subscription.as_ref().unwrap().topics, ["lines", REPARTITION]);
    });
}

/// Leaves machine 1 with a task whose commit is stuck for two seconds, and gives a join that it sent
/// before it had any task. Machine 0 leads, and has an older copy of that task's store.
async fn stall_with_an_old_join(world: &Arc<World>, feeder: &Feeder) -> Gate {
    start(world, 0).await;
    feed(world, feeder).await;
    world.machines[1].start(world);
    let old_join = hold_first_join(world).await;
    world.machines[1].link.reset();
    feed(world, feeder).await;
    world.traps.embargo(1, ApiKey::Produce, millis(2000));
    feeder.touch_every_key();
    sleep(millis(200)).await;
    old_join
}

async fn hold_first_join(world: &World) -> Gate {
    let gate = Gate::new();
    world.traps.catch(ApiKey::DescribeGroups, Action::Pass).await.unwrap();
    world.traps.catch(ApiKey::JoinGroup, Action::HoldRequest(gate.clone())).await.unwrap();
    gate
}

/// While a commit of machine 1 is stuck, a careless leader swaps its orders with those of machine 2.
async fn stall_and_give_the_task_away(world: &Arc<World>, feeder: &Feeder, sync_delay: Duration) {
    for machine in 0..3 {
        start(world, machine).await;
    }
    let mut leader = outsider(world);
    let [old_leader, owner, heir] = leader.describe().await.unwrap().try_into().unwrap();
    assert!(!owner.assignment.as_ref().unwrap().partitions.is_empty());
    world.machines[0].kill(world);
    world.traps.embargo(1, ApiKey::Produce, millis(1000));
    world.traps.embargo(1, ApiKey::SyncGroup, sync_delay);
    feeder.touch_every_key();

    let subscription = old_leader.subscription.unwrap();
    leader.reserve_member_id(&subscription).await.unwrap();
    leader.remove_member(&old_leader.member_id).await.unwrap();
    let joined = leader.join(&subscription).await.unwrap();
    assert!(joined.members.is_some(), "the member with the lowest id leads");
    let swapped = vec![
        (owner.member_id, heir.assignment.unwrap()),
        (heir.member_id, owner.assignment.unwrap()),
        (joined.generation.member_id.clone(), old_leader.assignment.unwrap()),
    ];
    leader.sync(&joined.generation, swapped).await.unwrap();
    sleep(millis(2500)).await;
    leader.leave().await.unwrap();
}

fn outsider(world: &Arc<World>) -> Group {
    let config = GroupConfig {
        group: APPLICATION.to_owned(),
        client_id: "outsider".to_owned(),
        protocol: "millpond".to_owned(),
        session_timeout: SESSION,
        rebalance_timeout: SESSION,
    };
    Group::new(&bystander(world), config)
}

fn passes<Story: Future<Output = ()> + Send + 'static>(
    input: &str,
    guarantee: Guarantee,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) {
    play(input, guarantee, story).for_each(|violation| assert_eq!(violation, None));
}

fn stops_with<Story: Future<Output = ()> + Send + 'static>(
    message: &str,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) {
    for violation in play("lines", ExactlyOnce, story) {
        assert!(violation.as_ref().is_some_and(|it| it.contains(message)), "{violation:?}");
    }
}

/// Runs a story on the workload that reads `input`, under several orders of events.
fn play<Story: Future<Output = ()> + Send + 'static>(
    input: &str,
    guarantee: Guarantee,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) -> impl Iterator<Item = Option<String>> {
    let shape = move |random: &Random| Shape {
        workloads: workloads::ALL.iter().copied().filter(|it| it.input() == input).collect(),
        partitions: 2,
        keys: 12,
        workers: vec![1; 3],
        standbys: 0,
        has_fixed_ids: true,
        max_latency_ms: 1,
        commit_interval: millis(100),
        heartbeat_interval: millis(100),
        session_timeout: SESSION,
        request_timeout: millis(2000),
        transaction_timeout: millis(20_000),
        cleanup_delay: Duration::from_mins(10),
        guarantee,
        ..Shape::pick(random)
    };
    (0..4).map(move |seed| run(seed, true, shape, &story).violation)
}

async fn start(world: &Arc<World>, machine: usize) {
    world.machines[machine].start(world);
    world.judge(comes_to_rest(world).await);
}

async fn feed(world: &World, feeder: &Feeder) {
    feeder.touch_every_key();
    world.judge(comes_to_rest(world).await);
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
