//! Adding a processor to a topology.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::graph::{NodeId, ProcessorUse, Role, StoreUse};
use super::{NameOr, Repartition, Stream};
use crate::operator::{Next, NullKeys};
use crate::plan::{Timing, Wiring, punctuation_clock};
use crate::processor::running::{
    CloseHook, Hook, OnRecord, Running, Schedule, StartHook, timer_alarm,
};
use crate::processor::{Binder, Done, Out, Output, Outputs, Stores, Timers, ValueOut};
use crate::task::TaskId;
use crate::time::{Purpose, span_ms};
use crate::{Clock, TopologyError};

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Gives each record to a closure of your own, with [`stores`](crate::processor) and an output.
    ///
    /// If it has stores and keys have changed, records are first repartitioned under `name`. Its
    /// results may have any key, so a later aggregation repartitions.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let parcels = Topology::new().stream(Topic::<String, String>::new("parcels"));
    /// const PLACES: Store<String, String> = Store::new("places");
    /// parcels
    ///     .process("moves", PLACES, |parcel, place, places, out| {
    ///         if let Some(left) = places.get(&parcel)? {
    ///             out.forward(left, -1_i64)?;
    ///         }
    ///         places.put(&parcel, &place)?;
    ///         out.forward(place, 1)
    ///     })
    ///     .to("stock-changes");
    /// ```
    #[track_caller]
    pub fn process<S: Stores, K2: 'static, V2: 'static, Tags>(
        self,
        name: impl NameOr<Repartition<K, V>, Tags>,
        stores: S,
        logic: impl for<'a> Fn(K, V, S::Open<'a>, Out<'a, K2, V2>) -> Done + Send + Sync + 'static,
    ) -> Stream<K2, V2> {
        self.processor(name, stores).process(logic)
    }

    /// Like [`process`](Self::process), for results that keep their record's key and partition.
    #[track_caller]
    pub fn process_values<S: Stores, V2: 'static, Tags>(
        self,
        name: impl NameOr<Repartition<K, V>, Tags>,
        stores: S,
        logic: impl for<'a> Fn(&K, V, S::Open<'a>, ValueOut<'_, 'a, K, V2>) -> Done
        + Send
        + Sync
        + 'static,
    ) -> Stream<K, V2> {
        self.processor(name, stores).process_values(logic)
    }

    /// Starts a processor that also has timers, punctuation, hooks or further outputs.
    pub fn processor<S: Stores, K2, V2, Tags>(
        self,
        name: impl NameOr<Repartition<K, V>, Tags>,
        stores: S,
    ) -> Processor<K, V, S, K2, V2> {
        let mut uses = Vec::new();
        stores.declare(&mut uses);
        let parts = Parts {
            stores,
            outputs: Vec::new(),
            timers: Vec::new(),
            punctuations: Vec::new(),
            on_start: Vec::new(),
            on_close: Vec::new(),
        };
        Processor { stream: self, through: name.declare(), uses, parts }
    }
}

/// A processor that is being put together; see [`Stream::processor`].
///
/// It takes records `K, V`, has the stores `S`, and gives `K2, V2`. All of a task's closures run on
/// one thread, one at a time. Those that a clock sets off run after the record that moved it, and
/// before the next.
#[must_use = "a processor does nothing until `process` or `process_values` completes it"]
pub struct Processor<K, V, S: Stores, K2, V2> {
    stream: Stream<K, V>,
    through: Repartition<K, V>,
    uses: Vec<StoreUse>,
    parts: Parts<S, K2, V2>,
}

/// Gives the step behind a port.
type FindOutput = fn(&Wiring<'_>, NodeId) -> Box<dyn Any + Send + Sync>;

type BindTimers<S, K, V> =
    Box<dyn Fn(&mut Binder<'_, '_>, Arc<Running<S, K, V>>) -> Result<(), TopologyError> + Send>;

struct Parts<S: Stores, K, V> {
    stores: S,
    outputs: Vec<(NodeId, FindOutput)>,
    timers: Vec<BindTimers<S, K, V>>,
    punctuations: Vec<Punctuation<S, K, V>>,
    on_start: Vec<StartHook<S>>,
    on_close: Vec<CloseHook>,
}

struct Punctuation<S: Stores, K, V> {
    clock: Clock,
    interval: i64,
    hook: Hook<i64, S, K, V>,
}

impl<K: 'static, V: 'static, S: Stores, K2: 'static, V2: 'static> Processor<K, V, S, K2, V2> {
    /// Calls `fire` with the key and the time of each of these timers, once, when its clock reaches
    /// that time. They fire earliest first, and results are stamped with the timer's time.
    ///
    /// ```
    /// # use millpond_core::{*, processor::*};
    /// # let pings = Topology::new().stream(Topic::<String, String>::new("pings"));
    /// const SILENCE: Timers<String> = Timers::new("silence", Clock::Wall);
    /// pings
    ///     .processor("watch", SILENCE)
    ///     .on_timer(SILENCE, |host, time, _, out| out.forward(host, time))
    ///     .process(|host, _, silence, out| silence.set(&host, out.wall_clock() + 60_000))
    ///     .to("silent-hosts");
    /// ```
    pub fn on_timer<T: 'static>(
        mut self,
        timers: Timers<T>,
        fire: impl for<'a> Fn(T, i64, S::Open<'a>, Out<'a, K2, V2>) -> Done + Send + Sync + 'static,
    ) -> Self {
        timers.declare(&mut self.uses);
        let hook: Hook<(T, i64), S, K2, V2> =
            Arc::new(move |(key, time), stores, out| fire(key, time, stores, out));
        self.parts.timers.push(Box::new(move |binder, running| {
            let bound = timers.bind(binder)?;
            let (timeline, name) = (bound.0.bytes.timeline, Arc::clone(&bound.0.bytes.name));
            if binder.wiring.set_alarm(timeline, timer_alarm(running, bound, Arc::clone(&hook))) {
                return Ok(());
            }
            Err(binder.wiring.mistake(format!("the timers `{name}` can have only one `on_timer`")))
        }));
        self
    }

    /// Calls `punctuate` in each task, with the clock's time, whenever an `interval` has passed.
    /// Intervals that were missed are not made up for.
    ///
    /// By event time, it runs after the first record, and then when a multiple of `interval` is
    /// reached. By the wall clock, intervals count from when the task opened.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let prices = Topology::new().stream(Topic::<String, f64>::new("prices"));
    /// prices
    ///     .processor("batch", Store::<String, f64>::new("newest"))
    ///     .every(Clock::Wall, seconds(10), |_, newest, out| {
    ///         newest.all().try_for_each(|row| row.and_then(|(item, price)| out.forward(item, price)))?;
    ///         newest.clear()
    ///     })
    ///     .process(|item, price, newest, _| newest.put(&item, &price))
    ///     .to("price-list");
    /// ```
    #[track_caller]
    pub fn every(
        mut self,
        clock: Clock,
        interval: Duration,
        punctuate: impl for<'a> Fn(i64, S::Open<'a>, Out<'a, K2, V2>) -> Done + Send + Sync + 'static,
    ) -> Self {
        let interval = span_ms(interval);
        if interval == 0 {
            self.stream.graph.reject("an interval must be at least a millisecond long");
        }
        self.parts.punctuations.push(Punctuation { clock, interval, hook: Arc::new(punctuate) });
        self
    }

    /// Calls `start` when a task has been restored, before its first record. That happens again
    /// after each move, and after each failed commit.
    pub fn on_start(
        mut self,
        start: impl for<'a> Fn(&TaskId, S::Open<'a>) -> Done + Send + Sync + 'static,
    ) -> Self {
        self.parts.on_start.push(Arc::new(start));
        self
    }

    /// Calls `close` when a task that has started is given up, unless the process is killed.
    ///
    /// Nothing can be committed by then, so it gets no stores.
    pub fn on_close(mut self, close: impl Fn(&TaskId) + Send + Sync + 'static) -> Self {
        self.parts.on_close.push(Arc::new(close));
        self
    }

    /// Adds a further output: the name to [`send`](crate::processor::Info::send) to, and its stream.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let orders = Topology::new().stream(Topic::<String, i64>::new("orders"));
    /// let mut check = orders.processor("check", ());
    /// let (refusals, refused) = check.output::<String, String>();
    /// refused.to("refused-orders");
    /// check
    ///     .process(move |id, cents, (), out| match cents {
    ///         1.. => out.forward(id, cents),
    ///         _ => out.send(refusals, id, format!("{cents} is no price")),
    ///     })
    ///     .to("accepted-orders");
    /// ```
    #[track_caller]
    pub fn output<K3: 'static, V3: 'static>(&mut self) -> (Output<K3, V3>, Stream<K3, V3>) {
        let port = Stream::port(&self.stream.graph, "output").with_changed_keys();
        let find: FindOutput = |wiring, port| Box::new(wiring.made_by::<Next<K3, V3>>(port));
        self.parts.outputs.push((port.node, find));
        (Output(port.node, PhantomData), port)
    }

    /// Completes it, as [`Stream::process`] does.
    #[track_caller]
    pub fn process(
        self,
        logic: impl for<'a> Fn(K, V, S::Open<'a>, Out<'a, K2, V2>) -> Done + Send + Sync + 'static,
    ) -> Stream<K2, V2> {
        self.finish("process", logic).with_changed_keys()
    }

    #[track_caller]
    fn finish(
        self,
        operator: &'static str,
        logic: impl for<'a> Fn(K, V, S::Open<'a>, Out<'a, K2, V2>) -> Done + Send + Sync + 'static,
    ) -> Stream<K2, V2> {
        let Self { mut stream, through, uses, parts } = self;
        let name = through.name().to_owned();
        if !uses.is_empty() {
            stream = stream.placed(through, NullKeys::Write);
        }
        let uses_event_time = parts.punctuations.iter().any(|it| it.clock == Clock::Event);
        let processor = Some(ProcessorUse { name: name.clone(), uses_event_time });
        let ports: Vec<_> = parts.outputs.iter().map(|&(port, _)| port).collect();
        let (role, logic) = (Role::Stateful { stores: uses, processor }, Arc::new(logic));
        let node = stream.graph.add(operator, role, &[stream.node], move |wiring| {
            let (running, event_clocks) = parts.wire(wiring, &name)?;
            Ok(Next::<K, V>::new(OnRecord { running, event_clocks, logic: Arc::clone(&logic) }))
        });
        ports.into_iter().for_each(|port| stream.graph.attach(node, port));
        stream.child(node)
    }
}

impl<K: 'static, V: 'static, S: Stores, V2: 'static> Processor<K, V, S, K, V2> {
    /// Completes it, as [`Stream::process_values`] does.
    ///
    /// Timers and punctuation can give any key, so with them a later aggregation does repartition.
    #[track_caller]
    pub fn process_values(
        self,
        logic: impl for<'a> Fn(&K, V, S::Open<'a>, ValueOut<'_, 'a, K, V2>) -> Done
        + Send
        + Sync
        + 'static,
    ) -> Stream<K, V2> {
        let makes_keys = !self.parts.timers.is_empty() || !self.parts.punctuations.is_empty();
        let results = self.finish("process_values", move |key, value, stores, out| {
            logic(&key, value, stores, ValueOut { out, key: &key })
        });
        if makes_keys { results.with_changed_keys() } else { results }
    }
}

/// A processor's shared part, and the clocks that its records move.
type Wired<S, K, V> = (Arc<Running<S, K, V>>, Vec<usize>);

impl<S: Stores, K: 'static, V: 'static> Parts<S, K, V> {
    fn wire(&self, wiring: &mut Wiring<'_>, name: &str) -> Result<Wired<S, K, V>, TopologyError> {
        let further = self.outputs.iter().map(|&(port, find)| (port, find(wiring, port))).collect();
        let (step, outputs) = (wiring.step(), Outputs { main: wiring.next(), further });
        let mut binder = Binder { wiring, event_clocks: Vec::new() };
        let running = Arc::new(Running { step, stores: self.stores.bind(&mut binder)?, outputs });
        self.timers.iter().try_for_each(|bind| bind(&mut binder, Arc::clone(&running)))?;

        let Binder { wiring, mut event_clocks } = binder;
        for clock in [Clock::Event, Clock::Wall] {
            let by_clock = self.punctuations.iter().filter(|it| it.clock == clock);
            let punctuations: Vec<_> =
                by_clock.map(|it| (it.interval, Arc::clone(&it.hook))).collect();
            let (on_start, on_close) = match clock {
                Clock::Event => Default::default(),
                Clock::Wall => (self.on_start.clone(), self.on_close.clone()),
            };
            if punctuations.is_empty() && on_start.is_empty() && on_close.is_empty() {
                continue;
            }
            let timing = Timing::new(clock, Purpose::Upkeep);
            let timeline = wiring.add_timeline(&punctuation_clock(name), timing, None);
            let running = Arc::clone(&running);
            let schedule = Schedule { running, timeline, punctuations, on_start, on_close };
            wiring.set_alarm(Some(timeline), schedule);
            event_clocks.extend((clock == Clock::Event).then_some(timeline));
        }
        event_clocks.sort_unstable();
        event_clocks.dedup();
        Ok((running, event_clocks))
    }
}

impl<K, V, S: Stores, K2, V2> fmt::Debug for Processor<K, V, S, K2, V2> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Processor").field(&self.through.name()).finish()
    }
}
