//! `deduplicate`.

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Result, Stream};

use crate::ms;

fn once(records: Stream<(char, u8)>) -> Stream<(char, u8)> {
    records.key_by(|(id, _)| id).deduplicate(ms(100))
}

#[test]
fn a_key_passes_once_within_its_ttl_also_across_a_rescale() -> Result<()> {
    let mut job = TestJob::new(once)?;
    job.send_at(50, ('a', 1))?;
    job.send_at(60, ('b', 2))?;
    job.restart(3)?;
    job.send_at(10, ('a', 3))?;
    job.send_at(149, ('a', 4))?;
    job.send_at(150, ('a', 5))?;
    // The timer of the first `a` must not forget the second.
    job.watermark(255)?;
    job.send_at(249, ('a', 6))?;
    job.send_at(201, ('b', 7))?;
    let expected = [(50, ('a', 1)), (60, ('b', 2)), (150, ('a', 5)), (201, ('b', 7))];
    assert_eq!(job.timed_output(), expected.map(|(time, record)| (Some(time.into()), record)));
    assert_eq!((job.counter("duplicate_records"), job.counter("late_records")), (3, 0));
    Ok(())
}

#[test]
fn a_key_is_kept_until_its_last_duplicate_is_late_also_after_a_restart() -> Result<()> {
    let mut job = TestJob::new(once)?;
    job.send_at(50, ('a', 1))?;
    job.watermark(248)?;
    job.send_at(149, ('a', 2))?;
    job.watermark(250)?;
    job.restart(2)?;
    job.send_at(149, ('a', 3))?;
    job.send_at(151, ('b', 4))?;
    assert_eq!(job.output(), [('a', 1), ('b', 4)]);
    assert_eq!((job.counter("duplicate_records"), job.counter("late_records")), (1, 1));
    Ok(())
}

#[test]
fn with_processing_time_a_key_expires_by_the_clock() -> Result<()> {
    let mut job = TestJob::new(|records: Stream<_>| once(records.processing_time()))?;
    for (pause, number) in [(0, 1), (99, 2), (1, 3)] {
        job.advance_clock(ms(pause))?;
        job.send(('a', number))?;
    }
    assert_eq!(job.output(), [('a', 1), ('a', 3)]);
    Ok(())
}
