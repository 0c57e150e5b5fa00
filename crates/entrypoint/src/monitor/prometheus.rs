//! The whole job's metrics, in Prometheus's text format.

use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use yarnflow_core::JobStatus;
use yarnflow_core::metrics::{LATE_RECORDS, PENDING_RECORDS, TaskTotals};
use yarnflow_core::rest::MASTER_CONTAINER;
use yarnflow_jobmaster::CheckpointStatus;
use yarnflow_process::resident_bytes;
use yarnflow_resourcemanager::Counts;

use super::{Observation, TaskView};
use crate::clock;

type Labels = Vec<(&'static str, String)>;

/// The metrics of one scrape.
struct Sheet(Registry);

impl Sheet {
    fn counter(&mut self, name: &str, help: &str, rows: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in rows {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn gauge(&mut self, name: &str, help: &str, rows: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in rows {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }
}

fn plain(value: impl Into<f64>) -> [(Labels, f64); 1] {
    [(Labels::new(), value.into())]
}

impl Observation {
    pub(crate) fn prometheus(&self, cluster: Counts) -> String {
        // Prometheus keeps `job` for the scrape's own name.
        let job = [("job_id", self.job.id.to_string()), ("job_name", self.job.name.clone())];
        let job = job.into_iter().map(|(name, value)| (name.into(), value.into()));
        let mut sheet = Sheet(Registry::with_prefix_and_labels("yarnflow", job));
        self.add_job(&mut sheet, cluster);
        self.add_checkpoints(&mut sheet);
        self.add_tasks(&mut sheet);
        self.add_operators(&mut sheet);
        let mut text = String::new();
        encode(&mut text, &sheet.0).expect("a string takes any text");
        text
    }

    fn add_job(&self, sheet: &mut Sheet, cluster: Counts) {
        let running = self.job.status == JobStatus::Running;
        sheet.gauge("job_running", "1 while the job's tasks are deployed", plain(running));
        sheet.counter("job_restarts", "Restarts under this master", plain(self.job.restarts));
        sheet.gauge("workers", "Registered workers", plain(cluster.workers));
        sheet.gauge("slots", "Their slots", plain(cluster.slots));
        sheet.gauge("slots_free", "Those that are not leased", plain(cluster.free_slots));
        let workers = self.workers.iter().map(|it| (it.info.id.0.as_str(), it.resident_bytes));
        let memory = [(MASTER_CONTAINER, resident_bytes())].into_iter().chain(workers);
        let memory =
            memory.filter_map(|(id, bytes)| Some((vec![("container", id.into())], bytes? as f64)));
        sheet.gauge("memory_resident_bytes", "Resident memory of each process", memory);
    }

    fn add_checkpoints(&self, sheet: &mut Sheet) {
        let counts = self.job.checkpoints.counts;
        let (completed, failed) = (counts.completed as f64, counts.failed as f64);
        sheet.counter("checkpoints_completed", "With savepoints", plain(completed));
        sheet.counter("checkpoints_failed", "With savepoints", plain(failed));
        let newest = self.checkpoints.iter().find_map(|record| match record.status {
            CheckpointStatus::Completed { size, duration } => {
                Some((size, duration, record.triggered))
            }
            _ => None,
        });
        let Some((size, duration, triggered)) = newest else { return };
        let completed = clock::millis_at(triggered + duration) as f64 / 1e3;
        for (name, value) in [
            ("size_bytes", size as f64),
            ("duration_seconds", duration.as_secs_f64()),
            ("timestamp_seconds", completed),
        ] {
            let name = format!("last_checkpoint_{name}");
            sheet.gauge(&name, "Of the newest completed checkpoint", plain(value));
        }
    }

    fn add_tasks(&self, sheet: &mut Sheet) {
        let tasks: Vec<_> = self.measured().map(|task| (self.labels(task), task)).collect();
        let rows = |value: &dyn Fn(&TaskView) -> Option<f64>| -> Vec<_> {
            tasks.iter().filter_map(|(labels, task)| Some((labels.clone(), value(task)?))).collect()
        };
        let records_in = rows(&|task| Some(task.records_in(self.head_of(task.id.vertex)) as f64));
        sheet.counter("task_records_in", "Records from other tasks", records_in);
        let mut total = |name, help, value: fn(&TaskTotals) -> f64| {
            sheet.counter(name, help, rows(&|task| Some(value(&task.sample.totals))));
        };
        total("task_bytes_in", "Bytes from other tasks", |it| it.bytes_in as f64);
        total("task_records_out", "Records to other tasks", |it| it.records_out as f64);
        total("task_bytes_out", "Bytes to other tasks", |it| it.bytes_out as f64);
        total("task_busy_seconds", "Time in the operators", |it| it.busy.as_secs_f64());
        total("task_idle_seconds", "Time with nothing to do", |it| it.idle.as_secs_f64());
        total("task_blocked_seconds", "Time under backpressure", |it| it.blocked.as_secs_f64());

        let watermark = |task: &TaskView| {
            self.watermark(task).filter(|&time| time != i64::MAX).map(|time| time as f64 / 1e3)
        };
        let now = clock::millis(SystemTime::now()) as f64 / 1e3;
        let lags = rows(&|task| Some(now - watermark(task)?));
        sheet.gauge("task_watermark_seconds", "Event time, since 1970", rows(&watermark));
        sheet.gauge("task_watermark_lag_seconds", "The master's clock less event time", lags);
    }

    fn add_operators(&self, sheet: &mut Sheet) {
        let records = self.measured().flat_map(|task| {
            self.graph.vertex(task.id.vertex).operators.iter().map(|operator| {
                let labels =
                    vec![("operator", operator.name.clone()), ("id", operator.id.to_string())];
                (labels, task.records_in(operator.id) as f64)
            })
        });
        sheet.counter("operator_records_in", "Records given to an operator's tasks", records);

        let (mut late, mut pending, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for ((operator, name), value) in self.counters() {
            let (operator, value) = (("operator", operator.to_owned()), value as f64);
            match name {
                LATE_RECORDS => late.push((vec![operator], value)),
                PENDING_RECORDS => pending.push((vec![operator], value)),
                _ => own.push((vec![operator, ("name", name.to_owned())], value)),
            }
        }
        sheet.counter("operator_late_records", "Records that came too late for a window", late);
        sheet.gauge("operator_pending_records", "Records that a source has yet to read", pending);
        sheet.counter("operator_counter", "The job's own counters", own);
    }

    fn measured(&self) -> impl Iterator<Item = &TaskView> {
        self.tasks().filter(|task| task.measured)
    }

    fn labels(&self, task: &TaskView) -> Labels {
        vec![
            ("vertex", self.head_of(task.id.vertex).to_string()),
            ("task", self.graph.vertex(task.id.vertex).name()),
            ("subtask", task.id.subtask.to_string()),
        ]
    }
}
