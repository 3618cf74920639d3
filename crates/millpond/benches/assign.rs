//! How long the leader takes to place 10,000 tasks on 200 instances: `cargo bench --bench assign`.

// The assignor is private, and needs nothing else from its crate.
#[allow(dead_code, unused_imports)]
#[path = "../src/assign/mod.rs"]
mod assign;

use std::collections::BTreeMap;
use std::time::Instant;

use assign::{Duty, Holding, Member, SubTopologyInfo, assign};
use millpond_core::task::TaskId;

const TASKS: i32 = 10_000;
const INSTANCES: usize = 200;
const ZONES: usize = 3;

fn main() {
    println!("sub-topologies  standbys      cold  one joins  one dies");
    for sub_topologies in [1, 10, 500] {
        for standbys in [0, 1, 2] {
            print!("{sub_topologies:>14}  {standbys:>8}");
            let instance = |index| instance(index, sub_topologies, standbys);
            let mut members: Vec<_> = (0..INSTANCES).map(instance).collect();
            for (duties, member) in timed(&members).into_iter().zip(&mut members) {
                member.tasks =
                    duties.into_iter().map(|(task, duty)| (task, holding(&duty))).collect();
            }
            members.push(instance(INSTANCES));
            timed(&members);
            timed(&members[1..INSTANCES]);
            println!();
        }
    }
}

fn timed(members: &[Member]) -> Vec<BTreeMap<TaskId, Duty>> {
    let began = Instant::now();
    let duties = assign(members);
    print!("{:>7} ms", began.elapsed().as_millis());
    duties
}

fn instance(index: usize, sub_topologies: i32, standbys: usize) -> Member {
    let partitions = TASKS / sub_topologies;
    let sub_topology = |at| {
        let name = format!("topic-{at}");
        (
            name.clone(),
            SubTopologyInfo { inputs: vec![(name, partitions)], logged_tasks: partitions },
        )
    };
    Member {
        process: format!("instance-{index}"),
        workers: 1 + index % 4,
        standbys,
        zone: Some(format!("zone-{}", index % ZONES)),
        sub_topologies: (0..sub_topologies).map(sub_topology).collect(),
        ..Member::default()
    }
}

fn holding(duty: &Duty) -> Holding {
    let standby = *duty == Duty::Standby;
    Holding { owned: !standby, incoming: false, standby, caught_up: true, offset: Some(1) }
}
