//! The shop's input, and what it must come to, worked out with plain maps.

use std::collections::BTreeMap;

use crate::shop::VISIT_WINDOW_MS;

const CUSTOMERS: usize = 8;
const ORDERS_IN_A_ROUND: i64 = 40;
const ROUND_MS: i64 = 10_000;
/// Longer than any window.
const LULL_MS: i64 = 600_000;

pub(crate) struct Input {
    pub(crate) topic: &'static str,
    pub(crate) key: String,
    pub(crate) value: Option<String>,
    pub(crate) timestamp: i64,
}

#[derive(Default)]
pub(crate) struct Model {
    now: i64,
    unsent: Vec<Input>,
    /// Orders that the next round pays for.
    owed: Vec<String>,
    counts: BTreeMap<String, u32>,
    /// Every order's customer, and its payment if it has one.
    orders: BTreeMap<String, (String, Option<String>)>,
    /// The customers of the orders that have not been deleted.
    rows: BTreeMap<String, String>,
    addresses: BTreeMap<String, String>,
    visits: BTreeMap<(String, i64), u32>,
}

impl Model {
    pub(crate) fn starting_at(now: i64) -> Self {
        Self { now, ..Self::default() }
    }

    pub(crate) fn take_input(&mut self) -> Vec<Input> {
        std::mem::take(&mut self.unsent)
    }

    /// Each round leaves work for the next: open windows, unpaid orders and subscriptions.
    pub(crate) fn round(&mut self) {
        for order in std::mem::take(&mut self.owed) {
            self.pay(order);
        }
        self.move_customers();
        if let Some((order, _)) = self.rows.pop_first() {
            self.send("orders", &order, None);
        }
        for number in 0..ORDERS_IN_A_ROUND {
            self.now += ROUND_MS / ORDERS_IN_A_ROUND;
            let order = self.order("order");
            match number % 3 {
                0 => self.pay(order),
                1 => self.owed.push(order),
                _ => {}
            }
            (0..CUSTOMERS).for_each(|customer| self.visit(customer));
        }
    }

    /// Visits to windows that closed in the last round, which must not open again.
    pub(crate) fn late_visits(&mut self) {
        for customer in (0..CUSTOMERS).map(customer) {
            let timestamp = self.now - 2 * VISIT_WINDOW_MS;
            self.unsent.push(Input {
                topic: "visits",
                key: customer,
                value: Some("late".into()),
                timestamp,
            });
        }
    }

    /// The order at which the application pauses.
    pub(crate) fn last_order(&mut self) {
        self.order("pause");
    }

    /// Moves time on in every partition, so that all earlier windows close.
    pub(crate) fn close_windows(&mut self) {
        self.now += LULL_MS;
        for customer in 0..CUSTOMERS {
            let order = self.order("order");
            self.pay(order);
            self.visit(customer);
        }
    }

    pub(crate) fn counts(&self) -> BTreeMap<String, String> {
        self.counts.iter().map(|(customer, count)| (customer.clone(), count.to_string())).collect()
    }

    pub(crate) fn labels(&self) -> BTreeMap<String, String> {
        let label = |customer| format!("{customer}+{}", self.addresses[customer]);
        self.rows.iter().map(|(order, customer)| (order.clone(), label(customer))).collect()
    }

    pub(crate) fn settled(&self) -> Vec<(String, String)> {
        let orders = self.orders.iter().map(|(order, (customer, payment))| {
            (order.clone(), format!("{customer}+{}", payment.as_deref().unwrap_or("null")))
        });
        orders.collect()
    }

    pub(crate) fn closed_visits(&self) -> Vec<(String, String)> {
        let closed =
            self.visits.iter().filter(|((_, start), _)| start + VISIT_WINDOW_MS <= self.now);
        closed.map(|((key, start), count)| (format!("{key}@{start}"), count.to_string())).collect()
    }

    fn order(&mut self, kind: &str) -> String {
        let number = self.orders.len();
        let (order, customer) = (format!("{kind}-{number:03}"), customer(number % CUSTOMERS));
        self.send("orders", &order, Some(&customer));
        *self.counts.entry(customer.clone()).or_default() += 1;
        self.rows.insert(order.clone(), customer.clone());
        self.orders.insert(order.clone(), (customer, None));
        order
    }

    fn pay(&mut self, order: String) {
        let payment = format!("payment-{}", self.now);
        self.send("payments", &order, Some(&payment));
        self.orders.entry(order).and_modify(|(_, paid)| *paid = Some(payment));
    }

    fn move_customers(&mut self) {
        for customer in (0..CUSTOMERS).map(customer) {
            let address = format!("address-{}", self.now);
            self.send("customers", &customer, Some(&address));
            self.addresses.insert(customer, address);
        }
    }

    fn visit(&mut self, number: usize) {
        self.send("visits", &customer(number), Some("page"));
        let start = self.now - self.now % VISIT_WINDOW_MS;
        *self.visits.entry((customer(number), start)).or_default() += 1;
    }

    fn send(&mut self, topic: &'static str, key: &str, value: Option<&str>) {
        let (key, value) = (key.to_owned(), value.map(str::to_owned));
        self.unsent.push(Input { topic, key, value, timestamp: self.now });
    }
}

fn customer(number: usize) -> String {
    format!("customer-{number}")
}
