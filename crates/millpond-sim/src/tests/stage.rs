//! Plays scripted stories, which end in the same checks as a seed does.

use std::sync::Arc;
use std::time::Duration;

use millpond::Guarantee::{self, ExactlyOnce};
use millpond_broker::{Action, ApiKey, Gate};
use millpond_kafka::{Group, GroupConfig};

use crate::check::settling::comes_to_rest;
use crate::feeder::{Feeder, bystander};
use crate::random::Random;
use crate::run::run;
use crate::shape::{APPLICATION, Shape};
use crate::workloads;
use crate::world::World;

pub(super) const SESSION: Duration = Duration::from_secs(3);

pub(super) fn passes<Story: Future<Output = ()> + Send + 'static>(
    input: &str,
    guarantee: Guarantee,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) {
    passes_with(input, guarantee, |shape| shape, story);
}

pub(super) fn passes_with<Story: Future<Output = ()> + Send + 'static>(
    input: &str,
    guarantee: Guarantee,
    change: fn(Shape) -> Shape,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) {
    play(input, guarantee, change, story).for_each(|violation| assert_eq!(violation, None));
}

pub(super) fn stops_with<Story: Future<Output = ()> + Send + 'static>(
    message: &str,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) {
    for violation in play("lines", ExactlyOnce, |shape| shape, story) {
        assert!(violation.as_ref().is_some_and(|it| it.contains(message)), "{violation:?}");
    }
}

/// Runs a story on the workload that reads `input`, under several orders of events.
fn play<Story: Future<Output = ()> + Send + 'static>(
    input: &str,
    guarantee: Guarantee,
    change: fn(Shape) -> Shape,
    story: impl Fn(Arc<World>, Arc<Feeder>) -> Story,
) -> impl Iterator<Item = Option<String>> {
    let shape = move |random: &Random| Shape {
        workloads: workloads::ALL.iter().copied().filter(|it| it.input() == input).collect(),
        partitions: 2,
        keys: 12,
        workers: vec![1; 3],
        standbys: 0,
        has_fixed_ids: true,
        max_latency_ms: 1,
        commit_interval: millis(100),
        heartbeat_interval: millis(100),
        session_timeout: SESSION,
        request_timeout: millis(2000),
        transaction_timeout: millis(20_000),
        cleanup_delay: Duration::from_mins(10),
        guarantee,
        ..Shape::pick(random)
    };
    (0..4).map(move |seed| run(seed, true, |random| change(shape(random)), &story).violation)
}

pub(super) async fn start(world: &Arc<World>, machine: usize) {
    world.machines[machine].start(world);
    world.judge(comes_to_rest(world).await);
}

pub(super) async fn feed(world: &World, feeder: &Feeder) {
    feeder.touch_every_key();
    world.judge(comes_to_rest(world).await);
}

pub(super) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(super) async fn hold_first_join(world: &World) -> Gate {
    let gate = Gate::new();
    world.traps.catch(ApiKey::DescribeGroups, Action::Pass).await.unwrap();
    world.traps.catch(ApiKey::JoinGroup, Action::HoldRequest(gate.clone())).await.unwrap();
    gate
}

pub(super) fn outsider(world: &Arc<World>) -> Group {
    let config = GroupConfig {
        group: APPLICATION.to_owned(),
        client_id: "outsider".to_owned(),
        protocol: "millpond".to_owned(),
        session_timeout: SESSION,
        rebalance_timeout: SESSION,
    };
    Group::new(&bystander(world), config)
}
