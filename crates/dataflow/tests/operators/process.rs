//! Process functions: state, timers, expiry, side outputs, connected and broadcast streams.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use yarnflow_dataflow::process::{
    BroadcastContext, BroadcastProcess, BroadcastState, KeyContext, ListState, MapState, Process,
    StateName, States, Timer, ValueState,
};
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Collector, Either, Result, Stream, Timestamp};

use crate::script::{Event, Model, check, config, script};
use crate::{ms, sorted};

/// A key; its number of records; those since its last timer; and how often each choice was made.
type Report = (u8, u64, Vec<usize>, BTreeMap<i64, u64>);

/// Each record sets or cancels a timer, and each timer reports its key's state.
struct Reporter {
    count: ValueState<u64>,
    recent: ListState<usize>,
    choices: MapState<i64, u64>,
}

/// The time of a record's timer, and whether the record cancels it. Many records share one.
fn timer_of(event: Event) -> (i64, bool) {
    ((event.time + event.choice) / 3 * 3, event.choice % 4 == 0)
}

/// Some timers set another, which may be due already.
fn follower_of(timer: i64) -> Option<i64> {
    (timer % 2 == 0).then_some(timer + 5)
}

impl Process<u8, Event> for Reporter {
    type Out = Report;

    fn process(
        &mut self,
        event: Event,
        cx: &mut KeyContext<u8>,
        _: &mut Collector<Report>,
    ) -> Result<()> {
        self.count.update(cx, |count| *count += 1);
        self.recent.push(cx, event.id);
        self.choices.update(cx, event.choice, |count| *count += 1);
        self.choices.remove(cx, &(event.choice + 1));
        match timer_of(event) {
            (time, true) => cx.cancel_timer(Timer::EventTime(time.into())),
            (time, false) => cx.set_timer(Timer::EventTime(time.into())),
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        cx: &mut KeyContext<u8>,
        out: &mut Collector<Report>,
    ) -> Result<()> {
        if let Some(next) = follower_of(cx.time().ok_or("a timer has a time")?.as_millis()) {
            cx.set_timer(Timer::EventTime(next.into()));
        }
        let count = *self.count.get(cx).ok_or("a key with a timer has had a record")?;
        let choices = self.choices.iter(cx).map(|(choice, count)| (*choice, *count)).collect();
        out.emit((*cx.key(), count, self.recent.take(cx), choices));
        Ok(())
    }
}

#[derive(Default)]
struct Reports {
    keys: BTreeMap<u8, Report>,
    timers: BTreeSet<(i64, u8)>,
    /// It outlasts a restart.
    watermark: Option<i64>,
}

impl Model for Reports {
    type Row = Report;

    fn record(&mut self, event: Event) -> Vec<(i64, Report)> {
        let (key, count, recent, choices) = self.keys.entry(event.key).or_default();
        (*key, *count) = (event.key, *count + 1);
        recent.push(event.id);
        *choices.entry(event.choice).or_default() += 1;
        choices.remove(&(event.choice + 1));
        match timer_of(event) {
            (time, true) => self.timers.remove(&(time, event.key)),
            (time, false) => self.timers.insert((time, event.key)),
        };
        Vec::new()
    }

    fn watermark(&mut self, watermark: i64) -> Vec<(i64, Report)> {
        let watermark = self.watermark.map_or(watermark, |kept| kept.max(watermark));
        self.watermark = Some(watermark);
        let mut rows = Vec::new();
        while let Some(&(time, key)) = self.timers.first().filter(|(time, _)| *time <= watermark) {
            self.timers.pop_first();
            self.timers.extend(follower_of(time).map(|next| (next, key)));
            let report = self.keys.get_mut(&key).unwrap();
            rows.push((time, report.clone()));
            report.2.clear();
        }
        rows
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn state_and_timers_agree_with_the_model(script in script()) {
        check(&script, Reports::default(), |events| {
            events.key_by(|event| &event.key).process(|states| {
                let (count, recent) = (states.value("count")?, states.list("recent")?);
                Ok(Reporter { count, recent, choices: states.map("choices")? })
            })
        });
    }
}

/// Emits a record's key so many milliseconds later.
struct Alarm;

impl Process<char, (char, i64)> for Alarm {
    type Out = char;

    fn process(
        &mut self,
        (_, delay): (char, i64),
        cx: &mut KeyContext<char>,
        _: &mut Collector<char>,
    ) -> Result<()> {
        cx.set_timer(Timer::ProcessingTime(cx.now() + ms(delay)));
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        cx: &mut KeyContext<char>,
        out: &mut Collector<char>,
    ) -> Result<()> {
        out.emit(*cx.key());
        Ok(())
    }
}

#[test]
fn processing_time_timers_fire_by_the_clock_across_a_restart_and_not_at_the_end() -> Result<()> {
    let mut job = TestJob::new(|alarms: Stream<(char, i64)>| {
        alarms.key_by(|(name, _)| name).process(|_| Ok(Alarm))
    })?;
    for alarm in [('a', 20), ('a', 20), ('b', 10), ('c', 21)] {
        job.send(alarm)?;
    }
    job.advance_clock(ms(10))?;
    assert_eq!(job.output(), ['b']);
    job.restart(3)?;
    job.advance_clock(ms(9))?;
    assert_eq!(job.output(), []);
    job.advance_clock(ms(1))?;
    assert_eq!(job.finish()?, ['a']);
    Ok(())
}

#[test]
fn what_a_processing_time_timer_emits_is_not_late_also_after_a_restart() -> Result<()> {
    let mut job = TestJob::new(|alarms: Stream<(char, i64)>| {
        alarms.key_by(|(name, _)| name).process(|_| Ok(Alarm))
    })?;
    [('a', 10), ('b', 20)].into_iter().try_for_each(|alarm| job.send(alarm))?;
    job.advance_clock(ms(10))?;
    job.watermark(500)?;
    job.restart(2)?;
    job.advance_clock(ms(10))?;
    assert_eq!(job.timed_output(), [(Some(10.into()), 'a'), (Some(501.into()), 'b')]);
    Ok(())
}

/// Stores a number in each kind of state, or without one reports what they hold.
struct Memory(ValueState<u8>, ListState<u8>, MapState<u8, ()>);

type Memories = (Option<u8>, Vec<u8>, Vec<u8>);

impl Process<(), Option<u8>> for Memory {
    type Out = Memories;

    fn process(
        &mut self,
        number: Option<u8>,
        cx: &mut KeyContext<()>,
        out: &mut Collector<Memories>,
    ) -> Result<()> {
        let Self(sum, list, set) = self;
        if let Some(number) = number {
            sum.update(cx, |sum| *sum += number);
            list.push(cx, number);
            set.insert(cx, number, ());
        } else {
            let entries = sorted(set.iter(cx).map(|(entry, ())| *entry).collect());
            out.emit((sum.get(cx).copied(), list.iter(cx).copied().collect(), entries));
        }
        Ok(())
    }
}

fn remember(numbers: Stream<Option<u8>>, name: fn(&'static str) -> StateName) -> Stream<Memories> {
    numbers.key_by_value(|_| ()).process(move |states| {
        Ok(Memory(states.value(name("sum"))?, states.list(name("list"))?, states.map(name("set"))?))
    })
}

fn briefly(numbers: Stream<Option<u8>>) -> Stream<Memories> {
    remember(numbers, |name| StateName::expiring(name, ms(100)))
}

fn recall(job: &mut TestJob<Option<u8>, Memories>, after: i64) -> Result<Memories> {
    job.advance_clock(ms(after))?;
    job.send(None)?;
    Ok(job.output().remove(0))
}

#[test]
fn each_element_expires_by_itself_across_a_restart() -> Result<()> {
    let mut job = TestJob::new(briefly)?;
    job.send(Some(1))?;
    job.advance_clock(ms(60))?;
    job.send(Some(2))?;
    job.restart(2)?;
    assert_eq!(recall(&mut job, 39)?, (Some(3), vec![1, 2], vec![1, 2]));
    assert_eq!(recall(&mut job, 1)?, (Some(3), vec![2], vec![2]));
    assert_eq!(recall(&mut job, 60)?, (None, vec![], vec![]));
    job.send(Some(4))?;
    assert_eq!(recall(&mut job, 0)?, (Some(4), vec![4], vec![4]));
    Ok(())
}

#[test]
fn expired_state_is_freed_without_being_read_and_older_state_gets_a_full_life() -> Result<()> {
    let for_ever = |numbers| remember(numbers, StateName::from);
    let mut job = TestJob::new(for_ever)?;
    job.send(Some(1))?;
    job.advance_clock(ms(500))?;

    let mut job = TestJob::resume(&job.savepoint()?, 1, briefly)?;
    assert_eq!(recall(&mut job, 99)?, (Some(1), vec![1], vec![1]));
    job.advance_clock(ms(1))?;
    // A job without expiry would show anything that was still stored.
    let mut job = TestJob::resume(&job.savepoint()?, 1, for_ever)?;
    assert_eq!(recall(&mut job, 0)?, (None, vec![], vec![]));
    Ok(())
}

/// Gives each order its customer's name, or puts it aside.
struct Enrich(ValueState<String>);

type Customer = (u8, String);

impl Process<u8, Either<u8, Customer>> for Enrich {
    type Out = Either<String, u8>;

    fn process(
        &mut self,
        record: Either<u8, Customer>,
        cx: &mut KeyContext<u8>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        match record {
            Either::Left(id) => {
                out.emit(self.0.get(cx).cloned().map_or(Either::Right(id), Either::Left))
            }
            Either::Right((_, name)) => self.0.set(cx, name),
        }
        Ok(())
    }
}

#[test]
fn connected_streams_share_state_and_a_side_output_is_a_stream_of_its_own() -> Result<()> {
    let mut job = TestJob::with_parallelism(2, |both: Stream<Either<u8, Customer>>| {
        let (orders, customers) = both.split();
        let connected = orders.key_by(|id| id).connect(customers.key_by(|(id, _)| id));
        let (named, unknown) =
            connected.process(|states| Ok(Enrich(states.value("name")?))).split();
        named.union(unknown.map(|id| format!("unknown {id}")))
    })?;
    (0..8).try_for_each(|id| job.send(Either::Right((id, format!("customer {id}")))))?;
    job.restart(3)?;
    [0, 7, 8].into_iter().try_for_each(|id| job.send(Either::Left(id)))?;
    assert_eq!(job.output(), ["customer 0", "customer 7", "unknown 8"]);
    Ok(())
}

/// Emits each key at its record's time, plus the offset of that moment.
struct Shift(BroadcastState<u8>);

impl Process<u8, u8> for Shift {
    type Out = u8;

    fn process(&mut self, _: u8, cx: &mut KeyContext<u8>, _: &mut Collector<u8>) -> Result<()> {
        cx.set_timer(Timer::EventTime(cx.time().unwrap_or(Timestamp::MAX)));
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        cx: &mut KeyContext<u8>,
        out: &mut Collector<u8>,
    ) -> Result<()> {
        out.emit(cx.key() + *self.0.get(cx));
        Ok(())
    }
}

impl BroadcastProcess<u8, u8, u8> for Shift {
    fn on_broadcast(&mut self, step: u8, cx: &mut BroadcastContext<u8>) -> Result<()> {
        *self.0.get_mut(cx) += step;
        Ok(())
    }
}

#[test]
fn every_task_has_the_broadcast_state_also_after_a_restart_with_more_tasks() -> Result<()> {
    type Pipeline = fn(Stream<u8>, Stream<u8>) -> Stream<u8>;
    let keyed: Pipeline = |numbers, steps| {
        let open = |states: &mut States<u8>| Ok(Shift(states.broadcast("offset")?));
        numbers.key_by(|n| n).process_with_broadcast(steps, open)
    };
    let plain: Pipeline = |numbers, steps| {
        let update = |offset: &mut u8, step| {
            *offset += step;
            Ok(())
        };
        numbers.with_broadcast(steps, update, |n, offset, out| {
            out.emit(n + offset);
            Ok(())
        })
    };
    for pipeline in [keyed, plain] {
        let mut job = TestJob::with_parallelism(2, move |both: Stream<Either<u8, u8>>| {
            let (numbers, steps) = both.split();
            pipeline(numbers, steps)
        })?;
        job.send(Either::Right(100))?;
        job.restart(4)?;
        job.send(Either::Right(50))?;
        (0..20).try_for_each(|n| job.send_at(1, Either::Left(n)))?;
        job.watermark(1)?;
        assert_eq!(sorted(job.output()), Vec::from_iter(150..170));
    }
    Ok(())
}
