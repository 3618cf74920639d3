//! All the clocks of one task.

use std::sync::Arc;

use super::{Input, Origin};
use crate::Clock;
use crate::error::{Outcome, state_error};
use crate::plan::{OutputId, SubTopology};
use crate::store::Shelf;
use crate::time::{Alarm, Clocks, Frontier, Purpose, Timeline, UNKNOWN, is_valid};

pub(crate) struct TaskTime {
    /// By index in [`SubTopology::timelines`]. A task lacks those that none of its inputs feed.
    timelines: Vec<Option<Timeline>>,
    /// The largest event time read, from each of the task's inputs.
    read: Vec<i64>,
    /// The largest event time written, for each of [`SubTopology::links`].
    written: Vec<(OutputId, i64)>,
    pub(super) sequence: i64,
    /// Whether there is something to commit, even if no offset has moved.
    pub(super) has_moved: bool,
}

impl TaskTime {
    pub(super) fn new(sub: &SubTopology, inputs: &[Input], clocks: &Clocks, wall_ms: i64) -> Self {
        let read = inputs.iter().map(|input| input.committed_time).collect();
        let timelines = sub.timelines.iter().map(|plan| {
            let inputs = inputs.iter().map(|input| &sub.inputs[input.index]);
            let fed_by = inputs.filter(|input| plan.fed_by.contains(&input.topic));
            let is_held = fed_by.map(|input| input.is_link).reduce(|a, b| a || b)?;
            let reading = clocks.readings.get(&plan.name).copied().unwrap_or_default();
            Some(Timeline::new(plan, reading, is_held, wall_ms))
        });
        let written = sub.links.iter().map(|(output, topic)| {
            (*output, clocks.written.get(&**topic).copied().unwrap_or(UNKNOWN))
        });
        Self {
            timelines: timelines.collect(),
            read,
            written: written.collect(),
            sequence: clocks.sequence,
            // The end of the input is judged by committed clocks, and a tool or Java leaves none.
            has_moved: sub.timelines.iter().any(|plan| plan.clock == Clock::Event),
        }
    }

    #[inline]
    pub(crate) fn timeline(&mut self, index: usize) -> &mut Timeline {
        self.timelines[index].as_mut().expect("a fed clock runs")
    }

    /// The alarms of the clocks that it has, upstream first.
    pub(super) fn alarms<'s>(&self, sub: &'s SubTopology) -> Vec<&'s Arc<dyn Alarm>> {
        let running = sub.timelines.iter().zip(&self.timelines).filter(|(_, it)| it.is_some());
        running.rev().filter_map(|(plan, _)| plan.alarm.as_ref()).collect()
    }

    /// The largest event time that the task has read.
    pub(crate) fn stream_time(&self) -> Option<i64> {
        self.read.iter().copied().max().filter(|&time| time != UNKNOWN)
    }

    pub(super) fn input_time(&self, input: usize) -> i64 {
        self.read[input]
    }

    #[inline]
    pub(crate) fn note_read(&mut self, origin: Origin, wall_ms: i64) {
        let read = &mut self.read[origin.input as usize];
        if origin.timestamp > *read && is_valid(origin.timestamp, wall_ms) {
            *read = origin.timestamp.min(wall_ms).max(*read);
        }
    }

    #[inline]
    pub(crate) fn note_written(&mut self, output: OutputId, time: i64, wall_ms: i64) {
        for (_, written) in self.written.iter_mut().filter(|(link, _)| *link == output) {
            *written = time.min(wall_ms).max(*written);
        }
    }

    /// Holds back the alarms that would send records to a join before its table has loaded.
    pub(super) fn mute_while_loading(&mut self, sub: &SubTopology, inputs: &[Input]) {
        let is_held = |input: &Input| input.waits_for.iter().any(|&at| inputs[at].is_loading);
        for (plan, timeline) in sub.timelines.iter().zip(&mut self.timelines) {
            let Some(timeline) = timeline else { continue };
            let mut fed_by =
                inputs.iter().filter(|it| plan.fed_by.contains(&sub.inputs[it.index].topic));
            timeline.is_muted = plan.waits_for_tables && fed_by.all(is_held);
        }
    }

    /// The first alarm that is due, upstream first.
    #[inline]
    pub(super) fn due<'s>(&self, sub: &'s SubTopology) -> Option<&'s Arc<dyn Alarm>> {
        let rings = |timeline: &Timeline| timeline.is_due() && !timeline.is_muted;
        let due = self.timelines.iter().rposition(|it| it.as_ref().is_some_and(rings))?;
        sub.timelines[due].alarm.as_ref()
    }

    pub(super) fn read_wall_clock(&mut self, sub: &SubTopology, wall_ms: i64) {
        for (plan, timeline) in sub.timelines.iter().zip(&mut self.timelines) {
            if let (Clock::Wall, Some(timeline)) = (plan.clock, timeline) {
                timeline.set(wall_ms);
            }
        }
    }

    /// When the wall clock will next make something due.
    pub(super) fn wakes_at_ms(&self, sub: &SubTopology) -> Option<i64> {
        let timelines = sub.timelines.iter().zip(&self.timelines);
        let on_the_wall = timelines.filter(|(plan, _)| plan.clock == Clock::Wall);
        on_the_wall
            .filter_map(|(_, it)| Some(it.as_ref().filter(|it| !it.is_muted)?.alarm_at))
            .min()
            .filter(|&at| at < i64::MAX)
    }

    /// Moves event clocks by what is known of the tasks upstream.
    ///
    /// No store may hold rows back, or the steps behind it would find them late.
    pub(super) fn follow(
        &mut self,
        sub: &SubTopology,
        inputs: &mut [Input],
        idle_timeout_ms: Option<i64>,
        wall_ms: i64,
    ) {
        let (mut is_upstream_done, mut emitted_to) = (true, i64::MAX);
        for (plan, timeline) in sub.timelines.iter().zip(&mut self.timelines).rev() {
            let (Clock::Event, Some(timeline)) = (plan.clock, timeline) else { continue };
            let inputs = inputs.iter_mut().map(|input| (&sub.inputs[input.index], input));
            let fed_by = inputs.filter(|(it, _)| plan.fed_by.contains(&it.topic));
            let frontiers = fed_by.map(|(it, input)| input.frontier(it.is_link));
            let mut frontier = frontiers.fold(Frontier::CLEAR, Frontier::meet);
            // A floor that leaps makes results due upstream, which must come out before it leaps here.
            if frontier.time != i64::MAX {
                frontier.time = frontier.time.min(emitted_to);
            }
            let (before, was_due) = (timeline.reading, timeline.is_due());
            timeline.follow(plan, frontier, idle_timeout_ms, wall_ms);
            if frontier.has_ended && is_upstream_done {
                timeline.set(timeline.end(plan));
            }
            is_upstream_done &= !timeline.is_due();
            if timeline.is_due() && plan.purpose != Purpose::Upkeep {
                emitted_to = emitted_to.min(if was_due { UNKNOWN } else { before.now });
            }
            self.has_moved |= timeline.reading != before;
        }
    }

    /// What to commit. It expires nothing until [`expire`](Self::expire) says that it has been.
    pub(super) fn seal(
        &mut self,
        sub: &SubTopology,
        stores: &mut [Option<Shelf>],
    ) -> Outcome<Clocks> {
        self.has_moved = false;
        let mut clocks = Clocks::default();
        for (plan, timeline) in sub.timelines.iter().zip(&mut self.timelines) {
            let Some(timeline) = timeline else { continue };
            match plan.store.and_then(|index| stores[index].as_mut()) {
                Some(shelf) => {
                    timeline.seal(plan, shelf.oldest().map_err(state_error)?);
                    shelf.seal(&mut timeline.reading);
                }
                None if plan.clock == Clock::Wall => continue,
                None => timeline.seal(plan, None),
            }
            clocks.readings.insert(plan.name.clone(), timeline.reading);
            if let Some(offset) =
                plan.close_time_offset.filter(|_| timeline.reading.done > 0 && plan.alarm.is_some())
            {
                clocks
                    .close_times
                    .insert(plan.name.clone(), timeline.reading.done.saturating_add(offset));
            }
        }
        let written = sub.links.iter().zip(&self.written);
        clocks.written =
            written.map(|((_, topic), (_, time))| (topic.to_string(), *time)).collect();
        for (plan, shelf) in sub.stores.iter().zip(stores) {
            let lacks_rows =
                |it: &Shelf| it.is_from_own_topic && (!it.has_changelog || it.unseeded.is_some());
            clocks
                .unlogged
                .extend(shelf.as_ref().is_some_and(lacks_rows).then(|| plan.name.clone()));
        }
        if self.sequence != 0 || !sub.timelines.is_empty() || clocks != Clocks::default() {
            self.sequence = self.sequence.wrapping_add(1);
        }
        Ok(Clocks { sequence: self.sequence, ..clocks })
    }

    /// Lets the stores drop what the last seal, which is now committed, has expired.
    pub(super) fn expire(&mut self, sub: &SubTopology, stores: &mut [Option<Shelf>]) {
        for (plan, timeline) in sub.timelines.iter().zip(&self.timelines) {
            let shelf = plan.store.and_then(|index| stores[index].as_mut());
            if let (Some(shelf), Some(Timeline { reading, .. })) = (shelf, timeline) {
                shelf.expire(reading);
                self.has_moved |= shelf.can_trim(reading);
            }
        }
    }
}
