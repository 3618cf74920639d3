//! How far event time may go behind a topic that the application writes itself.
//!
//! Many tasks write such a topic, and one of them may race through a backlog. So each instance
//! surveys the committed offsets and *then* the ends of the logs, and works out a floor that no
//! writer is still behind. A reader applies it once it has read up to the end that was noted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::{Clock, Clocks, OffsetMetadata, UNKNOWN};
use crate::plan::{Layout, Plan};
use crate::task::TaskId;

/// A reader that is far behind keeps only some of the frontiers ahead of it.
const MAX_MARKS: usize = 64;

/// A topic that the application writes, and that leads to an event clock, or to a table that is
/// loaded first.
#[derive(Debug)]
pub(crate) struct Link {
    pub(crate) topic: Arc<str>,
    pub(crate) leads_to_clock: bool,
    pub(crate) writers: Vec<Writer>,
}

/// A step that writes a [`Link`].
#[derive(Debug)]
pub(crate) struct Writer {
    /// An index into the plan's sub-topologies.
    pub(crate) sub: usize,
    /// The topics whose records reach it.
    pub(crate) fed_by: Vec<Arc<str>>,
    /// The names of the clocks that they may pass on the way.
    pub(crate) clocks: Vec<String>,
}

/// What is known of all that lies upstream of a point in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frontier {
    /// No writer is still working through earlier times.
    pub(crate) time: i64,
    /// All input that existed at this wall-clock time has come through.
    pub(crate) as_of_ms: i64,
    /// The number of the survey that noted that input. Unlike the wall clock, it never goes back.
    pub(crate) survey: i64,
    /// Before this wall-clock time, input may have been kept away by an outage.
    pub(crate) since_ms: i64,
    /// The input has ended, and every window upstream has closed.
    pub(crate) has_ended: bool,
}

impl Frontier {
    pub(crate) const UNKNOWN: Self =
        Self { time: UNKNOWN, as_of_ms: i64::MIN, survey: -1, since_ms: 0, has_ended: false };
    pub(crate) const CLEAR: Self =
        Self { time: i64::MAX, as_of_ms: i64::MAX, survey: i64::MAX, since_ms: 0, has_ended: true };

    /// The frontier of two flows together.
    pub(crate) fn meet(self, other: Self) -> Self {
        Self {
            time: self.time.min(other.time),
            as_of_ms: self.as_of_ms.min(other.as_of_ms),
            survey: self.survey.min(other.survey),
            since_ms: self.since_ms.max(other.since_ms),
            has_ended: self.has_ended && other.has_ended,
        }
    }
}

/// Frontiers, each waiting for a reader to reach its offset.
#[derive(Debug, Default)]
pub(crate) struct Marks {
    ahead: VecDeque<(i64, Frontier)>,
    reached: Option<(i64, Frontier)>,
}

impl Marks {
    pub(crate) fn push(&mut self, offset: i64, frontier: Frontier) {
        while self.ahead.pop_back_if(|(earlier, _)| *earlier >= offset).is_some() {}
        if self.ahead.len() == MAX_MARKS {
            self.ahead = self.ahead.drain(..).step_by(2).collect();
        }
        self.ahead.push_back((offset, frontier));
    }

    /// The frontier for a reader at `position`.
    pub(crate) fn reach(&mut self, position: i64) -> Option<Frontier> {
        while let Some(mark) = self.ahead.pop_front_if(|(offset, _)| *offset <= position) {
            self.reached = Some(mark);
        }
        let (offset, frontier) = self.reached?;
        let has_ended = frontier.has_ended && offset == position && self.ahead.is_empty();
        Some(Frontier { has_ended, ..frontier })
    }
}

type Partition = (Arc<str>, i32);

/// For each input: an offset, and the frontier of a reader that has reached it.
pub type Frontiers = BTreeMap<Partition, (i64, Frontier)>;

/// A committed offset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// The next offset to read.
    pub offset: i64,
    /// What was committed with it.
    pub metadata: OffsetMetadata,
}

/// One look at the application's inputs, whose fields were found out in this order.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// How many the instance had begun before.
    pub number: i64,
    /// The wall clock.
    pub at_ms: i64,
    /// What the group has committed.
    pub committed: BTreeMap<Partition, Committed>,
    /// The high watermark of each partition.
    pub ends: BTreeMap<Partition, i64>,
}

/// A task that keeps the windows and timers behind a topic from moving on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeHold {
    /// The topic that the task writes.
    pub topic: Arc<str>,
    /// The task. It has a backlog, is not running, or still has an open window or a timer.
    pub task: TaskId,
    /// The event time that readers are held at, or `None` if they cannot move at all yet.
    pub floor: Option<i64>,
}

/// Turns surveys into frontiers.
#[derive(Debug, Default)]
pub struct Floors {
    /// For each input, the frontiers that its committed offset has yet to reach.
    marks: BTreeMap<Partition, Marks>,
    frontiers: Frontiers,
    holds: Vec<TimeHold>,
    since_ms: i64,
}

impl Floors {
    /// The names of the inputs that must be surveyed for floors alone.
    pub fn topics(plan: &Plan) -> impl Iterator<Item = &Arc<str>> {
        let topics = plan.inputs().map(|input| &input.topic);
        topics.filter(|&topic| {
            let writers = plan.links.iter().flat_map(|link| &link.writers);
            let mut clocks = plan.sub_topologies.iter().flat_map(|sub| &sub.timelines);
            plan.is_link(topic)
                || writers.flat_map(|writer| &writer.fed_by).any(|it| it == topic)
                || clocks.any(|clock| {
                    clock.fed_by.contains(topic) && clock.fed_by.iter().any(|it| plan.is_link(it))
                })
        })
    }

    /// Notes that Kafka was away until `wall_ms`. Producers could not write either, so the quiet
    /// until then does not count towards an idle timeout.
    pub fn note_outage(&mut self, wall_ms: i64) {
        self.since_ms = wall_ms;
    }

    /// Takes in a survey. With `may_end`, input that has been read to its end counts as finished.
    pub fn update(&mut self, plan: &Plan, layout: &Layout, survey: &Survey, may_end: bool) {
        // A writer that has been through all that was there holds back no time that was seen by then.
        let (latest, since_ms) = (latest_by_flow(plan, layout, survey), self.since_ms);
        let outside = |topic: &Arc<str>| Frontier {
            time: latest.get(layout.input_of(topic)).copied().unwrap_or(UNKNOWN),
            as_of_ms: survey.at_ms,
            survey: survey.number,
            since_ms,
            has_ended: may_end,
        };
        self.holds.clear();
        for (partition, &end) in survey.ends.iter().filter(|((it, _), _)| !plan.is_link(it)) {
            let outside = outside(&partition.0);
            self.marks.entry(partition.clone()).or_default().push(end, outside);
            self.frontiers.insert(partition.clone(), (end, Frontier { time: i64::MAX, ..outside }));
        }
        for link in &plan.links {
            let (mut frontier, mut holder) = (outside(&link.topic), None);
            for writer in &link.writers {
                let sub = &plan.sub_topologies[writer.sub];
                for partition in 0..layout.task_count(sub) {
                    let inputs = writer
                        .fed_by
                        .iter()
                        .flat_map(|it| layout.topics_of(it))
                        .filter(|it| partition < layout.partitions(it));
                    let inputs = inputs.map(|topic| (Arc::clone(topic), partition));
                    let reached = inputs.map(|at| self.reach(plan, survey, link, writer, at));
                    let reached = reached.fold(Frontier::CLEAR, Frontier::meet);
                    if reached.time < frontier.time {
                        holder = Some(TaskId::new(&sub.name, partition));
                    }
                    frontier = frontier.meet(reached);
                }
            }
            self.holds.extend(holder.filter(|_| link.leads_to_clock).map(|task| TimeHold {
                topic: Arc::clone(&link.topic),
                task,
                floor: Some(frontier.time).filter(|&time| time != UNKNOWN),
            }));
            for (partition, &end) in survey.ends.iter().filter(|((it, _), _)| *it == link.topic) {
                self.marks.entry(partition.clone()).or_default().push(end, frontier);
                self.frontiers.insert(partition.clone(), (end, frontier));
            }
        }
    }

    /// What the last survey says to readers.
    pub fn frontiers(&self) -> &Frontiers {
        &self.frontiers
    }

    /// Who held time back at the last survey.
    pub fn holds(&self) -> &[TimeHold] {
        &self.holds
    }

    /// How far a writer has come through one input.
    fn reach(
        &mut self,
        plan: &Plan,
        survey: &Survey,
        link: &Link,
        writer: &Writer,
        input: Partition,
    ) -> Frontier {
        let Some(Committed { offset, metadata }) = survey.committed.get(&input) else {
            return Frontier::UNKNOWN;
        };
        let Clocks { readings, written, .. } = &metadata.clocks;
        let reached = self.marks.get_mut(&input).and_then(|marks| marks.reach(*offset));
        let mut frontier = reached.unwrap_or(Frontier::UNKNOWN);
        // Behind another link, what it wrote says nothing: a writer further up may be racing.
        if !plan.is_link(&input.0) {
            frontier.time = frontier.time.max(*written.get(&*link.topic).unwrap_or(&UNKNOWN));
        }
        for reading in writer.clocks.iter().filter_map(|name| readings.get(name)) {
            frontier.time = frontier.time.min(reading.held.unwrap_or(i64::MAX));
            frontier.has_ended &= !reading.is_open;
        }
        frontier
    }
}

impl Survey {
    /// Whether all input has been processed, and every window has closed.
    pub fn is_finished(&self, plan: &Plan, layout: &Layout) -> bool {
        let clocks = plan.sub_topologies.iter().flat_map(|sub| &sub.timelines);
        let clocks: Vec<_> = clocks.filter(|it| it.clock == Clock::Event).collect();
        self.ends.iter().all(|(partition, &end)| {
            self.committed.get(partition).is_some_and(|Committed { offset, metadata }| {
                let mut fed = clocks
                    .iter()
                    .filter(|clock| clock.fed_by.contains(layout.input_of(&partition.0)));
                let readings = &metadata.clocks.readings;
                *offset >= end && fed.all(|it| readings.get(&it.name).is_some_and(|it| !it.is_open))
            })
        })
    }
}

/// For each topic, the latest time among those that links and clocks connect it with. Another flow
/// may be live while this one replays the past.
fn latest_by_flow<'p>(
    plan: &'p Plan,
    layout: &Layout,
    survey: &Survey,
) -> BTreeMap<&'p Arc<str>, i64> {
    let links = plan.links.iter().map(|link| {
        link.writers.iter().flat_map(|writer| &writer.fed_by).chain([&link.topic]).collect()
    });
    let clocks = plan.sub_topologies.iter().flat_map(|sub| &sub.timelines);
    let mut flows = Vec::<BTreeSet<_>>::new();
    for topics in links.chain(clocks.map(|clock| BTreeSet::from_iter(&clock.fed_by))) {
        let joined = flows.extract_if(.., |flow| !flow.is_disjoint(&topics)).flatten();
        let flow = joined.chain(topics.iter().copied()).collect();
        flows.push(flow);
    }
    let mut latest = BTreeMap::new();
    for flow in flows {
        let inputs =
            survey.committed.iter().filter(|((topic, _), _)| flow.contains(layout.input_of(topic)));
        let time = inputs.map(|(_, it)| latest_time(&it.metadata)).fold(UNKNOWN, i64::max);
        latest.extend(flow.into_iter().map(|topic| (topic, time)));
    }
    latest
}

fn latest_time(metadata: &OffsetMetadata) -> i64 {
    let Clocks { readings, written, .. } = &metadata.clocks;
    let seen = readings.values().map(|reading| reading.seen);
    seen.chain(written.values().copied()).fold(metadata.input_time, i64::max)
}
