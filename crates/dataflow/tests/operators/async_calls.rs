//! `map_async`, with calls that end when the test lets them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::window::Windows;
use yarnflow_dataflow::{Aggregations, AsyncCalls, Error, Result, Stream, aggregate};

use crate::{ms, sorted};

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// A service that answers each number from `open_from` upwards.
#[derive(Clone)]
struct Service {
    open_from: watch::Sender<u8>,
}

impl Service {
    fn new() -> Self {
        Self { open_from: watch::Sender::new(u8::MAX) }
    }

    fn call(&self, numbers: Stream<u8>, calls: AsyncCalls) -> Stream<u8> {
        let open_from = self.open_from.clone();
        numbers.map_async(calls, move |n| {
            let mut open_from = open_from.subscribe();
            async move { open_from.wait_for(|first| *first <= n).await.map(|_| n) }
        })
    }

    fn job(&self, calls: AsyncCalls) -> Result<TestJob<u8, u8>> {
        let service = self.clone();
        TestJob::new(move |numbers| service.call(numbers, calls))
    }
}

fn wait_for_output(job: &mut TestJob<u8, u8>, count: usize) -> Result<Vec<u8>> {
    let (mut output, began) = (Vec::new(), Instant::now());
    while output.len() < count {
        assert!(began.elapsed() < WAIT_TIMEOUT, "only {output:?} came");
        thread::yield_now();
        job.advance_clock(Duration::ZERO)?;
        output.extend(job.output());
    }
    Ok(sorted(output))
}

#[test]
fn ordered_results_wait_for_earlier_ones_and_keep_their_times() -> Result<()> {
    let mut job = TestJob::new(|numbers: Stream<i64>| {
        numbers
            .map_async(AsyncCalls::ordered(10, WAIT_TIMEOUT), async |n| {
                tokio::time::sleep(ms(10 * (4 - n))).await;
                Ok::<_, Error>(n)
            })
            .window_all(Windows::tumbling(ms(100)))
            .aggregate(aggregate::records())
            .map(|(window, numbers)| (window.start.as_millis(), numbers))
    })?;
    (0..4).try_for_each(|n| job.send_at(n * 40, n))?;
    assert_eq!(job.finish()?, [(0, vec![0, 1, 2]), (100, vec![3])]);
    Ok(())
}

#[test]
fn unordered_results_overtake_each_other_but_no_watermark() -> Result<()> {
    let service = Service::new();
    let mut job = service.job(AsyncCalls::unordered(10, WAIT_TIMEOUT))?;
    job.send_at(1, 1)?;
    job.send_at(2, 2)?;
    job.watermark(2)?;
    job.send_at(3, 3)?;
    service.open_from.send_replace(2);
    assert_eq!(wait_for_output(&mut job, 1)?, [2]);
    service.open_from.send_replace(1);
    assert_eq!(job.finish()?, [1, 3]);
    Ok(())
}

#[test]
fn calls_in_flight_are_made_again_after_a_restart() -> Result<()> {
    let service = Service::new();
    let mut job = service.job(AsyncCalls::unordered(10, WAIT_TIMEOUT))?;
    (0..8).try_for_each(|n| job.send(n))?;
    service.open_from.send_replace(6);
    assert_eq!(wait_for_output(&mut job, 2)?, [6, 7]);
    job.restart(3)?;
    job.restart(2)?;
    service.open_from.send_replace(0);
    assert_eq!(sorted(job.finish()?), [0, 1, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn no_more_calls_than_the_capacity_are_under_way() -> Result<()> {
    let under_way = Arc::new(AtomicUsize::new(0));
    let mut job = TestJob::new(move |numbers: Stream<u8>| {
        let under_way = Arc::clone(&under_way);
        numbers.map_async(AsyncCalls::unordered(3, WAIT_TIMEOUT), move |_| {
            let under_way = Arc::clone(&under_way);
            under_way.fetch_add(1, Ordering::SeqCst);
            async move {
                tokio::time::sleep(ms(2)).await;
                Ok::<_, Error>(under_way.fetch_sub(1, Ordering::SeqCst))
            }
        })
    })?;
    (0..30).try_for_each(|n| job.send(n))?;
    let counts = job.finish()?;
    assert!(counts.len() == 30 && counts.iter().all(|count| *count <= 3), "{counts:?}");
    Ok(())
}

#[test]
fn a_call_that_takes_too_long_fails_the_job() -> Result<()> {
    let mut job = Service::new().job(AsyncCalls::ordered(1, ms(5)))?;
    let message = job.send(1).and_then(|()| job.finish()).unwrap_err().to_string();
    assert!(message.contains("map_async") && message.contains("longer than 5ms"), "{message}");
    Ok(())
}

#[test]
fn ordered_calls_keep_the_order_of_each_key_across_a_rescale() -> Result<()> {
    let mut job = TestJob::new(|numbers: Stream<i64>| {
        let counts = numbers.key_by_value(|n| n % 2).running().count();
        counts.map_async(AsyncCalls::ordered(20, WAIT_TIMEOUT), async |(key, count)| {
            tokio::time::sleep(ms(60 / count as i64)).await;
            Ok::<_, Error>((key, count))
        })
    })?;
    (0..10).try_for_each(|n| job.send(n))?;
    job.restart(3)?;
    (0..10).try_for_each(|n| job.send(n))?;
    let results = job.finish()?;
    for key in 0..2 {
        let counts = results.iter().filter(|(found, _)| *found == key).map(|(_, count)| *count);
        assert!(counts.eq(1..=10), "{results:?}");
    }
    Ok(())
}

#[test]
fn an_unordered_call_that_has_ended_unseen_before_a_restart_gives_one_result() -> Result<()> {
    let service = Service::new();
    let mut job = service.job(AsyncCalls::unordered(10, WAIT_TIMEOUT))?;
    job.send(1)?;
    service.open_from.send_replace(0);
    let began = Instant::now();
    while service.open_from.receiver_count() > 0 {
        assert!(began.elapsed() < WAIT_TIMEOUT, "the call has not ended");
        thread::yield_now();
    }
    job.restart(1)?;
    assert_eq!(job.finish()?, [1]);
    Ok(())
}
