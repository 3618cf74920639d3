//! What is refused when tables and joins are built.

use std::time::Duration;

use millpond_core::testing::TestDriver;
use millpond_core::{Clock, Emit, Store, Topic, Topology, Tumbling, millis};

use crate::assert_says;
use crate::sides::{Kind, LEFT, Numbers, RIGHT, rekeyed, stream, table};

const THIRD: Topic<i64, i64> = Topic::new("third");
const ROWS: Store<i64, i64> = Store::new("rows");
const TEN: Duration = millis(10);

/// The error must name a line from the call's own to the next few, over which it may be wrapped.
#[track_caller]
fn refused<T>(says: &str, build: impl FnOnce(&Topology, Numbers) -> T) {
    let (topology, caller) = (Topology::new(), std::panic::Location::caller());
    build(&topology, table(&topology, &RIGHT));
    let message = TestDriver::new(&topology).unwrap_err().to_string();
    assert_says(&message, &[says]);
    let is_named = |line| message.starts_with(&format!("{}:{line}:", caller.file()));
    assert!((caller.line()..caller.line() + 5).any(is_named), "{message}");
}

fn by_foreign_key(topology: &Topology, right: &Numbers) -> Numbers {
    Kind::Inner.by_foreign_key(&table(topology, &LEFT), right)
}

fn own_key(key: &i64, _: &i64) -> Option<i64> {
    Some(*key)
}

#[test]
fn a_table_with_no_store_cannot_do_what_needs_one() {
    let says = "`materialize`";
    refused(says, |it, rows| by_foreign_key(it, &rows).group_by(|&key, _| (key, ())));
    refused(says, |it, rows| by_foreign_key(it, &rows).join(&it.table(THIRD, ROWS), |_, _| ()));
    refused(says, |it, rows| {
        it.stream(THIRD).join(rows.suppress(ROWS, TEN).loaded_first(), |_, _| ())
    });
    refused(says, |_, rows| rows.map_values(|_, &row| row).to_stream(Emit::OnChange));
    refused(says, |_, rows| rows.filter(|_, _| true).join_on(&rows, "on", own_key, |_, _| ()));
    refused(says, |_, rows| rows.left_join_on(&rows.filter(|_, _| true), "on", own_key, |_, _| ()));
    refused("no windows", |it, rows| {
        let windows = it.stream(THIRD).group_by_key().window(Tumbling::of(TEN)).count(ROWS);
        windows.join_on(&rows, "on", |window, _| Some(window.key), |_, _| ())
    });
    refused("final results", |_, rows| rows.final_results());
}

#[test]
fn one_update_must_not_reach_a_join_through_the_store_that_its_other_side_reads() {
    let says = "`materialize` each side";
    refused(says, |_, rows| rows.join(&rows, |_, _| ()));
    refused(says, |_, rows| {
        rows.filter(|_, _| true).outer_join(&rows.map_values(|_, _| 0), |_, _| ())
    });
    refused(says, |_, rows| rows.left_join(&rows.materialize(ROWS), |_, _| ()));
    refused(says, |_, rows| rows.materialize(ROWS).join(&rows, |_, _| ()));
    refused(says, |it, rows| Kind::Inner.tables(&table(it, &LEFT), &rows).join(&rows, |_, _| ()));
    refused(says, |it, rows| {
        let waiting = rows.loaded_first().wait_for_rows("waiting", Clock::Wall, TEN);
        it.stream(THIRD).join(waiting, |_, row| row).to_table(ROWS).join(&rows, |_, _| ())
    });
}

#[test]
fn a_stream_must_be_able_to_meet_its_table() {
    refused("`repartition(name)`", |it, rows| {
        rekeyed(it.stream(THIRD)).join(rows.loaded_first(), |_, _| ())
    });
    refused("cannot be loaded first", |_, rows| {
        rows.to_stream(Emit::EveryUpdate).join(rows.loaded_first(), |_, _| ())
    });
    refused("cannot be loaded first", |it, _| {
        let counts = rekeyed(stream(it, &LEFT)).group_by_key().count(ROWS);
        stream(it, &LEFT).join(counts.loaded_first(), |_, _| ())
    });
}

#[test]
fn a_wait_must_fit_its_table() {
    let versioned = |it: &Topology| it.table(THIRD, ROWS.versioned(TEN));
    refused("`versioned`", |_, rows| rows.by_event_time::<i64>().grace("waiting", TEN));
    refused("`versioned`", |it, _| versioned(it).by_event_time::<i64>().grace("waiting", 2 * TEN));
    refused("one `grace` or one", |it, _| {
        let rows = versioned(it).by_event_time::<i64>().grace("waiting", TEN);
        rows.wait_for_rows("more", Clock::Wall, TEN)
    });
    refused("cannot be suppressed", |it, _| versioned(it).suppress("waiting", TEN));
}

#[test]
fn a_store_refuses_options_that_it_cannot_keep() {
    refused("neither a time to live", |it, _| it.table(THIRD, ROWS.versioned(TEN).max_entries(1)));
    refused("cannot be `versioned`", |it, _| {
        it.stream(THIRD).group_by_key().count(ROWS.versioned(TEN))
    });
    refused("its one option", |it, _| it.global_table(THIRD, ROWS.time_to_live(Clock::Wall, TEN)));
    refused("no time to live", |it, rows| {
        let store = ROWS.time_to_live(Clock::Wall, TEN);
        it.stream(THIRD).join(rows.loaded_first().wait_for_rows(store, Clock::Wall, TEN), |_, _| ())
    });
}

#[test]
fn names_must_be_legal_and_free() {
    refused("is taken", |it, _| it.global_table(THIRD, "right"));
    refused("is taken", |_, rows| rows.materialize("right"));
    refused("cannot name", |it, _| it.global_table(THIRD, "no spaces"));
    refused("cannot name", |_, rows| rows.join_on(&rows, "no spaces", own_key, |_, _| ()));
    refused("cannot name", |it, _| {
        it.stream(THIRD).join_within(it.stream(THIRD), "a/b", TEN, |_, _| ())
    });
    refused("is taken", |it, rows| {
        by_foreign_key(it, &rows);
        rows.join_on(&rows, "on", own_key, |_, _| ())
    });
}

#[test]
fn both_sides_must_be_of_one_topology() {
    let (says, other) = ("different topologies", Topology::new());
    let (foreign, global) = (table(&other, &LEFT), other.global_table(THIRD, ROWS));
    refused(says, |_, rows| rows.join(&foreign, |_, _| ()));
    refused(says, |_, rows| rows.join_on(&foreign, "on", own_key, |_, _| ()));
    refused(says, |it, _| it.stream(THIRD).join(foreign.loaded_first(), |_, _| ()));
    refused(says, |it, _| {
        it.stream(THIRD).join_within(other.stream(THIRD), "near", TEN, |_, _| ())
    });
    refused(says, |it, _| it.stream(THIRD).join_global(&global, |&key, _| key, |_, _| ()));
    refused(says, |it, _| {
        it.stream(THIRD)
            .process_values("look", global.clone(), |_, value, _, out| out.forward(value))
    });
}
