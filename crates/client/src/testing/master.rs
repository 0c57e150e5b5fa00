//! The master of a fake job. It keeps the records that a real one does, behind the same fence.

use std::error::Error;
use std::future;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::config::keys;
use yarnflow_core::rest::{
    OperationFailure, OperationFailureKind, OperationResult, StoredCheckpoint,
};
use yarnflow_core::{
    CheckpointId, Epilogue, Failure, FailureKind, JobOutcome, JobResult, JobStatus, TriggerId,
    describe,
};
use yarnflow_storage::{
    CheckpointPointer, EpochDirectory, JobDirectory, MANIFEST_FILE, Manifest, POINTER_PREFIX,
    RESULT_FILE, Storage, StoragePath, checkpoint_directory, epoch_of,
};
use yarnflow_yarn::{Address, ApplicationId, ApplicationState, Description, FinalStatus};

use super::world::{Behavior, Command, Commit, Operation, World};
use crate::error::ErrorKind;
use crate::ids;
use crate::savepoint::Purpose;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

struct Master {
    world: Arc<World>,
    id: ApplicationId,
    job: Description,
    storage: Storage,
    /// Only a job with a key or a request id has any.
    records: Option<EpochDirectory>,
    checkpoints: StoragePath,
    /// What the job has last restored or committed.
    state: Option<StoragePath>,
    stopped_at: Option<String>,
}

pub(super) async fn run(
    world: Arc<World>,
    id: ApplicationId,
    directory: Option<StoragePath>,
    checkpoints: StoragePath,
    mut commands: UnboundedReceiver<Command>,
) {
    drop(world.is_queue_full.subscribe().wait_for(|is_full| !is_full).await);
    world.delay().await;
    let Some(job) = world.state.lock().staged.get(&id).cloned() else {
        return world.end(
            id,
            ApplicationState::Failed,
            FinalStatus::Failed,
            "Its files are gone.".into(),
        );
    };
    let mut starts = false;
    world.update(id, |application| {
        let report = &mut application.report;
        starts = !report.state.is_terminal();
        if starts {
            (report.state, report.containers) = (ApplicationState::Running, 2);
            (report.master, report.diagnostics) =
                (Some(Address { host: "fake".into(), port: 8081 }), String::new());
        }
    });
    let (storage, checkpoints) = (world.storage(), checkpoints.join(&job.graph.id.to_string()));
    let mut master = Master {
        world,
        id,
        job,
        storage,
        records: None,
        checkpoints,
        state: None,
        stopped_at: None,
    };
    if starts && let Some(outcome) = master.run(directory, &mut commands).await.transpose() {
        master.finish(outcome.unwrap_or_else(|error| failed(describe(&*error)))).await;
    }
}

fn failed(cause: String) -> JobOutcome {
    JobOutcome::Failed(Failure::new(FailureKind::Unrecoverable, cause))
}

impl Master {
    /// Gives `None` if the application is killed.
    async fn run(
        &mut self,
        directory: Option<StoragePath>,
        commands: &mut UnboundedReceiver<Command>,
    ) -> Result<Option<JobOutcome>> {
        self.restore(directory).await?;
        let executable = self.job.config.get(&keys::TASKEXECUTOR_EXECUTABLE).unwrap_or_default();
        let behavior = self.world.state.lock().behaviors.get(Path::new(&executable)).cloned();
        match behavior.unwrap_or_default() {
            Behavior::Runs => self.world.update(self.id, |it| it.status = JobStatus::Running),
            Behavior::Finishes => return self.reach_end().await.map(Some),
            Behavior::Fails(cause) => return Ok(Some(failed(cause))),
        }
        let interval = self.job.config.checkpoint_interval();
        let (mut due, mut runs) = (interval.map(|_| Instant::now()), true);
        let mut may_restart = self.job.config.get(&keys::RESTART_BEFORE_CHECKPOINT);
        loop {
            let tick = async {
                match due.filter(|_| runs) {
                    Some(due) => sleep_until(due).await,
                    None => future::pending().await,
                }
            };
            let command = tokio::select! {
                biased;
                command = commands.recv() => command,
                () = tick => {
                    self.store(BarrierKind::Checkpoint, &self.checkpoints.clone()).await?;
                    due = interval.map(|interval| Instant::now() + interval);
                    may_restart = true;
                    continue;
                }
            };
            match command {
                None | Some(Command::Killed) => return Ok(None),
                Some(Command::Finish) => return self.reach_end().await.map(Some),
                Some(Command::Fail(cause)) => return Ok(Some(failed(cause))),
                Some(Command::Cancel) => return Ok(Some(JobOutcome::Canceled)),
                // As on a real cluster, an upgrade's new job is not restarted before its first checkpoint.
                Some(Command::CrashLoop(cause)) if !may_restart => return Ok(Some(failed(cause))),
                Some(Command::CrashLoop(cause)) => {
                    runs = false;
                    self.world.update(self.id, |it| {
                        (it.status, it.failure) = (JobStatus::Restarting, Some(cause))
                    });
                }
                Some(Command::Savepoint(trigger, purpose, directory)) => {
                    match (self.savepoint(trigger, purpose, &directory, runs).await?, purpose) {
                        (false, _) | (true, Purpose::RunOn) => {}
                        (true, Purpose::Cancel) => return Ok(Some(JobOutcome::Canceled)),
                        (true, Purpose::Suspend | Purpose::Drain) => {
                            return Ok(Some(JobOutcome::Finished));
                        }
                    }
                }
            }
        }
    }

    async fn restore(&mut self, directory: Option<StoragePath>) -> Result<()> {
        let mut state = self
            .job
            .config
            .get(&keys::RESTORE_PATH)
            .as_deref()
            .map(checkpoint_directory)
            .transpose()?;
        if let Some(directory) = directory {
            let records = JobDirectory::new(self.storage.clone(), directory)
                .take_over(epoch_of(self.id, 1))
                .await?;
            records.start_as_ordered(state.as_ref()).await?;
            state = records.newest_checkpoint().await?.map(|newest| newest.directory).or(state);
            self.records = Some(records);
        }
        if let Some(directory) = &state {
            let Manifest { id, .. } =
                self.storage.read_record(&directory.join(MANIFEST_FILE)).await?;
            let restored = StoredCheckpoint { id, external_path: directory.to_string() };
            self.world.update(self.id, |it| it.checkpoints.latest.restored = Some(restored));
        }
        self.state = state;
        Ok(())
    }

    /// Stores the job's state under `parent`, and commits its output if this kind does.
    async fn store(&mut self, kind: BarrierKind, parent: &StoragePath) -> Result<String> {
        let id = {
            let mut state = self.world.state.lock();
            // A client that resumes from a stop takes the next number.
            state.last_checkpoint += 2;
            CheckpointId(state.last_checkpoint)
        };
        let directory = parent.join(&format!("chk-{id}"));
        self.storage.create_dir(&directory, 0o700).await?;
        let manifest = Manifest::new(id, kind, &self.job.graph, Vec::new());
        self.storage.publish(&manifest, &directory, &directory.join(MANIFEST_FILE)).await?;
        let url = directory.to_string();
        if !kind.commits() {
            return Ok(url);
        }
        let mut obsolete = Vec::from_iter(
            self.state.clone().filter(|it| it.parent().as_ref() == Some(&self.checkpoints)),
        );
        if let Some(records) = &self.records {
            let pointer =
                CheckpointPointer { id, kind, directory: directory.clone(), dropped_records: 0 };
            let displaced = records.newest_checkpoint().await?;
            records.publish_checkpoint(&pointer).await?;
            obsolete.extend(
                displaced.map(|it| records.path().join(&format!("{POINTER_PREFIX}{}", it.id))),
            );
        }
        let from = self.state.replace(directory).map(|it| it.to_string());
        let to = Some(url.clone()).filter(|_| kind != BarrierKind::Final);
        self.world.state.lock().commits.push(Commit {
            application_id: ids::ApplicationId(self.id),
            from,
            to,
        });
        self.world.update(self.id, |application| {
            application.checkpoints.counts.completed += 1;
            application.checkpoints.latest.completed =
                Some(StoredCheckpoint { id, external_path: url.clone() });
        });
        for path in obsolete.iter().rev() {
            self.storage.delete(path).await?;
        }
        Ok(url)
    }

    async fn reach_end(&mut self) -> Result<JobOutcome> {
        self.store(BarrierKind::Final, &self.checkpoints.clone())
            .await
            .map(|_| JobOutcome::Finished)
    }

    /// Returns whether it was taken.
    async fn savepoint(
        &mut self,
        trigger: TriggerId,
        purpose: Purpose,
        directory: &str,
        runs: bool,
    ) -> Result<bool> {
        let stops = matches!(purpose, Purpose::Suspend | Purpose::Drain);
        let fault =
            self.world.take_fault(Operation::Savepoint).or((!runs).then_some(ErrorKind::Busy));
        let failure_cause = fault.map(|kind| {
            let kind = match kind {
                ErrorKind::Busy => OperationFailureKind::Transient,
                ErrorKind::PermissionDenied => OperationFailureKind::PermissionDenied,
                ErrorKind::QuotaExceeded => OperationFailureKind::QuotaExceeded,
                _ => OperationFailureKind::Other,
            };
            OperationFailure::new(kind, "the fake job cannot take one")
        });
        let mut location = None;
        if failure_cause.is_none() {
            let kind = if stops { BarrierKind::Stop } else { BarrierKind::Savepoint };
            location = Some(self.store(kind, &StoragePath::parse(directory)?).await?);
        }
        self.stopped_at = location.clone().filter(|_| stops);
        let result = OperationResult { location, failure_cause };
        self.world.update(self.id, |application| {
            let waiting =
                application.operations.iter_mut().filter(|(_, (_, outcome))| outcome.is_none());
            for (_, (_, outcome)) in
                waiting.filter(|(id, (it, _))| **id == trigger || (stops && *it == purpose))
            {
                *outcome = Some(result.clone());
            }
        });
        Ok(fault.is_none())
    }

    async fn finish(self, outcome: JobOutcome) {
        let (status, mut diagnostics) = match &outcome {
            JobOutcome::Finished => (FinalStatus::Succeeded, String::new()),
            JobOutcome::Canceled => (FinalStatus::Killed, "The job was cancelled.".into()),
            JobOutcome::Failed(failure) => (FinalStatus::Failed, failure.to_string()),
        };
        let is_kept =
            status != FinalStatus::Succeeded && self.job.config.checkpoint_interval().is_some();
        let checkpoint = self.state.filter(|_| is_kept).map(|it| it.to_string());
        let epilogue = Epilogue { checkpoint, savepoint: self.stopped_at, dropped_records: 0 };
        epilogue.append_to(&mut diagnostics);
        let is_spent = status == FinalStatus::Succeeded && epilogue.savepoint.is_none();
        let can_resume = status == FinalStatus::Failed && epilogue.checkpoint.is_some();
        let result =
            JobResult { job: self.job.graph.id, outcome, runtime: Duration::ZERO, epilogue };
        // A master that has lost the directory publishes nothing.
        if let Some(records) = &self.records
            && self
                .storage
                .publish(&result, records.job().path(), &records.path().join(RESULT_FILE))
                .await
                .is_ok()
            && is_spent
        {
            drop(records.forget_state().await);
        }
        self.world
            .update(self.id, |it| (it.status, it.result) = (result.outcome.status(), Some(result)));
        self.world.delay().await;
        self.world.end(self.id, ApplicationState::Finished, status, diagnostics);
        let mut state = self.world.state.lock();
        state.staged.remove(&self.id);
        if can_resume {
            state.failed.insert(self.id, self.job);
        }
    }
}
