//! Faults of instances.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use millpond_broker::{Action, ApiKey};
use tokio::time::{sleep, timeout};

use super::Strike;
use crate::check::settling::{STOP_DEADLINE, overran_its_close};
use crate::machine::{Machine, Process};

impl Strike<'_> {
    pub(super) async fn kill(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        self.fired(format_args!("m{}", machine.index));
        self.crash(machine, || ()).await
    }

    pub(super) async fn kill_at_request(&self) -> Option<()> {
        let action = self.world.random.pick(&[Action::Disconnect, Action::Pass]);
        let machine = self.spring(self.any_api(), action).await?;
        // The longest wait lets the reply arrive, but not the stores' commit reach the disk.
        sleep(self.world.random.millis(0..=self.world.shape.max_latency_ms + 1)).await;
        self.crash(machine, || ()).await
    }

    pub(super) async fn stop(&self) -> Option<()> {
        let (machine, process) = self.victim()?;
        let random = &self.world.random;
        self.fired(format_args!("m{}", machine.index));
        process.ask_to_stop();
        let patience = if random.one_in(4) { random.millis(0..=300) } else { STOP_DEADLINE };
        let _ = timeout(patience, process.handle.stopped()).await;
        // Its exit is judged first.
        sleep(Duration::from_millis(1)).await;
        if machine.process().is_some_and(|running| Arc::ptr_eq(&running, &process)) {
            if patience == STOP_DEADLINE {
                self.world.judge(overran_its_close(self.world, machine.index));
            }
            machine.kill(self.world);
        }
        self.restart(machine).await
    }

    pub(super) fn join(&self) -> Option<()> {
        let machine = self.world.machines.iter().find(|machine| machine.start(self.world))?;
        self.fired(format_args!("m{}", machine.index));
        Some(())
    }

    pub(super) async fn freeze(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        self.fired(format_args!("m{}", machine.index));
        self.hold_still(machine).await
    }

    pub(super) async fn freeze_at_request(&self) -> Option<()> {
        let machine = self.spring(self.any_api(), Action::Pass).await?;
        self.hold_still(machine).await
    }

    pub(super) async fn stall_thread(&self) -> Option<()> {
        let (machine, process) = self.victim()?;
        let thread = self.world.random.try_pick(&process.host.threads.lock())?;
        let spell = self.spell();
        self.fired(format_args!("m{} for {spell:?}", machine.index));
        self.world.scheduler.suspend(&[thread], sleep(spell)).await;
        Some(())
    }

    /// The instance is back in the group by the time that its commit can go on.
    pub(super) async fn evict(&self) -> Option<()> {
        let (world, session) = (self.world, self.world.shape.session_timeout);
        let victim = self.spring(ApiKey::Produce, Action::Pass).await?.index;
        let away = world.random.between(session, session * 2);
        let stuck = away + world.random.millis(0..=3000);
        let step = world.random.pick(&[ApiKey::Produce, ApiKey::TxnOffsetCommit, ApiKey::EndTxn]);
        world.traps.embargo(victim, ApiKey::Heartbeat, away);
        world.traps.embargo(victim, ApiKey::JoinGroup, away);
        world.traps.embargo(victim, step, stuck);
        for other in (0..world.machines.len()).filter(|&other| other != victim) {
            world.traps.embargo(other, ApiKey::InitProducerId, stuck + Duration::from_secs(1));
        }
        sleep(stuck + Duration::from_secs(1)).await;
        Some(())
    }

    pub(super) fn jump_clock(&self) -> Option<()> {
        let (machine, _) = self.victim()?;
        let random = &self.world.random;
        let by_ms = random.pick(&[-1, 1]) * random.pick(&[2_000, 400_000, 3 * 86_400_000]);
        machine.clock_error_ms.fetch_add(by_ms, Relaxed);
        self.fired(format_args!("m{} by {by_ms} ms", machine.index));
        Some(())
    }

    /// Any machine that has a process.
    pub(super) fn victim(&self) -> Option<(&Machine, Arc<Process>)> {
        let running = self.world.machines.iter().filter_map(|it| Some((it, it.process()?)));
        self.world.random.try_pick(&running.collect::<Vec<_>>())
    }

    /// Kills whatever runs on the machine, does `meanwhile`, and starts it again.
    pub(super) async fn crash(&self, machine: &Machine, meanwhile: impl FnOnce()) -> Option<()> {
        machine.kill(self.world);
        meanwhile();
        self.restart(machine).await
    }

    async fn restart(&self, machine: &Machine) -> Option<()> {
        sleep(self.spell()).await;
        machine.start(self.world).then_some(())
    }

    async fn hold_still(&self, machine: &Machine) -> Option<()> {
        let scheduler = &self.world.scheduler;
        let tasks = scheduler.tasks_of(machine.process()?.host.owner);
        scheduler.suspend(&tasks, sleep(self.spell())).await;
        self.world.trace.note(format_args!("m{} thaws", machine.index));
        Some(())
    }
}
