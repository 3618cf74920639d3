//! Tables that must load, under faults that seeds seldom bring about.

use std::sync::atomic::Ordering::Relaxed;

use millpond::Guarantee::ExactlyOnce;
use millpond_state::StoreId;
use tokio::time::sleep;

use super::stage::{feed, millis, passes, start};
use crate::check::settling::STOP_DEADLINE;

#[test]
fn a_wall_clock_that_goes_back_does_not_keep_a_repartitioned_table_loading() {
    passes("calls", ExactlyOnce, |world, feeder| async move {
        world.machines[0].start(&world);
        for _ in 0..500 {
            world.machines[0].clock_error_ms.fetch_sub(1000, Relaxed);
            sleep(millis(2)).await;
        }
        feed(&world, &feeder).await;
    });
}

#[test]
fn a_global_table_that_is_damaged_while_it_is_read_is_loaded_again() {
    passes("payments", ExactlyOnce, |world, feeder| async move {
        start(&world, 0).await;
        // After a restart its rows are on disk.
        world.machines[0].process().unwrap().ask_to_stop();
        sleep(STOP_DEADLINE).await;
        start(&world, 0).await;
        assert!(world.machines[0].disk.lock().engine.damage(&StoreId::new("rates", 0)));
        feed(&world, &feeder).await;
    });
}
