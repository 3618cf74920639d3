//! Clocks under faults that seeds seldom bring about.

use std::time::Duration;

use millpond::Guarantee::ExactlyOnce;
use millpond_broker::ApiKey;
use tokio::time::sleep;

use super::stage::{feed, millis, passes_with, start};
use crate::shape::Shape;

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
