//! The `ledger` example as a long-running job on YARN, for faults to happen to.
//!
//! It is watched through its containers' logs and processes, which no fault keeps from answering.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use yarnflow_testbed::{Application, Process, Testbed, binary, wait_for};

use crate::{Launch, Run, assert_ledger_is_exact, hdfs_lines};

const USUAL_LIFETIME: Duration = Duration::from_hours(1);
const RATE: u64 = 50;
const WORKERS: usize = 2;
const COMPLETED: &str = "Completed checkpoint ";

const SETTINGS: [(&str, &str); 5] = [
    ("execution.checkpointing.externalized-checkpoint-retention", "NO_EXTERNALIZED_CHECKPOINTS"),
    ("execution.checkpointing.interval", "500ms"),
    ("restart-strategy.type", "fixed-delay"),
    ("restart-strategy.fixed-delay.attempts", "100000"),
    ("restart-strategy.fixed-delay.delay", "200ms"),
];

/// A running `ledger` with two workers, and its attached client.
#[derive(Debug)]
pub struct Streaming {
    /// The client that submitted it.
    pub client: Run,
    /// Its application's id.
    pub id: String,
    /// Holds its output, checkpoints and savepoints.
    pub root: String,
    /// How many numbers the whole ledger has.
    count: u64,
    bed: Testbed,
}

impl Streaming {
    /// Submits it, and waits for its first checkpoints.
    pub fn start(bed: &Testbed, settings: &[(&str, &str)]) -> Self {
        Self::start_lasting(bed, USUAL_LIFETIME, settings)
    }

    /// As [`Self::start`], with numbers enough for `lifetime`.
    pub fn start_lasting(bed: &Testbed, lifetime: Duration, settings: &[(&str, &str)]) -> Self {
        let job = Self::submit_ledger(bed, &binary("ledger"), lifetime, settings);
        job.await_checkpoints(2);
        job
    }

    /// Submits a copy of the executable, and does not wait for it to run.
    pub fn submit(bed: &Testbed, executable: &Path, settings: &[(&str, &str)]) -> Self {
        Self::submit_ledger(bed, executable, USUAL_LIFETIME, settings)
    }

    /// Submits another job in the same shape. The caller checks its output.
    pub fn submit_other(bed: &Testbed, job: Launch, settings: &[(&str, &str)]) -> Self {
        Self::launch(bed, job, bed.hdfs().unique_path("streaming"), settings)
    }

    fn submit_ledger(
        bed: &Testbed,
        executable: &Path,
        lifetime: Duration,
        settings: &[(&str, &str)],
    ) -> Self {
        let (root, count) = (bed.hdfs().unique_path("streaming"), lifetime.as_secs() * RATE);
        let job = ledger(Launch::new(executable), &root, count, RATE);
        Self { count, ..Self::launch(bed, job, root, settings) }
    }

    fn launch(bed: &Testbed, job: Launch, root: String, settings: &[(&str, &str)]) -> Self {
        let launch = job
            .on_yarn(bed)
            .option(format!("-p{WORKERS}"))
            .set("execution.checkpointing.dir", format!("hdfs://{root}/checkpoints"));
        let mut settings: Vec<_> = settings.iter().chain(&SETTINGS).collect();
        let mut seen = BTreeSet::new();
        settings.retain(|(key, _)| seen.insert(*key));
        let client = settings.iter().fold(launch, |it, (key, value)| it.set(key, value)).spawn();
        Self {
            id: client.wait_for_output("Submitted application "),
            client,
            root,
            count: 0,
            bed: bed.clone(),
        }
    }

    /// Waits for a master to run, and gives the newest.
    #[track_caller]
    pub fn master(&self) -> Process {
        self.wait_for("a master", || self.processes("entrypoint").into_iter().max_by_key(attempt))
    }

    /// Waits for exactly as many workers to run as the job needs.
    #[track_caller]
    pub fn workers(&self) -> Vec<Process> {
        self.wait_for("the job's workers", || {
            Some(self.processes("taskexecutor")).filter(|found| found.len() == WORKERS)
        })
    }

    /// The ids of its [`Self::workers`].
    #[track_caller]
    pub fn worker_ids(&self) -> BTreeSet<u32> {
        self.workers().iter().map(|worker| worker.id).collect()
    }

    /// Waits until a process has exited.
    #[track_caller]
    pub fn await_exit(&self, process: &Process) {
        wait_for(&format!("{} to exit", process.container), || {
            process.directory().is_none().then_some(())
        });
    }

    /// Waits for checkpoints to complete. Of two, the second began after this call.
    #[track_caller]
    pub fn await_checkpoints(&self, count: usize) {
        let target = self.checkpoints() + count;
        self.wait_for("a checkpoint", || (self.checkpoints() >= target).then_some(()));
    }

    /// How many checkpoints its masters have completed.
    pub fn checkpoints(&self) -> usize {
        self.masters_log().matches(COMPLETED).count()
    }

    /// How often its masters have restarted its tasks.
    pub fn restarts(&self) -> usize {
        self.masters_log().matches("Restarting the job").count()
    }

    /// What all of its masters have logged.
    pub fn masters_log(&self) -> String {
        let logs = self.bed.containers(&self.id).into_iter().flat_map(|it| it.logs());
        logs.filter(|(name, _)| name.starts_with("jobmanager")).map(|(_, text)| text).collect()
    }

    /// The path of the directory that the current epoch owns.
    #[track_caller]
    pub fn epoch_directory(&self) -> String {
        let entries = self.bed.hdfs().list(&format!("{}/checkpoints/{}", self.root, self.id));
        let mut epochs = entries.into_iter().filter(|entry| entry.name().starts_with("epoch-"));
        epochs.next().expect("the job's directory has an epoch").path
    }

    /// The path of its staging directory.
    pub fn staging_directory(&self) -> String {
        format!("{}/.yarnflow/{}", self.bed.hdfs().home(), self.id)
    }

    /// The command that stops it with a savepoint.
    pub fn stop(&self) -> Launch {
        let savepoints = format!("hdfs://{}/savepoints", self.root);
        Launch::yarnflow("stop").using(&self.bed).args(["-p", &savepoints, &self.id])
    }

    /// Stops it, and goes on as [`Self::assert_stopped_exactly`].
    #[track_caller]
    pub fn stop_and_assert_exact(self) {
        self.stop().run().succeeded();
        self.assert_stopped_exactly();
    }

    /// Asserts that it stops and leaves nothing behind, and that its output and its savepoint add
    /// up to the whole ledger: a local job resumes from the one, and completes the other.
    #[track_caller]
    pub fn assert_stopped_exactly(self) {
        let (bed, root) = (&self.bed, &self.root);
        let report = self.assert_succeeded();
        let output = format!("{root}/output");
        assert!(!bed.hdfs().list(&output).is_empty(), "the job wrote nothing");

        let savepoint = report.diagnostics.rsplit(' ').next().unwrap_or_default();
        ledger(Launch::example("ledger").using(bed), root, self.count, self.count * 100)
            .set("execution.state-recovery.path", savepoint)
            .run()
            .succeeded();
        assert_ledger_is_exact(&hdfs_lines(bed, &output), self.count);
        bed.hdfs().remove(root);
    }

    /// Asserts that it ends well and leaves nothing behind, and gives YARN's final report.
    #[track_caller]
    pub fn assert_succeeded(&self) -> Application {
        let report = self.bed.yarn().wait_until_ended(&self.id);
        assert_eq!(report.final_status, "SUCCEEDED", "{}", report.diagnostics);
        self.assert_nothing_is_left();
        report
    }

    /// Waits until the ended job has no process, container, staging file or checkpoint.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let (bed, hdfs) = (&self.bed, self.bed.hdfs());
        wait_for("its processes to exit", || bed.processes(&self.id).is_empty().then_some(()));
        wait_for("YARN to hear of that", || {
            (bed.yarn().application(&self.id).running_containers <= 0).then_some(())
        });
        wait_for("its staging to go", || (!hdfs.exists(&self.staging_directory())).then_some(()));
        let left = hdfs.list(&format!("{}/checkpoints", self.root));
        assert!(left.is_empty(), "it has left {left:?}");
    }

    pub(crate) fn processes(&self, name: &str) -> Vec<Process> {
        let mut processes = self.bed.processes(&self.id);
        processes.retain(|process| process.name() == name);
        processes
    }

    /// Gives up as soon as the client has seen the job end.
    #[track_caller]
    fn wait_for<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        wait_for(what, || {
            assert_eq!(self.client.exit_status(), None, "the job ended before {what} was seen");
            probe()
        })
    }
}

fn ledger(launch: Launch, root: &str, count: u64, rate: u64) -> Launch {
    let (count, rate) = (count.to_string(), rate.to_string());
    launch.args(["--count", &count, "--rate", &rate, "--output", &format!("hdfs://{root}/output")])
}

/// The attempt is the last number but one in a container's id.
fn attempt(process: &Process) -> Option<u32> {
    process.container.rsplit('_').nth(1)?.parse().ok()
}
