//! Windows of the calendar in a zone.

use std::time::Duration;

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::window::{Window, Windows};
use yarnflow_dataflow::{Aggregations, Date, Result, Stream, Timestamp, Zone};

const HOUR: Duration = Duration::from_secs(3600);

fn sums(windows: Windows) -> impl Fn(Stream<u64>) -> Stream<(Window, u64)> {
    move |numbers| {
        let rows = numbers.key_by_value(|_| 7_u8).window(windows).sum(|number| *number);
        rows.map(|(window, _, sum)| (window, sum))
    }
}

#[test]
fn days_fire_at_local_midnight_across_daylight_saving_and_restarts() -> Result<()> {
    let berlin: Zone = "Europe/Berlin".parse()?;
    let midnight = |day| Date::new(2026, 3, day).unwrap().start(berlin);
    let day = |day| Window { start: midnight(day), end: midnight(day + 1) };
    assert_eq!(midnight(30), Timestamp::from_millis(1_774_821_600_000));

    let mut job = TestJob::with_parallelism(2, sums(Windows::days(berlin).allowed_lateness(HOUR)))?;
    for (time, number) in [(day(28).last(), 1), (midnight(29), 2), (midnight(30) + HOUR / 2, 4)] {
        job.send_at(time, number)?;
    }
    job.restart(3)?;
    job.watermark(day(29).last() - Duration::from_millis(1))?;
    assert_eq!(job.output(), [(day(28), 1)]);
    job.watermark(day(29).last())?;
    assert_eq!(job.output(), [(day(29), 2)]);

    job.restart(1)?;
    job.send_at(midnight(29), 8)?;
    job.send_at(midnight(28), 16)?;
    assert_eq!((job.output(), job.counter("late_records")), (vec![(day(29), 10)], 1));
    assert_eq!(job.finish()?, [(day(30), 4)]);
    Ok(())
}

#[test]
fn months_at_the_ends_of_time_are_cut_off_there() -> Result<()> {
    let mut job = TestJob::new(sums(Windows::months("Asia/Tokyo".parse()?)))?;
    job.send_at(i64::MIN + 1, 1)?;
    job.send_at(i64::MAX - 1, 2)?;
    job.restart(2)?;
    let [(first, 1), (last, 2)] = job.finish()?[..] else { panic!("not two windows") };
    assert_eq!((first.start, last.end), (Timestamp::MIN, Timestamp::MAX));
    Ok(())
}

#[test]
fn another_period_zone_or_offset_is_refused() -> Result<()> {
    let (berlin, paris) = ("Europe/Berlin".parse()?, "Europe/Paris".parse()?);
    let (days, fixed) = (Windows::days(berlin), Windows::tumbling(24 * HOUR));
    for (stored, resumed, reason) in [
        (days, Windows::days(paris), "from days in Europe/Berlin to days in Europe/Paris"),
        (days, Windows::weeks(berlin), "to weeks in Europe/Berlin"),
        (days, days.offset(HOUR), "offset has changed"),
        (days, fixed, "to a fixed size"),
        (fixed, Windows::hours(Zone::UTC), "from a fixed size to hours in UTC"),
    ] {
        let mut job = TestJob::new(sums(stored))?;
        job.send_at(1, 1)?;
        let refusal = TestJob::resume(&job.savepoint()?, 1, sums(resumed)).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
    Ok(())
}
