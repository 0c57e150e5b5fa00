//! Maps with a side output, and with counters.

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Either, Result, Stream};

#[test]
fn a_record_that_fails_is_kept_with_its_reason_and_its_time() -> Result<()> {
    let mut job =
        TestJob::new(|lines: Stream<String>| lines.try_map_or_reject(|it| it.parse::<u8>()))?;
    job.send_at(1, "7".into())?;
    job.send_at(2, "seven".into())?;
    let [(_, Either::Left(7)), (time, Either::Right(rejected))] = &job.timed_output()[..] else {
        panic!("one line is a number, and the next is not");
    };
    assert_eq!((*time, &*rejected.record), (Some(2.into()), "seven"));
    assert_eq!(rejected.reason, "invalid digit found in string");
    Ok(())
}

#[test]
fn the_counters_of_a_maps_tasks_add_up() -> Result<()> {
    let mut job = TestJob::with_parallelism(2, |numbers: Stream<u64>| {
        numbers.map_with_context(|context| {
            let (total, task) = (context.counter("total"), context.subtask());
            Ok(move |number| (total.add(number), task).1)
        })
    })?;
    [10, 20].into_iter().try_for_each(|number| job.send(number))?;
    assert_eq!((job.output(), job.counter("total")), (vec![0, 1], 30));
    Ok(())
}
