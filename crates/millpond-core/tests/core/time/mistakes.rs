//! What is refused when a timed topology is built.

use std::time::Duration;

use millpond_core::processor::{Stores, Timers};
use millpond_core::testing::TestDriver;
use millpond_core::{
    Clock, Emit, Grouped, Hopping, Sessions, Sliding, Store, Stream, Topology, Tumbling, Windows,
    days, millis,
};

use crate::{NUMBERS, assert_says};

type Numbers = Stream<String, i64>;

const ROWS: Store<String, i64> = Store::new("rows");
const TIMERS: Timers<String> = Timers::new("timers", Clock::Event);
const TEN: Duration = millis(10);
const TENS: Windows = Tumbling::of(TEN);

/// The error must name a line from the call's own to the next few, over which it may be wrapped.
#[track_caller]
fn refused<T>(says: &str, build: impl FnOnce(Numbers) -> T) {
    let (topology, caller) = (Topology::new(), std::panic::Location::caller());
    build(topology.stream(NUMBERS));
    let message = TestDriver::new(&topology).unwrap_err().to_string();
    assert_says(&message, &[says]);
    let is_named = |line| message.starts_with(&format!("{}:{line}:", caller.file()));
    assert!((caller.line()..caller.line() + 4).any(is_named), "{message}");
}

#[track_caller]
fn refused_groups<T>(says: &str, build: impl FnOnce(Grouped<String, i64>) -> T) {
    refused(says, |numbers| build(numbers.group_by_key()));
}

#[track_caller]
fn using(numbers: Numbers, name: &str, stores: impl Stores) -> Numbers {
    numbers.process_values(name, stores, |_, number, _, out| out.forward(number))
}

#[test]
fn spans_must_fit_together() {
    let (short, zero) = (Duration::from_micros(999), Duration::ZERO);
    for (says, windows) in [
        ("at least a millisecond", Tumbling::of(short)),
        ("at least a millisecond", Sliding::of(zero)),
        ("cannot advance by 0 ms", Hopping::of(TEN, zero)),
        ("cannot advance by 11 ms", Hopping::of(TEN, millis(11))),
        ("8640000 windows", Hopping::of(days(1), TEN)),
        ("at least 20 ms", TENS.grace(TEN).retention(millis(19))),
        ("at least 20 ms", Sliding::of(TEN).retention(millis(19))),
    ] {
        refused_groups(says, |it| it.window(windows).count(ROWS));
        refused_groups(says, |it| it.cogroup(|| 0, |_, _| ()).window(windows).aggregate(ROWS));
    }
    let brief = Sessions::with_gap(TEN).retention(millis(9));
    refused_groups("at least 10 ms", |it| it.sessions(brief).count(ROWS));
    refused_groups("gap must be", |it| it.sessions(Sessions::with_gap(zero)).count(ROWS));
    refused("at least a millisecond", |it| it.dedup("seen", zero));
    refused("at least a millisecond", |it| it.dedup_by("seen", zero, |_, &id| id));
    refused("retention of at least", |it| using(it, "p", ROWS.windows(zero)));
    refused("interval", |it| {
        it.processor::<_, (), (), _>("p", ()).every(Clock::Wall, zero, |_, _, _| Ok(()))
    });
}

#[test]
fn options_must_suit_their_store() {
    let expiring = || ROWS.time_to_live(Clock::Wall, TEN);
    refused_groups("of zero", |it| it.count(ROWS.time_to_live(Clock::Wall, Duration::ZERO)));
    refused_groups("no entries", |it| it.count(ROWS.max_entries(0)));
    refused_groups("no time to live", |it| it.window(TENS).count(expiring()));
    refused_groups("no time to live", |it| it.count("counts").suppress(expiring(), TEN));
    refused_groups("no `max_entries`", |it| it.window(TENS).count(ROWS.max_entries(5)));
    refused_groups("only the windows", |it| it.count(ROWS).final_results());
    refused_groups("no earlier value", |it| {
        it.count("c").suppress(ROWS, TEN).to_stream(Emit::OnChange)
    });
}

#[test]
fn a_changelog_setting_must_not_delete_live_rows() {
    let with = |name, value| ROWS.changelog_setting(name, value);
    refused_groups("`time_to_live`", |it| it.count(with("retention.ms", "1000")));
    refused_groups("`time_to_live`", |it| it.count(with("retention.bytes", "1000")));
    refused_groups("not what its rows need", |it| it.count(with("cleanup.policy", "delete")));
    refused_groups("timestamps", |it| it.count(with("message.timestamp.type", "LogAppendTime")));
    refused_groups("live for 10 ms", |it| it.window(TENS).count(with("retention.ms", "9")));
    refused_groups("trimmed", |it| it.window(TENS).count(with("retention.bytes", "1000")));

    let topology = Topology::new();
    let harmless =
        with("retention.ms", "10").changelog_setting("cleanup.policy", "delete, compact");
    topology.stream(NUMBERS).group_by_key().window(TENS).count(harmless);
    assert!(TestDriver::new(&topology).is_ok());
}

#[test]
fn timers_need_exactly_one_handler() {
    refused("add `on_timer`", |it| using(it, "p", TIMERS));
    refused("only one `on_timer`", |it| {
        let once = it.processor::<_, (), (), _>("p", ()).on_timer(TIMERS, |_, _, _, _| Ok(()));
        once.on_timer(TIMERS, |_, _, _, _| Ok(())).process(|_, _, _, _| Ok(()))
    });
}

#[test]
fn a_shared_store_is_declared_alike() {
    let (says, texts) = ("other types or options", Store::<String, String>::new("rows"));
    refused(says, |it| using(using(it, "p", ROWS), "q", texts));
    refused(says, |it| using(using(it, "p", ROWS), "q", ROWS.in_memory()));
    refused(says, |it| using(using(it, "p", ROWS), "q", ROWS.windows(TEN)));
    refused(says, |it| using(using(it, "p", ROWS.windows(TEN)), "q", ROWS.windows(days(1))));
    refused("taken by the store", |it| using(it, "p", ROWS).group_by_key().count(ROWS));
    refused("taken by the processor", |it| using(using(it, "p", ()), "p", ()));
}

#[test]
fn steps_must_be_completed() {
    refused_groups("never completed", |it| it.late());
    refused_groups("never aggregated", |it| it.cogroup(|| 0, |_, _| ()));
    refused("repartition(name)", |it| it.group_by(|_, &key| key).cogroup(|| 0, |_, _| ()));
    refused("never completed", |it| it.processor::<_, (), (), _>("p", ()).output::<(), ()>());
}

#[test]
fn clocks_must_fit_in_an_offsets_metadata() {
    refused("40 clocks", |it| (0..40).fold(it, |it, n| it.dedup(format!("seen-{n}"), TEN)));
}
