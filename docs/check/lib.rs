//! Compiles the code in the manual, and checks its generated tables.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../topologies.md")]
struct Topologies;

#[cfg(doctest)]
#[doc = include_str!("../testing.md")]
struct Testing;

#[cfg(doctest)]
#[doc = include_str!("../instances.md")]
struct Instances;

#[cfg(doctest)]
#[doc = include_str!("../time.md")]
struct Time;

#[cfg(doctest)]
#[doc = include_str!("../processors.md")]
struct Processors;

#[cfg(doctest)]
#[doc = include_str!("../small-state.md")]
struct SmallState;

#[cfg(doctest)]
#[doc = include_str!("../joins.md")]
struct Joins;

#[test]
fn the_settings_page_has_the_current_table() {
    let table = millpond::Config::REFERENCE;
    let page = include_str!("../configuration.md");
    assert!(page.contains(table), "put this table in docs/configuration.md:\n\n{table}");
}
