//! Windows against models that keep every record of every window.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use proptest::prelude::*;
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::window::{Window, Windows};
use yarnflow_dataflow::{Aggregations, Either, Stream, aggregate};

use crate::script::{Event, Model, check, config, script};
use crate::{ms, sorted};

/// The key, the start and the end.
type Pane = (u8, i64, i64);
/// A pane with its records, or a late record.
pub(crate) type Row = Either<(Pane, Vec<Event>), Event>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Shape {
    Sliding { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
}

impl Shape {
    pub(crate) fn windows(self, lateness: i64) -> Windows {
        let windows = match self {
            Self::Sliding { size, slide, offset } => {
                Windows::sliding(ms(size), ms(slide)).offset(ms(offset))
            }
            Self::Session { gap } => Windows::session(ms(gap)),
        };
        windows.allowed_lateness(ms(lateness))
    }
}

pub(crate) fn shape() -> impl Strategy<Value = Shape> {
    let sliding = |(size, slide, offset)| Shape::Sliding { size, slide, offset };
    prop_oneof![
        (1..15i64, 0..20i64).prop_map(move |(size, offset)| sliding((size, size, offset))),
        (1..15i64, 1..15i64, 0..20i64).prop_map(sliding),
        (15..80i64, 1..5i64, 0..20i64).prop_map(sliding),
        (1..15i64).prop_map(|gap| Shape::Session { gap }),
    ]
}

pub(crate) fn lateness() -> impl Strategy<Value = i64> {
    prop_oneof![Just(0), 1..25i64]
}

pub(crate) struct Panes {
    shape: Shape,
    lateness: i64,
    panes: BTreeMap<Pane, Vec<Event>>,
    watermark: i64,
    late: u64,
}

impl Panes {
    pub(crate) fn new(shape: Shape, lateness: i64) -> Self {
        Self { shape, lateness, panes: BTreeMap::new(), watermark: i64::MIN, late: 0 }
    }

    /// The panes of a record. A session takes in all that it touches.
    fn assign(&mut self, Event { key, time, .. }: Event) -> Vec<Pane> {
        match self.shape {
            Shape::Sliding { size, slide, offset } => (time - size + 1..=time)
                .filter(|start| (start - offset) % slide == 0)
                .map(|start| (key, start, start + size))
                .collect(),
            Shape::Session { gap } => {
                let (mut start, mut end, mut records) = (time, time + gap, Vec::new());
                let touches = |pane: &Pane| pane.0 == key && pane.1 <= time + gap && time <= pane.2;
                for (pane, others) in self.panes.extract_if(.., |pane, _| touches(pane)) {
                    (start, end) = (start.min(pane.1), end.max(pane.2));
                    records.extend(others);
                }
                if !records.is_empty() {
                    self.panes.insert((key, start, end), records);
                }
                vec![(key, start, end)]
            }
        }
    }

    fn row(&self, pane: Pane) -> (i64, Row) {
        (pane.2 - 1, Either::Left((pane, sorted(self.panes[&pane].clone()))))
    }
}

impl Model for Panes {
    type Row = Row;

    fn record(&mut self, event: Event) -> Vec<(i64, Row)> {
        let mut panes = self.assign(event);
        panes.retain(|(_, _, end)| end - 1 + self.lateness > self.watermark);
        if panes.is_empty() && event.time + self.lateness <= self.watermark {
            self.late += 1;
            return vec![(event.time, Either::Right(event))];
        }
        panes.iter().for_each(|pane| self.panes.entry(*pane).or_default().push(event));
        panes.retain(|(_, _, end)| end - 1 <= self.watermark);
        panes.into_iter().map(|pane| self.row(pane)).collect()
    }

    fn watermark(&mut self, time: i64) -> Vec<(i64, Row)> {
        let closes = |(_, _, end): &&Pane| self.watermark < end - 1 && end - 1 <= time;
        let rows = self.panes.keys().filter(closes).map(|pane| self.row(*pane)).collect();
        self.watermark = self.watermark.max(time);
        self.panes.retain(|(_, _, end), _| end - 1 + self.lateness > self.watermark);
        rows
    }

    fn late_records(&self) -> u64 {
        self.late
    }
}

pub(crate) fn rows(events: Stream<Event>, windows: Windows) -> Stream<Row> {
    let windowed = events.key_by(|event| &event.key).window(windows).with_late();
    windowed.aggregate(aggregate::records()).map(|row| match row {
        Either::Left((Window { start, end }, key, events)) => {
            Either::Left(((key, start.as_millis(), end.as_millis()), sorted(events)))
        }
        Either::Right(late) => Either::Right(late),
    })
}

struct Counted {
    size: usize,
    slide: usize,
    seen: BTreeMap<u8, Vec<Event>>,
}

impl Model for Counted {
    type Row = (u8, Vec<Event>);

    fn record(&mut self, event: Event) -> Vec<(i64, Self::Row)> {
        let seen = self.seen.entry(event.key).or_default();
        seen.push(event);
        let last = seen[seen.len().saturating_sub(self.size)..].to_vec();
        let is_due = seen.len().is_multiple_of(self.slide);
        Vec::from_iter(is_due.then_some((event.time, (event.key, last))))
    }

    fn watermark(&mut self, _: i64) -> Vec<(i64, Self::Row)> {
        Vec::new()
    }
}

pub(crate) fn counted(events: Stream<Event>, size: u64, slide: u64) -> Stream<(u8, Vec<Event>)> {
    let windowed = events.key_by(|event| &event.key).sliding_count_window(size, slide);
    windowed.aggregate(aggregate::records())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn time_windows_agree_with_the_model(
        script in script(),
        shape in shape(),
        lateness in lateness(),
    ) {
        let windows = shape.windows(lateness);
        check(&script, Panes::new(shape, lateness), move |events| rows(events, windows));
    }

    #[test]
    fn count_windows_agree_with_the_model(script in script(), size in 1..8u64, slide in 1..8u64) {
        let model = Counted { size: size as usize, slide: slide as usize, seen: BTreeMap::new() };
        check(&script, model, move |events| counted(events, size, slide));
    }
}

#[test]
fn a_window_over_the_whole_stream_has_the_records_of_all_tasks() {
    let total = |numbers: Stream<u8>| {
        numbers.rebalance().map(u64::from).window_all(Windows::tumbling(ms(10))).sum(|n| *n)
    };
    let mut job = TestJob::with_parallelism(3, total).unwrap();
    (1..=10).for_each(|n| job.send_at(i64::from(n), n).unwrap());
    let totals = job.finish().unwrap().into_iter().map(|(_, total)| total);
    assert_eq!(Vec::from_iter(totals), [45, 10]);
}

#[test]
fn windows_at_the_ends_of_time_are_cut_off_there() {
    let shapes = [Shape::Sliding { size: 10, slide: 10, offset: 0 }, Shape::Session { gap: 10 }];
    for shape in shapes {
        let mut job = TestJob::new(move |events| rows(events, shape.windows(5))).unwrap();
        for time in [i64::MIN + 1, i64::MAX - 1] {
            job.send_at(time, Event { id: 0, key: 0, time, choice: 0 }).unwrap();
        }
        job.restart(2).unwrap();
        let holds_its_record = |row: &Row| match row {
            Either::Left(((_, start, end), events)) => (*start..*end).contains(&events[0].time),
            Either::Right(_) => false,
        };
        assert_eq!(Vec::from_iter(job.finish().unwrap().iter().map(holds_its_record)), [true; 2]);
    }
}

/// How often `windows` combines two values for each of many records, ten to a millisecond.
fn combinations_per_record(windows: Windows) -> f64 {
    const RECORDS: i64 = 30_000;
    let calls = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&calls);
    let mut job = TestJob::new(move |batches: Stream<u8>| {
        let calls = Arc::clone(&counted);
        let records = batches.flat_map(|_| [(); 10]).window_all(windows);
        records.reduce(move |(), ()| _ = calls.fetch_add(1, Ordering::Relaxed))
    })
    .unwrap();
    for time in 0..RECORDS / 10 {
        job.send_at(time, 0).unwrap();
        job.watermark(time).unwrap();
    }
    calls.load(Ordering::Relaxed) as f64 / RECORDS as f64
}

#[test]
fn a_record_costs_about_the_same_in_hundreds_of_sliding_windows_as_in_a_tumbling_one() {
    let tumbling = combinations_per_record(Windows::tumbling(ms(1000)));
    let sliding = combinations_per_record(Windows::sliding(ms(1000), ms(3)));
    assert!(sliding < 2.0 * tumbling, "{sliding} against {tumbling}");
}

#[test]
fn a_window_without_time_or_length_is_refused() {
    let refusal = |pipeline: fn(Stream<Event>) -> Stream<Row>| {
        TestJob::new(pipeline).unwrap_err().to_string()
    };
    assert!(refusal(|events| rows(events, Windows::tumbling(ms(0)))).contains("at least 1 ms"));
    let after_the_end = |events: Stream<Event>| {
        let last = events.key_by(|event| &event.key).at_end().reduce(|_, _| {});
        rows(last.map(|(_, event)| event), Windows::session(ms(1)))
    };
    assert!(refusal(after_the_end).contains("call `event_time`"));
}
