//! The `top` aggregate.

use std::cmp::Reverse;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::window::Windows;
use yarnflow_dataflow::{Aggregations, Result, Stream};

use crate::{ms, sorted};

fn greatest(count: usize) -> impl Fn(Stream<f64>) -> Stream<Vec<f64>> {
    move |numbers| numbers.key_by_value(|_| ()).at_end().top(count, |it| *it).map(|(_, top)| top)
}

#[test]
fn a_nan_ranks_last_wherever_it_arrives() -> Result<()> {
    for position in 0..4 {
        let (mut job, mut numbers) = (TestJob::new(greatest(2))?, vec![1.0, 3.0, 2.0]);
        numbers.insert(position, f64::NAN);
        numbers.into_iter().try_for_each(|number| job.send(number))?;
        assert_eq!(job.finish()?, [[3.0, 2.0]]);
    }
    Ok(())
}

#[test]
fn state_of_a_shorter_list_is_refused() -> Result<()> {
    let mut job = TestJob::new(greatest(2))?;
    job.send(1.0)?;
    let message = TestJob::resume(&job.savepoint()?, 1, greatest(3)).unwrap_err().to_string();
    assert!(message.contains("from `top 2` to `top 3`"), "{message}");
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn each_sliding_window_has_the_head_of_its_sorted_records(
        records in prop::collection::vec((0..40i64, 0..20u8), 0..30),
        count in 0..5usize,
    ) {
        let mut job = TestJob::new(move |numbers: Stream<u8>| {
            let windows = numbers.window_all(Windows::sliding(ms(30), ms(10)));
            windows.top(count, |it| Reverse(*it)).map(|(window, top)| (window.start.as_millis(), top))
        })
        .unwrap();
        records.iter().for_each(|&(time, number)| job.send_at(time, number).unwrap());
        let expected = (-20..40).step_by(10).filter_map(|start| {
            let within = records.iter().filter(|(time, _)| (start..start + 30).contains(time));
            let all = sorted(within.map(|(_, number)| *number).collect());
            (!all.is_empty()).then(|| (start, all.into_iter().take(count).collect()))
        });
        prop_assert_eq!(sorted(job.finish().unwrap()), Vec::from_iter(expected));
    }
}
