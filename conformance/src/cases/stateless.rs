//! Steps that keep nothing.

use super::{Case, LEFT, RIGHT, Text, initial, show};
use crate::restrictions;

pub(super) const CASES: &[Case] = &[
    Case::unary("record-steps", |topology, _| {
        let records = topology.stream(LEFT);
        records.clone().filter(|key, value| show(key) < show(value)).to("filtered");
        records.clone().map(|key, value| (value, key)).to("mapped");
        records.clone().map_values(|value| show(&value).to_uppercase()).to("values");
        records.clone().select_key(|_, value| initial(show(value))).to("keys");
        let both_ways = |key: Text, value: Text| [(key.clone(), value.clone()), (value, key)];
        records.clone().flat_map(both_ways).to("flat");
        let letters = |value: Text| value.unwrap_or_default().chars().map(String::from).collect();
        records.inspect(|_, _| {}).flat_map_values::<Vec<_>>(letters).to("letters");
    }),
    Case::binary("split-and-merge", |topology, _| {
        let split = topology.stream(LEFT).merge(topology.stream(RIGHT)).split();
        split.branch(|_, value| value.is_none()).to("first");
        split.branch(|key, _| show(key).starts_with('a')).to("second");
        split.rest().to("rest");
    }),
    Case::unary("repartition", |topology, _| topology.stream(LEFT).repartition("moved").to("out"))
        .restricted(restrictions::no_null_keys),
];
