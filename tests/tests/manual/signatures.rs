//! The calls that the manual names in its tables, with the types and lifetimes that programs rely on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use yarnflow::prelude::*;
use yarnflow::process::{
    BroadcastContext, BroadcastProcess, BroadcastState, KeyContext, ListState, MapState, Process,
    StateName, Timer, ValueState,
};
use yarnflow::{Result, testing::TestJob};
use yarnflow_client::{Client, Job, JobHandle, JobResult, JobStatus, Upgrade, UpgradeResult};

const MINUTE: Duration = Duration::from_secs(60);

struct Greeter {
    first: ValueState<String>,
    last: ValueState<String>,
    history: ListState<String>,
    counts: MapState<String, u64>,
}

impl Process<usize, String> for Greeter {
    type Out = String;

    fn process(
        &mut self,
        name: String,
        cx: &mut KeyContext<'_, usize>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        let first: Option<&String> = self.first.get(cx);
        let last: Option<&String> = self.last.get(cx);
        let count: Option<&u64> = self.counts.get(cx, &name);
        let history: Vec<&String> = self.history.iter(cx).collect();
        let counts: Vec<(&String, &u64)> = self.counts.iter(cx).collect();
        out.emit(format!("{first:?} {last:?} {count:?} {history:?} {}", counts.len()));

        self.first.update(cx, |first| first.is_empty().then(|| first.clone_from(&name)));
        self.last.set(cx, name.clone());
        self.history.push(cx, name.clone());
        self.counts.update(cx, name, |count| *count += 1);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        cx: &mut KeyContext<'_, usize>,
        _: &mut Collector<String>,
    ) -> Result<()> {
        let _: (&usize, Option<Timestamp>, Timestamp) = (cx.key(), cx.time(), cx.watermark());
        cx.cancel_timer(timer);
        cx.set_timer(Timer::ProcessingTime(cx.now() + MINUTE));
        self.history.retain(cx, |name: &String| !name.is_empty());
        let _: Option<u64> = self.counts.insert(cx, String::new(), 0);
        let _: Option<u64> = self.counts.remove(cx, &String::new());
        let _: (Option<String>, Vec<String>) = (self.last.take(cx), self.history.take(cx));
        let _: HashMap<String, u64> = self.counts.take(cx);
        Ok(())
    }
}

#[test]
fn values_of_several_states_can_be_borrowed_at_once() -> Result<()> {
    let mut job = TestJob::new(|names: Stream<String>| {
        names.key_by_value(String::len).process(|states| {
            Ok(Greeter {
                first: states.value("first")?,
                last: states.value(StateName::expiring("last", MINUTE))?,
                history: states.list("history")?,
                counts: states.map("counts")?,
            })
        })
    })?;
    ["ann", "bob", "ann"].into_iter().try_for_each(|name| job.send_at(0, name.to_owned()))?;
    assert_eq!(job.output()[2], r#"Some("ann") Some("bob") Some(1) ["ann", "bob"] 2"#);
    Ok(())
}

struct Threshold {
    limit: BroadcastState<u64>,
    total: ValueState<u64>,
}

impl Process<u64, u64> for Threshold {
    type Out = bool;

    fn process(
        &mut self,
        amount: u64,
        cx: &mut KeyContext<'_, u64>,
        out: &mut Collector<bool>,
    ) -> Result<()> {
        // Keyed state can change while broadcast state is in use.
        let limit: Arc<u64> = self.limit.get(cx);
        self.total.update(cx, |total| *total += amount);
        out.emit(self.total.get(cx) > Some(&limit));
        Ok(())
    }
}

impl BroadcastProcess<u64, u64, u64> for Threshold {
    fn on_broadcast(&mut self, limit: u64, cx: &mut BroadcastContext<'_, u64>) -> Result<()> {
        *self.limit.get_mut(cx) = limit;
        Ok(())
    }
}

fn operators(env: &Environment) {
    let numbers =
        || env.source(Sequence::new(0..10)).event_time(|n| *n as i64, Watermarks::ascending());
    let keyed = || numbers().key_by(|n| n);
    let sliding = || Windows::sliding(2 * MINUTE, MINUTE).allowed_lateness(MINUTE);

    let _: Stream<(u64, u64)> = keyed().running().sum(|n| *n);
    let _: Stream<(u64, u64)> = keyed().at_end().reduce(|sum, n| *sum += n);
    let _: Stream<(u64, u64)> = keyed().count_window(2).max(|n| *n);
    let _: Stream<(Window, u64, u64)> = keyed().window(Windows::session(MINUTE)).min(|n| *n);
    let _: Stream<(Window, u64, Vec<u64>)> =
        keyed().window(sliding()).aggregate(aggregate::records());
    let _: Stream<(Window, u64)> = numbers().window_all(sliding()).count();
    let _: Stream<bool> = keyed().process_with_broadcast(numbers(), |states| {
        Ok(Threshold { limit: states.broadcast("limit")?, total: states.value("total")? })
    });
    let _: Stream<u64> = numbers().union(numbers()).rebalance().filter(|n| *n > 0).parallelism(2);
}

async fn control(client: Client, job: Job) -> yarnflow_client::Result<JobResult> {
    let _: usize = client.check(&job).await?.warnings().len();
    let handle: JobHandle = client.deploy(job).await?;
    let _: JobStatus = handle.status().await?;
    let _: String = handle.savepoint(Some("hdfs:///savepoints")).await?;
    let UpgradeResult { job: handle, .. } = handle.upgrade(Upgrade::new().parallelism(8)).await?;
    let _: Option<String> = handle.stop(None).await?;
    client.attach_key("orders").await?.cancel().await
}
