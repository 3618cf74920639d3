//! Races and losses around the opening of a task. Only a real loss may stop an instance.

use std::sync::atomic::Ordering::Relaxed;

use millpond::Guarantee::{AtLeastOnce, ExactlyOnce};
use millpond_broker::{Action, ApiKey, Gate};
use tokio::time::sleep;

use super::stage::{SESSION, feed, hold_first_join, millis, outsider, passes, start, stops_with};
use crate::machine::Disk;
use crate::shape::APPLICATION;

const REPARTITION: &str = "pond-counts-repartition";

#[test]
fn a_restore_reads_past_the_open_transaction_of_a_former_owner() {
    passes("tickets", ExactlyOnce, |world, feeder| async move {
        start(&world, 0).await;
        start(&world, 1).await;
        // Nobody fences machine 1, and its write lands after machine 0 has taken over.
        world.traps.embargo(0, ApiKey::InitProducerId, millis(7050));
        world.traps.embargo(1, ApiKey::Produce, millis(4500));
        world.traps.embargo(1, ApiKey::Heartbeat, millis(10_000));
        world.traps.embargo(1, ApiKey::TxnOffsetCommit, millis(10_000));
        feeder.touch_every_key();
        sleep(millis(6500)).await;
        feeder.touch_every_key();
        sleep(millis(500)).await;
        world.machines[0].kill(&world);
        *world.machines[0].disk.lock() = Disk::default();
        sleep(millis(100)).await;
        world.machines[0].start(&world);
        feeder.touch_every_key();
    });
}

/// Each of these two orders covers for the other, so no result shows the loss of only one.
#[test]
fn offsets_follow_acknowledged_writes_and_changelog_ends_follow_stable_offsets() {
    passes("tickets", ExactlyOnce, |world, feeder| async move {
        start(&world, 0).await;
        world.traps.embargo(0, ApiKey::Produce, millis(3500));
        feeder.touch_every_key();
        assert_eq!(world.traps.catch(ApiKey::TxnOffsetCommit, Action::Pass).await, None);

        feed(&world, &feeder).await;
        world.machines[0].kill(&world);
        world.machines[0].start(&world);
        world.traps.catch(ApiKey::SyncGroup, Action::Pass).await.unwrap();
        world.traps.embargo(0, ApiKey::OffsetFetch, millis(3500));
        assert_eq!(world.traps.catch(ApiKey::ListOffsets, Action::Pass).await, None);
    });
}

#[test]
fn offsets_pass_an_aborted_transaction_at_the_end_of_the_input() {
    passes("originals", ExactlyOnce, |world, feeder| async move {
        start(&world, 0).await;
        while !feeder.transact().await.unwrap() {}
    });
}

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
