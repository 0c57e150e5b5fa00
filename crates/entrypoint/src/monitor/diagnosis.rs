//! Answers "why is it stuck?".

use std::cmp::Reverse;
use std::time::Duration;

use yarnflow_core::JobStatus;
use yarnflow_core::config::keys;
use yarnflow_core::graph::{Operator, TaskId, VertexId};
use yarnflow_core::metrics::{DROPPED_RECORDS, FUTURE_RECORDS, Laggard};
use yarnflow_core::rest::{Diagnosis, Finding, FindingKind};
use yarnflow_core::task::TaskState;
use yarnflow_jobmaster::{CheckpointRecord, CheckpointStatus};

use super::{Observation, REPLY_TIMEOUT, TaskView};

/// For how long a failure is still news after the job runs again.
const RECENT_FAILURE: Duration = Duration::from_secs(60);
const SLOW_CHECKPOINT: Duration = Duration::from_secs(10);
const STALLED_WATERMARK: Duration = Duration::from_secs(5);
/// The share of its time above which a task counts as backpressured. Flink calls that `high`.
const BACKPRESSURED: f64 = 0.5;
/// The share of its time above which a busy task has no room for more records.
const SATURATED: f64 = 0.95;
/// Shares of a shorter time say nothing.
const MIN_WINDOW: Duration = Duration::from_millis(200);

impl Observation {
    /// What holds the job back, the gravest first.
    pub(crate) fn diagnose(&self) -> Diagnosis {
        let mut findings = Vec::new();
        let mut add = |kind, messages: &mut dyn Iterator<Item = String>| {
            findings.extend(messages.map(|message| Finding { kind, message }));
        };
        add(FindingKind::Failure, &mut self.failure().into_iter());
        if !self.job.status.is_terminal() {
            let shortage = self.shortage.iter().map(|why| format!("slots are missing: {why}"));
            add(FindingKind::MissingSlots, &mut { shortage });
            add(FindingKind::SilentWorker, &mut self.silent_workers());
            let checkpoints = [self.failing_checkpoints(), self.slow_checkpoint()];
            add(FindingKind::Checkpoint, &mut checkpoints.into_iter().flatten());
        }
        if self.job.status == JobStatus::Running {
            add(FindingKind::Backpressure, &mut self.vertices().filter_map(|v| self.hold_up(v)));
            add(FindingKind::Watermark, &mut self.vertices().flat_map(|v| self.stalled_time(v)));
        }
        add(FindingKind::DroppedRecords, &mut self.dropped_records());
        add(FindingKind::FutureRecords, &mut self.future_records());
        Diagnosis { state: self.job.status, restarts: self.job.restarts, findings }
    }

    fn failure(&self) -> Option<String> {
        let (at, cause) = self.job.failures.newest()?;
        let ago = at.elapsed().unwrap_or_default();
        match self.job.status {
            JobStatus::Failing | JobStatus::Failed => Some(format!("the job has failed: {cause}")),
            JobStatus::Restarting => Some(format!("the job restarts after a failure: {cause}")),
            JobStatus::Running if ago < RECENT_FAILURE => {
                Some(format!("the job failed {} s ago, and was restarted: {cause}", ago.as_secs()))
            }
            _ => None,
        }
    }

    fn silent_workers(&self) -> impl Iterator<Item = String> {
        self.workers.iter().filter(|worker| worker.unanswered >= REPLY_TIMEOUT).map(|worker| {
            let (info, seconds) = (&worker.info, worker.unanswered.as_secs());
            format!("worker {} at {} has not answered for {seconds} s", info.id, info.address)
        })
    }

    fn failing_checkpoints(&self) -> Option<String> {
        let commits = self.checkpoints.iter().filter(|record| record.checkpoint.kind.commits());
        let since_success =
            commits.take_while(|it| !matches!(it.status, CheckpointStatus::Completed { .. }));
        let mut failed = since_success.filter_map(|record| match &record.status {
            CheckpointStatus::Failed { reason, .. } => Some((record, reason)),
            _ => None,
        });
        let (newest, reason) = failed.next()?;
        let earlier = match failed.count() {
            0 => String::new(),
            count => format!(", as did the {count} before it"),
        };
        let missing = self.first_to_answer(newest).map(|tasks| format!("; it lacked {tasks}"));
        let id = newest.checkpoint.id;
        Some(format!("checkpoint {id} failed{earlier}: {reason}{}", missing.unwrap_or_default()))
    }

    fn slow_checkpoint(&self) -> Option<String> {
        let pending =
            self.checkpoints.first().filter(|it| it.status == CheckpointStatus::InProgress)?;
        let age = Some(self.now - pending.triggered).filter(|&age| age >= SLOW_CHECKPOINT)?;
        Some(format!(
            "checkpoint {} has been in progress for {} s, and waits for {}",
            pending.checkpoint.id,
            age.as_secs(),
            self.first_to_answer(pending).unwrap_or_else(|| "the file system".into())
        ))
    }

    /// The tasks furthest upstream that have not answered. Those after them cannot.
    fn first_to_answer(&self, record: &CheckpointRecord) -> Option<String> {
        self.vertices().find_map(|id| {
            let (vertex, answered) = (self.graph.vertex(id), record.answered.get(&id));
            let missing = vertex.parallelism.saturating_sub(answered.copied().unwrap_or(0));
            (missing > 0).then(|| format!("{missing} task(s) of `{}`", vertex.name()))
        })
    }

    fn hold_up(&self, vertex: VertexId) -> Option<String> {
        let inputs = self.graph.inputs(vertex).map(|edge| self.graph.edge(edge).from);
        let blamed = inputs.into_iter().any(|producer| self.most_blocked(producer).is_some());
        let on_its_own = || self.stuck_task(vertex).or_else(|| self.saturated_task(vertex));
        self.backpressure(vertex).or_else(|| on_its_own().filter(|_| !blamed))
    }

    /// Names a backpressured vertex and its cause, unless that lies further downstream.
    fn backpressure(&self, vertex: VertexId) -> Option<String> {
        let blocked = self.most_blocked(vertex)?;
        let consumers = || self.graph.outputs(vertex).map(|edge| self.graph.edge(edge).to);
        if consumers().any(|consumer| self.most_blocked(consumer).is_some()) {
            return None;
        }
        let tasks = consumers().flat_map(|consumer| self.tasks_of(consumer));
        // A consumer that aligns barriers blocks its faster producers while it waits for the slowest.
        let tasks = tasks.chain(self.tasks_of(vertex).iter().filter(|it| it.busy() > SATURATED));
        let busiest = tasks.max_by(|a, b| a.busy().total_cmp(&b.busy()))?;
        Some(format!(
            "`{}` is backpressured {:.0}% of the time, by {}, which is busy {:.0}% of the time",
            self.graph.vertex(vertex).name(),
            100.0 * blocked.blocked(),
            self.describe(busiest.id),
            100.0 * busiest.busy(),
        ))
    }

    fn most_blocked(&self, vertex: VertexId) -> Option<&TaskView> {
        let blocked = self.working(vertex).filter(|task| task.blocked() > BACKPRESSURED);
        blocked.max_by(|a, b| a.blocked().total_cmp(&b.blocked()))
    }

    /// A task that hangs in the job's code backpressures nobody if its chain holds the source.
    fn stuck_task(&self, vertex: VertexId) -> Option<String> {
        let operators = &self.graph.vertex(vertex).operators;
        let stuck = self.working(vertex).find(|task| {
            (task.recent.idle + task.recent.blocked).is_zero()
                && task.recent.records_out == 0
                && operators.iter().all(|operator| task.recent_records_in(operator.id) == 0)
        })?;
        let (task, seconds) = (self.describe(stuck.id), stuck.recent.busy.as_secs_f64());
        Some(format!("{task} has been busy for the last {seconds:.1} s without moving a record"))
    }

    /// A slow chain that holds the source backpressures nobody. A job that ends is meant to be busy.
    fn saturated_task(&self, vertex: VertexId) -> Option<String> {
        let busiest = self.working(vertex).max_by(|a, b| a.busy().total_cmp(&b.busy()))?;
        (busiest.busy() > SATURATED && !self.graph.bounded).then(|| {
            let (task, percent) = (self.describe(busiest.id), 100.0 * busiest.busy());
            format!("{task} is busy {percent:.0}% of the time, and limits the job's rate")
        })
    }

    fn stalled_time(&self, vertex: VertexId) -> impl Iterator<Item = String> {
        let operators = self.graph.vertex(vertex).operators.iter();
        operators.filter_map(move |operator| {
            let laggards = self
                .working(vertex)
                .filter_map(|task| Some((task, task.operator(operator.id)?.laggard.as_ref()?)));
            let (task, laggard) =
                laggards.min_by_key(|(_, it)| (it.watermark, Reverse(it.stalled)))?;
            // A blocked task cannot read, which is no fault of its splits.
            (laggard.stalled >= STALLED_WATERMARK && task.blocked() <= BACKPRESSURED)
                .then(|| self.explain(operator, task.id, laggard))
        })
    }

    fn explain(&self, operator: &Operator, task: TaskId, laggard: &Laggard) -> String {
        let input = match &laggard.split {
            Some(split) => format!("the split `{split}`"),
            None => "the input".into(),
        };
        let time = match laggard.watermark.map(|it| (it, jiff::Timestamp::from_millisecond(it))) {
            Some((_, Ok(time))) => format!("{time:.3}"),
            Some((millis, Err(_))) => millis.to_string(),
            None => "the beginning of time".into(),
        };
        let cause = match (laggard.silent, laggard.watermark) {
            (true, _) => "it has no new records, and `Watermarks::idle_after` lets time pass it",
            (false, None) => "it has not been read yet",
            (false, Some(_)) => "the times of its records do not advance",
        };
        format!(
            "{input} of {} has held the watermark of `{}` at {time} for {} s: {cause}",
            self.describe(task),
            operator.name,
            laggard.stalled.as_secs(),
        )
    }

    fn dropped_records(&self) -> impl Iterator<Item = String> {
        let lately = self.counted(DROPPED_RECORDS).map(|(operator, count)| {
            format!(
                "`{operator}` has dropped {count} late record(s); allow more disorder in \
                 `Watermarks::bounded`, or take them from `with_late`"
            )
        });
        let earlier = Some(self.job.dropped_earlier).filter(|count| *count > 0);
        lately.chain(earlier.map(|count| {
            format!("the job had dropped {count} late record(s) before its last restart")
        }))
    }

    fn future_records(&self) -> impl Iterator<Item = String> {
        self.counted(FUTURE_RECORDS).map(|(operator, count)| {
            format!(
                "`{operator}` has seen {count} record(s) whose time is further ahead of the clock \
                 than `{}` allows; they do not move the watermark",
                keys::WATERMARK_MAX_AHEAD.name()
            )
        })
    }

    /// Each operator that has raised the counter `name`, with the sum over its tasks.
    fn counted(&self, name: &str) -> impl Iterator<Item = (&str, u64)> {
        let counters = self.counters().into_iter();
        let raised = counters.filter(move |&((_, found), count)| found == name && count > 0);
        raised.map(|((operator, _), count)| (operator, count))
    }

    /// The running tasks of which there is a meaningful measurement.
    fn working(&self, vertex: VertexId) -> impl Iterator<Item = &TaskView> {
        let running = self.tasks_of(vertex).iter();
        running.filter(|it| {
            it.state() == Some(&TaskState::Running) && it.recent.elapsed() >= MIN_WINDOW
        })
    }

    fn describe(&self, task: TaskId) -> String {
        let vertex = self.graph.vertex(task.vertex);
        format!("task `{}` ({}/{})", vertex.name(), task.subtask + 1, vertex.parallelism)
    }
}
