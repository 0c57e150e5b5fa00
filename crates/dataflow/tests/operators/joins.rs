//! Joins against models that compare every record with every other.

use std::ops::RangeInclusive;

use proptest::prelude::*;
use yarnflow_dataflow::{Either, KeySelector, KeyedStream, Stream};

use crate::script::{Event, Model, check, config, script};
use crate::windows::{self, Panes, lateness, shape};

type Pair = (Event, Event);

fn is_left(event: &Event) -> bool {
    event.choice % 2 == 0
}

fn side(
    events: &Stream<Event>,
    left: bool,
) -> KeyedStream<Event, impl KeySelector<Event, Key = u8> + use<>> {
    events.clone().filter(move |event| is_left(event) == left).key_by(|event| &event.key)
}

pub(crate) fn interval_join(events: Stream<Event>, millis: RangeInclusive<i64>) -> Stream<Pair> {
    side(&events, true).interval_join(side(&events, false), millis)
}

struct Interval {
    millis: RangeInclusive<i64>,
    seen: Vec<Event>,
    watermark: i64,
    late: u64,
}

impl Model for Interval {
    type Row = Pair;

    fn record(&mut self, event: Event) -> Vec<(i64, Pair)> {
        if event.time < self.watermark {
            self.late += 1;
            return Vec::new();
        }
        let others =
            self.seen.iter().filter(|o| o.key == event.key && is_left(o) != is_left(&event));
        let pairs = others
            .map(|other| if is_left(&event) { (event, *other) } else { (*other, event) })
            .filter(|(left, right)| self.millis.contains(&(right.time - left.time)))
            .map(|(left, right)| (left.time.max(right.time), (left, right)))
            .collect();
        self.seen.push(event);
        pairs
    }

    fn watermark(&mut self, time: i64) -> Vec<(i64, Pair)> {
        self.watermark = self.watermark.max(time);
        // As in Flink, a record goes when the watermark reaches its last partner's time, although
        // a partner at exactly that time would not be late. No other pair is ever missed.
        let (millis, watermark) = (&self.millis, self.watermark);
        let reach = |event: &Event| if is_left(event) { *millis.end() } else { -millis.start() };
        self.seen.retain(|event| event.time + reach(event).max(0) > watermark);
        Vec::new()
    }

    fn late_records(&self) -> u64 {
        self.late
    }
}

struct Windowed(Panes);

fn pairs(rows: Vec<(i64, windows::Row)>) -> Vec<(i64, Pair)> {
    let mut pairs = Vec::new();
    for (time, row) in rows {
        let Either::Left((_, events)) = row else { continue };
        let (lefts, rights): (Vec<_>, Vec<_>) = events.into_iter().partition(is_left);
        pairs.extend(lefts.iter().flat_map(|l| rights.iter().map(move |r| (time, (*l, *r)))));
    }
    pairs
}

impl Model for Windowed {
    type Row = Pair;

    fn record(&mut self, event: Event) -> Vec<(i64, Pair)> {
        pairs(self.0.record(event))
    }

    fn watermark(&mut self, time: i64) -> Vec<(i64, Pair)> {
        pairs(self.0.watermark(time))
    }

    fn late_records(&self) -> u64 {
        self.0.late_records()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn interval_joins_agree_with_the_model(
        script in script(),
        lower in -15..15i64,
        length in 0..20i64,
    ) {
        let millis = lower..=lower + length;
        let model = Interval { millis: millis.clone(), seen: vec![], watermark: i64::MIN, late: 0 };
        check(&script, model, move |events| interval_join(events, millis.clone()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..config() })]

    #[test]
    fn window_joins_agree_with_the_model(
        script in script(),
        shape in shape(),
        lateness in lateness(),
    ) {
        check(&script, Windowed(Panes::new(shape, lateness)), move |events| {
            side(&events, true).window_join(side(&events, false), shape.windows(lateness))
        });
    }
}
