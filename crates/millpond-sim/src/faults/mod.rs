//! What goes wrong. Each fault repairs itself before it ends, and gives `None` if it found no target.

mod cluster;
mod disks;
mod processes;
mod requests;

use std::sync::Arc;

use crate::feeder::Feeder;
use crate::world::World;

macro_rules! faults {
    ($($(#[$meaning:meta])* $name:ident,)*) => {
        /// A kind of fault.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($(#[$meaning])* $name,)*
        }

        impl Fault {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

faults! {
    /// An instance is killed, and restarted on its disk.
    Kill,
    /// Likewise, just before or after one step of a commit, a rebalance or a restore.
    KillAtRequest,
    /// An instance is stopped, now and then killed as it closes, and restarted.
    Stop,
    /// An instance starts on an idle machine.
    Join,
    /// A whole process stands still, often past its timeouts, and then goes on.
    Freeze,
    /// Likewise, while it waits for a reply.
    FreezeAtRequest,
    /// One worker, or the restore thread, stands still.
    StalledThread,
    /// An instance loses its session in the middle of a commit, and nobody can fence it.
    Eviction,
    /// A connection breaks before a request is applied.
    DroppedRequest,
    /// A connection breaks after a request is applied.
    DroppedReply,
    /// A request gets a passing error, whether or not it was applied.
    FailedRequest,
    /// One instance's requests of one kind fail for a while.
    Embargo,
    /// A request is applied late, often after its sender has tried again and moved on.
    LateRequest,
    /// A connection breaks, and a request on it is applied long after its retry.
    DuplicateRequest,
    /// A reply comes late.
    LateReply,
    /// A machine's link is cut, in one direction or in both.
    Cut,
    /// A node stops for a while.
    NodeRestart,
    /// A partition gets a new leader.
    MovedLeader,
    /// Groups or transactions get a new coordinator.
    MovedCoordinator,
    /// Every node stops for ten minutes.
    Outage,
    /// Markers follow their transactions late.
    LateMarkers,
    /// The brokers forget idle producers.
    ExpiredProducers,
    /// Producer epochs are about to overflow.
    EpochOverflow,
    /// A changelog is compacted, or the topic of a table that is loaded first.
    Compaction,
    /// An instance is killed, and restarted on an empty disk.
    WipedDisk,
    /// An instance is killed, and restarted on an old copy of its disk.
    StaleDisk,
    /// A store is damaged, even while it is open.
    DamagedDisk,
    /// Writes to a disk fail for a while.
    FullDisk,
    /// A machine's wall clock jumps, either way.
    ClockJump,
    /// A transaction in the input aborts.
    AbortedInput,
}

impl Fault {
    /// How many times less often than others a run has it. An outage takes long to simulate.
    pub(crate) fn rarity(self) -> usize {
        if self == Self::Outage { 6 } else { 1 }
    }

    pub(crate) fn delays_writes(self) -> bool {
        use Fault::*;
        matches!(
            self,
            Freeze | FreezeAtRequest | Eviction | Embargo | LateRequest | DuplicateRequest | Cut
        )
    }

    pub(crate) async fn inject(self, world: &Arc<World>, feeder: &Feeder) {
        let strike = Strike { world, fault: self };
        match self {
            Self::Kill => strike.kill().await,
            Self::KillAtRequest => strike.kill_at_request().await,
            Self::Stop => strike.stop().await,
            Self::Join => strike.join(),
            Self::Freeze => strike.freeze().await,
            Self::FreezeAtRequest => strike.freeze_at_request().await,
            Self::StalledThread => strike.stall_thread().await,
            Self::Eviction => strike.evict().await,
            Self::DroppedRequest => strike.drop_request().await,
            Self::DroppedReply => strike.drop_reply().await,
            Self::FailedRequest => strike.fail_request().await,
            Self::Embargo => strike.embargo().await,
            Self::LateRequest => strike.delay_request().await,
            Self::DuplicateRequest => strike.duplicate_request().await,
            Self::LateReply => strike.delay_reply().await,
            Self::Cut => strike.cut().await,
            Self::NodeRestart => strike.restart_node().await,
            Self::MovedLeader => strike.move_leader(),
            Self::MovedCoordinator => strike.move_coordinator(),
            Self::Outage => strike.stop_cluster().await,
            Self::LateMarkers => strike.delay_markers().await,
            Self::ExpiredProducers => strike.expire_producers(),
            Self::EpochOverflow => strike.overflow_epochs(),
            Self::Compaction => strike.compact(),
            Self::WipedDisk => strike.wipe_disk().await,
            Self::StaleDisk => strike.roll_disk_back().await,
            Self::DamagedDisk => strike.damage_store(),
            Self::FullDisk => strike.fill_disk().await,
            Self::ClockJump => strike.jump_clock(),
            Self::AbortedInput => {
                let has_aborted = feeder.transact().await.unwrap_or(false);
                has_aborted.then(|| strike.fired("a transaction"))
            }
        };
    }
}

/// One injection of a fault.
struct Strike<'a> {
    world: &'a Arc<World>,
    fault: Fault,
}

impl Strike<'_> {
    /// Call this only once the fault has found its target.
    fn fired(&self, target: impl std::fmt::Display) {
        self.world.trace.note(format_args!("FAULT {:?}: {target}", self.fault));
        *self.world.fired.lock().entry(self.fault).or_default() += 1;
    }

    /// A time that is as likely to be within the timeouts as to be past some of them.
    fn spell(&self) -> std::time::Duration {
        let World { random, shape, .. } = &**self.world;
        match random.within(0..=3) {
            0 => random.millis(1..=300),
            1 => random.between(shape.request_timeout / 2, shape.request_timeout * 2),
            2 => random.between(shape.session_timeout / 2, shape.session_timeout * 2),
            _ => random.millis(2000..=7000),
        }
    }
}
