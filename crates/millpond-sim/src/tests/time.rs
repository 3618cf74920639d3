//! Clocks under faults that seeds seldom bring about.

use std::time::Duration;

use millpond::Guarantee::ExactlyOnce;
use millpond_broker::ApiKey;
use tokio::time::sleep;

use super::stage::{feed, millis, passes_with, start};
use crate::Fault;
use crate::shape::Shape;
use crate::workloads::changelog;

#[test]
fn an_outage_is_no_idle_time() {
    const IDLE: Duration = Duration::from_secs(15);
    let idling = |shape| Shape { idle_timeout: Some(IDLE), ..shape };
    passes_with("hops", ExactlyOnce, idling, |world, feeder| async move {
        start(&world, 0).await;
        feed(&world, &feeder).await;
        // The partitions have no leaders, and the group stays as it is.
        for api in [ApiKey::ListOffsets, ApiKey::Fetch] {
            world.traps.embargo(0, api, IDLE);
        }
        sleep(IDLE + millis(3000)).await;
        feed(&world, &feeder).await;
    });
}

#[test]
fn a_trim_whose_commit_awaits_its_markers_is_no_gap() {
    // Only one commit gets through, and with two partitions it might hold just the other.
    let following = |shape| Shape { standbys: 1, partitions: 1, ..shape };
    passes_with("retries", ExactlyOnce, following, |world, feeder| async move {
        start(&world, 0).await;
        feed(&world, &feeder).await;
        world.fired.lock().insert(Fault::LateMarkers, 1);
        world.cluster.delay_markers(millis(6000));
        (0..4).for_each(|_| feeder.touch_every_key());
        sleep(millis(1500)).await;
        assert!(world.cluster.log_offsets(&changelog("firsts"), 0).start > 0);
        world.machines[1].start(&world);
        sleep(millis(3000)).await;
        world.cluster.delay_markers(Duration::ZERO);
    });
}
