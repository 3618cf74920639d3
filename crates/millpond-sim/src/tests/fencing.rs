//! Races in which a former owner has work to commit, and is back in the group under a generation
//! that the brokers would accept.

use std::sync::Arc;
use std::time::Duration;

use millpond::Guarantee::ExactlyOnce;
use millpond_broker::{Action, ApiKey, Gate};
use tokio::time::sleep;

use super::stage::{SESSION, feed, hold_first_join, millis, outsider, passes, start};
use crate::feeder::Feeder;
use crate::world::World;

#[test]
fn a_sealed_epoch_is_not_committed_under_a_new_member_id() {
    passes("originals", ExactlyOnce, |world, feeder| async move {
        start(&world, 0).await;
        start(&world, 1).await;
        world.traps.embargo(1, ApiKey::Produce, SESSION * 3);
        feeder.touch_every_key();
        evict_until_the_heir_has_gone(&world).await;
    });
}

#[test]
fn an_open_epoch_is_not_committed_under_a_new_member_id() {
    passes("originals", ExactlyOnce, |world, feeder| async move {
        start(&world, 1).await;
        start(&world, 0).await;
        // Work that follows a quiet spell is sealed at once, and the next waits for the interval.
        feeder.touch_every_key();
        world.traps.catch(ApiKey::EndTxn, Action::Pass).await.unwrap();
        sleep(millis(20)).await;
        feeder.touch_every_key();
        sleep(millis(40)).await;
        let threads = world.machines[1].process().unwrap().host.threads.lock().clone();
        world.scheduler.suspend(&threads, evict_until_the_heir_has_gone(&world)).await;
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

/// Machine 0 takes over from machine 1 without fencing it, and is killed before that one is back.
async fn evict_until_the_heir_has_gone(world: &Arc<World>) {
    world.traps.embargo(0, ApiKey::InitProducerId, SESSION * 2);
    world.traps.embargo(1, ApiKey::Heartbeat, SESSION * 2);
    sleep(SESSION + millis(1000)).await;
    world.machines[0].kill(world);
    sleep(millis(4500)).await;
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
