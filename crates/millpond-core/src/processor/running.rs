//! A processor as a step, and as the alarms of its clocks.

use std::sync::Arc;

use super::access::Access;
use super::out::Outputs;
use super::timers::BoundTimers;
use super::{Done, Out, Stores};
use crate::Clock;
use crate::error::Outcome;
use crate::operator::{Step, StepId, Sweep};
use crate::store::{Front, Staging, Write};
use crate::task::{Context, TaskId};
use crate::time::Alarm;

/// A closure that is called with `Cue`, the stores and the output.
pub(crate) type Hook<Cue, S, K, V> =
    Arc<dyn for<'a> Fn(Cue, <S as Stores>::Open<'a>, Out<'a, K, V>) -> Done + Send + Sync>;
pub(crate) type StartHook<S> =
    Arc<dyn for<'a> Fn(&TaskId, <S as Stores>::Open<'a>) -> Done + Send + Sync>;
pub(crate) type CloseHook = Arc<dyn Fn(&TaskId) + Send + Sync>;

/// What all of a processor's closures are called with.
pub(crate) struct Running<S: Stores, K, V> {
    pub(crate) step: StepId,
    pub(crate) stores: S::Bound,
    pub(crate) outputs: Outputs<K, V>,
}

impl<S: Stores, K, V> Running<S, K, V> {
    #[inline]
    fn call(
        &self,
        cx: &mut Context<'_>,
        closure: impl for<'a> FnOnce(S::Open<'a>, Out<'a, K, V>) -> Done,
    ) -> Outcome {
        cx.enter(self.step);
        Access::lend(cx, self, |Self { stores, outputs, .. }, access| {
            closure(S::open(stores, access), Out::new(access, outputs))
        })
    }
}

/// Takes the processor's records.
pub(crate) struct OnRecord<S: Stores, K, V, Logic> {
    pub(crate) running: Arc<Running<S, K, V>>,
    pub(crate) event_clocks: Vec<usize>,
    pub(crate) logic: Arc<Logic>,
}

impl<S: Stores, K, V, K2, V2, Logic> Step<K, V> for OnRecord<S, K2, V2, Logic>
where
    Logic: for<'a> Fn(K, V, S::Open<'a>, Out<'a, K2, V2>) -> Done + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        cx.enter(self.running.step);
        for &clock in &self.event_clocks {
            match cx.event_time() {
                Ok(time) => cx.time.timeline(clock).observe(time, cx.wall_ms),
                Err(error) => return cx.epoch.tolerate(error),
            }
        }
        self.running.call(cx, |stores, out| (self.logic)(key, value, stores, out))
    }
}

pub(crate) fn timer_alarm<T: 'static, S: Stores, K: 'static, V: 'static>(
    running: Arc<Running<S, K, V>>,
    BoundTimers(timers): BoundTimers<T>,
    hook: Hook<(T, i64), S, K, V>,
) -> impl Alarm + 'static {
    let (step, store) = (running.step, timers.bytes.clone());
    let remove = move |cx: &mut Context<'_>, timer: Front, _| {
        cx.origin.timestamp = timer.time;
        timers.bytes.stage(cx, &Write::new(&timer.key, None, timer.time), Staging::BLIND)?;
        let key = timers.decode_key(cx.partition, &timer.key)?;
        running.call(cx, |stores, out| hook((key, timer.time), stores, out))
    };
    Sweep { step, store, remove }
}

/// What a processor does by one clock, with no key.
pub(crate) struct Schedule<S: Stores, K, V> {
    pub(crate) running: Arc<Running<S, K, V>>,
    pub(crate) timeline: usize,
    /// Each with its interval.
    pub(crate) punctuations: Vec<(i64, Hook<i64, S, K, V>)>,
    pub(crate) on_start: Vec<StartHook<S>>,
    pub(crate) on_close: Vec<CloseHook>,
}

impl<S: Stores, K, V> Alarm for Schedule<S, K, V> {
    /// Event time is counted from zero, and the wall clock from when the task opened.
    fn ring(&self, cx: &mut Context<'_>) -> Outcome {
        let timeline = cx.time.timeline(self.timeline);
        let (now, done) = (timeline.now(), timeline.reading.done);
        let (origin, done) = match cx.sub.timelines[self.timeline].clock {
            Clock::Event => (0, done),
            Clock::Wall => (timeline.opened_at_ms, done.max(timeline.opened_at_ms)),
        };
        let next = |after: i64, interval: i64| {
            let passed = after.saturating_sub(origin).div_euclid(interval);
            passed.saturating_add(1).saturating_mul(interval).saturating_add(origin)
        };
        let intervals = self.punctuations.iter().map(|&(interval, _)| next(now, interval));
        (timeline.reading.done, timeline.alarm_at) = (now, intervals.min().unwrap_or(i64::MAX));
        cx.origin.timestamp = now;
        let mut due = self.punctuations.iter().filter(|(interval, _)| next(done, *interval) <= now);
        due.try_for_each(|(_, hook)| self.running.call(cx, |stores, out| hook(now, stores, out)))
    }

    fn start(&self, cx: &mut Context<'_>) -> Outcome {
        let task = TaskId::new(&cx.sub.name, cx.partition);
        self.on_start
            .iter()
            .try_for_each(|hook| self.running.call(cx, |stores, _| hook(&task, stores)))
    }

    fn close(&self, cx: &Context<'_>, task: &TaskId) {
        cx.enter(self.running.step);
        self.on_close.iter().for_each(|hook| hook(task));
    }
}
