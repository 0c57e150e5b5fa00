//! Watermarks and processing time.

use yarnflow_dataflow::process::{KeyContext, Process};
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::window::Windows;
use yarnflow_dataflow::{
    Aggregations, Collector, Result, Stream, Timestamp, WatermarkGenerator, Watermarks,
};

use crate::ms;

/// The start and the count of windows of 10 ms.
fn counts(timed: Stream<i64>) -> Stream<(i64, u64)> {
    let counts = timed.window_all(Windows::tumbling(ms(10))).count();
    counts.map(|(window, count)| (window.start.as_millis(), count))
}

#[test]
fn a_record_that_is_exactly_as_old_as_the_disorder_allows_is_not_late() -> Result<()> {
    let mut job = TestJob::with_parallelism(3, |times: Stream<i64>| {
        counts(times.event_time(|time| *time, Watermarks::bounded(ms(5))))
    })?;
    [14, 9].into_iter().try_for_each(|time| job.send(time))?;
    assert_eq!(job.output(), []);
    [15, 9].into_iter().try_for_each(|time| job.send(time))?;
    assert_eq!((job.output(), job.counter("late_records")), (vec![(0, 1)], 1));
    Ok(())
}

/// Takes each odd time as a watermark.
#[derive(Clone)]
struct Punctuated(Timestamp);

impl WatermarkGenerator<i64> for Punctuated {
    fn observe(&mut self, record: &i64, time: Timestamp) {
        if record % 2 == 1 {
            self.0 = time;
        }
    }

    fn watermark(&mut self) -> Timestamp {
        self.0
    }
}

#[test]
fn a_custom_generator_moves_time_and_cannot_turn_it_back() -> Result<()> {
    let mut job = TestJob::new(|times: Stream<i64>| {
        counts(times.event_time(|time| *time, Watermarks::custom(Punctuated(Timestamp::MIN))))
    })?;
    [2, 100].into_iter().try_for_each(|time| job.send(time))?;
    assert_eq!(job.output(), []);
    [9, 1, 4].into_iter().try_for_each(|time| job.send(time))?;
    assert_eq!((job.output(), job.counter("late_records")), (vec![(0, 2)], 2));
    Ok(())
}

#[test]
fn processing_time_windows_follow_the_clock_across_a_restart() -> Result<()> {
    let mut job = TestJob::new(|numbers: Stream<i64>| counts(numbers.processing_time()))?;
    job.send(0)?;
    job.advance_clock(ms(9))?;
    job.restart(2)?;
    job.send(0)?;
    assert_eq!(job.output(), []);
    job.advance_clock(ms(1))?;
    job.send(0)?;
    assert_eq!(job.output(), [(0, 2)]);
    assert_eq!(job.finish()?, [(10, 1)]);
    Ok(())
}

#[test]
fn records_keep_their_times_when_one_fans_out_over_many_batches() -> Result<()> {
    let mut job = TestJob::with_parallelism(2, |times: Stream<i64>| {
        let timed = times.event_time(|time| *time, Watermarks::bounded(ms(100)));
        let copies = timed.flat_map(|time| [time, time]).flat_map(|time| 0..time * 100);
        counts(copies.filter(|copy| copy % 2 == 0))
    })?;
    [25, 0, 3, 11].into_iter().try_for_each(|time| job.send(time))?;
    let mut counts = job.finish()?;
    counts.sort_unstable();
    assert_eq!(counts, [(0, 300), (10, 1100), (20, 2500)]);
    Ok(())
}

fn in_a_year() -> i64 {
    (Timestamp::now() + ms(365 * 86_400_000)).as_millis()
}

#[test]
fn a_time_far_ahead_of_the_clock_is_counted_and_makes_no_record_late() -> Result<()> {
    let mut job = TestJob::new(|times: Stream<i64>| {
        counts(times.event_time(|time| *time, Watermarks::ascending()))
    })?;
    let future = in_a_year();
    [1, future, 2, 10].into_iter().try_for_each(|time| job.send(time))?;
    assert_eq!(job.output(), [(0, 2)]);
    assert_eq!([job.counter("future_records"), job.counter("late_records")], [1, 0]);
    assert_eq!(job.finish()?, [(10, 1), (future / 10 * 10, 1)]);
    Ok(())
}

#[test]
fn a_stored_watermark_far_ahead_of_the_clock_is_forgotten() -> Result<()> {
    for windows in [Windows::tumbling(ms(10)), Windows::session(ms(10))] {
        let mut job = TestJob::new(move |timed: Stream<u8>| {
            timed.window_all(windows).count().map(|(_, count)| count)
        })?;
        let future = in_a_year();
        job.send_at(future, 0)?;
        job.watermark(future - 1)?;
        job.restart(2)?;
        [1, 2].into_iter().try_for_each(|time| job.send_at(time, 0))?;
        job.watermark(20)?;
        assert_eq!((job.output(), job.finish()?), (vec![2], vec![1]));
    }
    Ok(())
}

/// Emits the watermark for each record.
struct Watch;

impl Process<u8, u8> for Watch {
    type Out = i64;

    fn process(&mut self, _: u8, cx: &mut KeyContext<u8>, out: &mut Collector<i64>) -> Result<()> {
        out.emit(cx.watermark().as_millis());
        Ok(())
    }
}

#[test]
fn a_process_function_keeps_its_watermark_across_a_restart() -> Result<()> {
    let mut job = TestJob::new(|keys: Stream<u8>| keys.key_by(|key| key).process(|_| Ok(Watch)))?;
    job.watermark(50)?;
    job.restart(3)?;
    job.watermark(10)?;
    (0..9).try_for_each(|key| job.send(key))?;
    assert_eq!(job.output(), [50; 9]);
    Ok(())
}
