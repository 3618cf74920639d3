//! The topology that is handed over. Its twin is `java/Shop.java`.

use millpond::JoinWindow;
use millpond::prelude::*;

pub(crate) const VISIT_WINDOW_MS: i64 = 3_000;

/// What Java called the count's store, which had no name there.
const COUNTS: &str = "KSTREAM-AGGREGATE-STATE-STORE-0000000002";

pub(crate) const INPUTS: [&str; 4] = ["orders", "payments", "customers", "visits"];
pub(crate) const OUTPUTS: [&str; 5] =
    ["order-counts", "settled", "labels", "visits-on-close", "visits-suppressed"];

/// The internal topics that an order is sent to first.
pub(crate) const FIRST_HOPS: [&str; 2] = [
    "KSTREAM-AGGREGATE-STATE-STORE-0000000002-repartition",
    "addressed-subscription-registration-topic",
];
pub(crate) const SECOND_HOP: &str = "addressed-subscription-response-topic";

/// The changelogs that Java leaves to the broker's retention, and that Millpond trims.
pub(crate) const TRIMMED: [&str; 4] = [
    "on-close-changelog",
    "suppressed-changelog",
    "paid-this-join-store-changelog",
    "paid-outer-other-join-store-changelog",
];

/// The application pauses at each order whose key starts with `pause`.
pub(crate) fn topology(application: &str, pause: impl Fn() + Send + Sync + 'static) -> Topology {
    let topology = Topology::new();
    let name = |topic: &str| format!("{application}-{topic}");
    let input = |topic| Topic::<String, String>::named(name(topic));
    let orders = topology.stream(Topic::<String, Option<String>>::named(name("orders")));
    let placed = orders.clone().filter_map(|_, customer| customer);

    let counts = placed.clone().group_by(|_, customer| customer.clone()).count(COUNTS);
    let counts = counts.to_stream(Emit::Latest).filter_map(|_, count| Some(count?.to_string()));
    counts.to(name("order-counts"));

    let (payments, window) = (topology.stream(input("payments")), JoinWindow::within(seconds(15)));
    let settled =
        placed.left_join_within(payments, "paid", window.grace(seconds(1)), |customer, payment| {
            format!("{customer}+{}", payment.map_or("null", String::as_str))
        });
    settled.to(name("settled"));

    let labels = orders.clone().to_table_with_deletions("order-rows").join_on(
        &topology.table(input("customers"), "customer-rows"),
        "addressed",
        |_, customer| Some(customer.clone()),
        |customer, address| format!("{customer}+{address}"),
    );
    labels.to(name("labels"));

    let visits = topology.stream(input("visits")).group_by_key();
    for store in ["on-close", "suppressed"] {
        let windows = visits.clone().window(Tumbling::of(millis(VISIT_WINDOW_MS.unsigned_abs())));
        let finals = windows.count(store).final_results();
        let finals =
            finals.map(|at, count| (format!("{}@{}", at.key, at.start), count.to_string()));
        finals.to(name(&format!("visits-{store}")));
    }

    orders.filter(|order, _| order.starts_with("pause")).for_each(move |_, _| pause());
    topology
}
