//! Works on an upgrade that is on record, until it is over.

use std::future;
use std::sync::Arc;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use tokio::time::{Instant, sleep};
use yarnflow_core::TriggerId;
use yarnflow_core::config::{Identity, keys};
use yarnflow_storage::{KeyRecords, StoragePath, UpgradeLog, UpgradePhase as Phase, UpgradeRecord};
use yarnflow_yarn::ApplicationId;

use super::builds::{self, ACCESS_KEYS, directory_of, evict, submission_of, successor_in};
use super::machine::{self, Input};
use super::record::{self, Side, UNREADABLE};
use super::trial_period::{
    Milestone, await_failure, last_checkpoint, outlives_cancellation, reach,
};
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::{Event, Events};
use crate::job::set;
use crate::job_client::{Answer, JobClient};
use crate::key::{self, Deployed, OpenUpgrade};
use crate::launch::{UNRECORDED, UndoLog, Until, within_deadline};
use crate::pace::Pace;
use crate::savepoint::{Purpose, Request};
use crate::status::{JobResult, JobStatus};
use crate::submission::Submission;

/// How often a client that waits looks whether another has moved the upgrade on.
const POLL: Duration = Duration::from_secs(1);

/// How an upgrade has ended with a job running.
pub(crate) struct Completion {
    pub(crate) job: JobClient,
    pub(crate) savepoint: String,
    pub(crate) rolled_back: Option<Error>,
}

pub(crate) struct Driver {
    backend: Arc<dyn Backend>,
    log: UpgradeLog,
    id: TriggerId,
    events: Events,
    /// Whether this client took the upgrade over, and so needs its own files to reach the cluster.
    has_taken_over: bool,
    /// The last error that this client has put on record. The record keeps only its words.
    cause: Option<Error>,
    /// The job that this client has last deployed or joined.
    successor: Option<JobClient>,
    /// Whether this client has found that the next build has committed output.
    has_seen_commit: bool,
}

/// Brings the upgrade that a deployment has met to its end, whichever that is.
#[boxed]
pub(crate) async fn conclude(OpenUpgrade { backend, log }: OpenUpgrade) -> Result<()> {
    let Some((_, record)) = log.latest().await.map_err(in_storage(UNREADABLE))? else {
        return Ok(());
    };
    let mut driver = Driver {
        has_taken_over: true,
        ..Driver::new(backend, (log, record.id), Events::discarded())
    };
    driver.drive().await.map(drop)
}

impl Driver {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        (log, id): (UpgradeLog, TriggerId),
        events: Events,
    ) -> Self {
        Self {
            backend,
            log,
            id,
            events,
            has_taken_over: false,
            cause: None,
            successor: None,
            has_seen_commit: false,
        }
    }

    /// The driver of the upgrade that replaces `job` or has started it.
    #[boxed]
    pub(crate) async fn take_over(job: &JobClient, events: Events) -> Result<Self> {
        let Some((log, _, record)) = record::find(job).await? else {
            return Err(Error::new(ErrorKind::NotFound, "no upgrade of the job is on record"));
        };
        Ok(Self {
            has_taken_over: true,
            ..Self::new(job.backend.clone(), (log, record.id), events)
        })
    }

    /// Has the upgrade go back to the previous build, and finishes it.
    #[boxed]
    pub(crate) async fn roll_back(mut self) -> Result<Completion> {
        loop {
            let (version, record) = self.read().await?;
            // A rollback that is on record evicts the next build, however late it comes.
            if self.is_too_late(&record).await? {
                self.has_seen_commit = true;
                break;
            }
            let next =
                machine::next(&record, Input::RollBack("its user has asked for that".into()));
            let Some(next) = next else { break };
            if self.log.append(version, &next).await.map_err(in_storage(UNREADABLE))? {
                break;
            }
        }
        let completion = self.finish().await?;
        if completion.rolled_back.is_none() {
            let message =
                "the new job has committed output, so it cannot be rolled back; it runs on";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(completion)
    }

    /// Whether the next build is in its trial period, and has committed output.
    async fn is_too_late(&self, record: &UpgradeRecord) -> Result<bool> {
        let (Phase::Starting { savepoint }, None) = (&record.phase, &record.rollback_cause) else {
            return Ok(false);
        };
        let directory = directory_of(&self.backend, record, Side::Next).await?;
        Ok(successor_in(&directory, record).await?.is_some_and(|it| has_committed(&it, savepoint)))
    }

    #[boxed]
    pub(crate) async fn finish(mut self) -> Result<Completion> {
        let record = self.drive().await.map_err(|error| {
            let message = "the upgrade is on record, and has not ended; finish it or roll it back";
            Error::new(ErrorKind::InDoubt, message).because(error)
        })?;
        let mut error = |kind, cause: String| {
            self.cause
                .take()
                .filter(|own| format!("{own:#}") == cause)
                .unwrap_or_else(|| Error::new(kind, cause).retryable_if(false))
        };
        match record.phase {
            Phase::Completed { savepoint, successor } => {
                let rolled_back =
                    record.rollback_cause.map(|cause| error(ErrorKind::NotStarted, cause));
                let own = self
                    .successor
                    .take()
                    .filter(|job| job.cluster.application_id() == Some(successor));
                let job = match own {
                    Some(job) => job,
                    None => self.attach(successor).await?,
                };
                Ok(Completion { job, savepoint, rolled_back })
            }
            Phase::Abandoned { kind, cause } => {
                Err(error(ErrorKind::from_stored_name(&kind), cause))
            }
            _ => Err(Error::new(ErrorKind::InDoubt, "the upgrade has not ended")),
        }
    }

    /// Returns the last record. It outlasts failures that may pass for `client.timeout`.
    #[boxed]
    async fn drive(&mut self) -> Result<UpgradeRecord> {
        let timeout = self.backend.context().config.get(&keys::CLIENT_TIMEOUT);
        let (mut announced, mut trouble) = (None, None);
        loop {
            match self.step(&mut announced).await {
                Ok(Some(last)) => return Ok(last),
                Ok(None) => trouble = None,
                Err(error) => {
                    let (since, pace) =
                        trouble.get_or_insert_with(|| (Instant::now(), Pace::remote()));
                    if !error.is_retryable() || since.elapsed() > timeout {
                        return Err(error);
                    }
                    sleep(pace.pause().max(POLL)).await;
                }
            }
        }
    }

    #[boxed]
    async fn step(
        &mut self,
        announced: &mut Option<UpgradeRecord>,
    ) -> Result<Option<UpgradeRecord>> {
        let (version, record) = self.read().await?;
        self.announce(announced.replace(record.clone()), &record);
        let input = match &record.phase {
            Phase::Proposed => Some(self.confirm(&record).await?),
            Phase::Stopping => self.stop_old(&record).await?,
            Phase::Cancelling => Some(self.cancel_old(&record).await?),
            Phase::Starting { savepoint } => match self.deploy(version, &record, savepoint).await {
                Ok(Some((job, milestone))) => self.watch(version, &record, &job, milestone).await?,
                Ok(None) => None,
                Err(error) if !self.is_fault_of_build(&error) => return Err(error),
                Err(error) => Some(self.setback(&record, error)),
            },
            Phase::Retiring { savepoint } => {
                let input = self.retire_next(version, &record, savepoint).await?;
                self.has_seen_commit |= input == Some(Input::RetiredTooLate);
                input
            }
            Phase::Completed { .. } | Phase::Abandoned { .. } => {
                builds::remove(&self.backend, &record).await;
                return Ok(Some(record));
            }
        };
        if let Some(next) = input.and_then(|input| machine::next(&record, input)) {
            self.log.append(version, &next).await.map_err(in_storage(UNREADABLE))?;
        }
        Ok(None)
    }

    /// A client's own trouble must not cost the job a build, which another client could start.
    fn is_fault_of_build(&self, error: &Error) -> bool {
        use ErrorKind::{Authentication, Busy, Configuration, InDoubt, Io, Unreachable};
        match error.kind() {
            Authentication | Busy | InDoubt | Io | Unreachable => false,
            Configuration => !self.has_taken_over,
            _ => true,
        }
    }

    async fn read(&self) -> Result<(u64, UpgradeRecord)> {
        let latest =
            self.log.latest_where(|it| it.id == self.id).await.map_err(in_storage(UNREADABLE))?;
        latest
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "the upgrade's record has been deleted"))
    }

    fn announce(&self, before: Option<UpgradeRecord>, now: &UpgradeRecord) {
        let stops =
            |record: &UpgradeRecord| matches!(record.phase, Phase::Stopping | Phase::Cancelling);
        let goes_back = |record: &UpgradeRecord| {
            matches!(record.phase, Phase::Starting { .. }).then_some(record.rollback_cause.clone()?)
        };
        if stops(now) && !before.as_ref().is_some_and(stops) {
            self.events.emit(Event::Stopping);
        }
        if let Some(savepoint) = now.phase.savepoint()
            && before.as_ref().is_none_or(|before| before.phase.savepoint().is_none())
        {
            self.events.emit(Event::Stopped { savepoint: savepoint.into() });
        }
        if let Some(cause) =
            goes_back(now).filter(|_| before.as_ref().and_then(goes_back).is_none())
        {
            self.events.emit(Event::RollingBack { cause });
        }
    }

    fn abandon(&mut self, error: Error) -> Input {
        Input::Abandon(error.kind(), format!("{:#}", self.cause.insert(error)))
    }

    fn abandon_after(&mut self, result: Option<&JobResult>) -> Input {
        let end = match result {
            Some(JobResult { savepoint: Some(path), .. }) => {
                format!("has stopped at {path}, at someone else's request")
            }
            Some(result) => result.to_string(),
            None => "has ended, and YARN has forgotten it".into(),
        };
        self.abandon(Error::new(
            ErrorKind::Ended,
            format!("no new job was started, because the old job {end}"),
        ))
    }

    async fn attach(&self, id: ApplicationId) -> Result<JobClient> {
        JobClient::attach(&*self.backend, &self.backend.application(id).await?.report().await?)
            .await
    }

    async fn old_job(&self, record: &UpgradeRecord) -> Result<Option<JobClient>> {
        match self.backend.report(record.old).await? {
            Some(report) => JobClient::attach(&*self.backend, &report).await.map(Some),
            None => Ok(None),
        }
    }

    /// Whoever ends the job or takes its key looks for a record afterwards. So a job that is still
    /// there now is the upgrade's.
    async fn confirm(&mut self, record: &UpgradeRecord) -> Result<Input> {
        let Some(old) = self.old_job(record).await? else { return Ok(self.abandon_after(None)) };
        // The upgrade's stop would join that one. Its record goes only once the job has ended.
        let is_ending = old.cluster.is_ending().await?;
        let result = match old.result().await? {
            Some(result) => result,
            None if is_ending => {
                let message =
                    "no new job was started, because the old job is being stopped or cancelled";
                return Ok(self.abandon(Error::new(ErrorKind::Ended, message)));
            }
            None => return Ok(Input::OldRuns),
        };
        if result.status != JobStatus::Failed {
            return Ok(self.abandon_after(Some(&result)));
        }
        let directory = directory_of(&self.backend, record, Side::Previous).await?;
        let is_taken = |it: KeyRecords| {
            !it.is_withdrawn || !is_at(&it, result.checkpoint().unwrap_or_default())
        };
        if matches!(old.identity, Some(Identity::Key(_)))
            && successor_in(&directory, record).await?.is_some_and(is_taken)
        {
            return Ok(self.abandon(Error::new(
                ErrorKind::Conflict,
                "another job has taken the key since this one failed",
            )));
        }
        Ok(Input::OldFails)
    }

    #[boxed]
    async fn stop_old(&mut self, record: &UpgradeRecord) -> Result<Option<Input>> {
        let Some(old) = self.old_job(record).await? else {
            return Ok(Some(self.abandon_after(None)));
        };
        let request = Request {
            id: record.id,
            purpose: Purpose::Suspend,
            directory: record.savepoint_directory.clone(),
        };
        let stopped = tokio::select! {
            biased;
            stopped = request.take(&old) => stopped,
            () = self.await_crash_loop(&old, record) => return Ok(Some(Input::OldFails)),
        };
        let result = match stopped {
            Ok(Answer::Reply(_)) => old.wait().await?,
            Ok(Answer::Ended(result)) => result,
            Err(error)
                if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Authentication) =>
            {
                return Err(error);
            }
            Err(error) => match old.status().await? {
                status
                    if status.is_terminal()
                        || matches!(status, JobStatus::Failing | JobStatus::Cancelling) =>
                {
                    old.wait().await?
                }
                JobStatus::Restarting if self.can_cancel(&old, record).await? => {
                    return Ok(Some(Input::OldFails));
                }
                _ => return Ok(Some(self.abandon(error))),
            },
        };
        Ok(Some(match (result.status, &result.savepoint, &result.checkpoint) {
            (_, Some(state), _) | (JobStatus::Failed, _, Some(state)) => {
                Input::OldEnded(state.clone())
            }
            _ => self.abandon_after(Some(&result)),
        }))
    }

    /// Returns once the old job restarts, if it can then be taken from its last checkpoint.
    async fn await_crash_loop(&self, old: &JobClient, record: &UpgradeRecord) {
        await_failure(old).await;
        if !self.can_cancel(old, record).await.unwrap_or(false) {
            future::pending().await
        }
    }

    /// Whether the old job has a checkpoint that would outlive its cancellation.
    async fn can_cancel(&self, old: &JobClient, record: &UpgradeRecord) -> Result<bool> {
        let config = self.staged(record, Side::Previous).await?.config;
        Ok(outlives_cancellation(&config) && last_checkpoint(old).await?.is_some())
    }

    #[boxed]
    async fn cancel_old(&mut self, record: &UpgradeRecord) -> Result<Input> {
        let Some(old) = self.old_job(record).await? else { return Ok(self.abandon_after(None)) };
        let result = old.cancel().await?;
        Ok(match result.savepoint.as_ref().or(result.checkpoint.as_ref()) {
            Some(state) => Input::OldEnded(state.clone()),
            None => self.abandon_after(Some(&result)),
        })
    }

    async fn staged(&self, record: &UpgradeRecord, side: Side) -> Result<Submission> {
        let description =
            self.backend.application(side.build(record).files).await?.description().await?;
        let gone = || Error::new(ErrorKind::NotFound, "the files of the upgrade have been deleted");
        let mut job = submission_of(description.ok_or_else(gone)?);
        if self.has_taken_over {
            job.config.adopt(&self.backend.context().config, &ACCESS_KEYS);
        }
        Ok(job)
    }

    /// Starts the wanted build, unless it has been. It gives `None` if the upgrade has gone on.
    #[boxed]
    async fn deploy(
        &mut self,
        version: u64,
        record: &UpgradeRecord,
        savepoint: &str,
    ) -> Result<Option<(JobClient, Milestone)>> {
        let side = Side::wanted_by(record);
        let mut job = self.staged(record, side).await?;
        set(&mut job.config, &keys::RESTORE_PATH, savepoint)?;
        let (backend, mut undo_log) =
            (self.backend.with_config(job.config.clone()), UndoLog::default());
        let order = Some((self.log.clone(), version));
        let deployed =
            key::deploy(&backend, &job, order, Until::Started, &self.events, &mut undo_log);
        let successor = match within_deadline(&job.config, &self.events, deployed).await {
            Ok(Deployed::Job(successor)) => successor,
            Ok(Deployed::Upgrading(_)) => return undo_log.undo().await.map(|()| None),
            // What has become of an application that has ended is for the next phase to find out.
            Err(error) if matches!(error.kind(), ErrorKind::NotStarted | ErrorKind::InDoubt) => {
                return Err(error);
            }
            Err(error) => return undo_log.undo().await.and(Err(error)),
        };
        undo_log.keep().await;
        self.successor = Some(successor.clone());
        let milestone = match side {
            Side::Previous => Milestone::TasksDeployed,
            Side::Next if job.config.checkpoint_interval().is_some() => Milestone::FirstCheckpoint,
            Side::Next => Milestone::TasksRunning,
        };
        Ok(Some((successor, milestone)))
    }

    #[boxed]
    async fn watch(
        &mut self,
        version: u64,
        record: &UpgradeRecord,
        job: &JobClient,
        milestone: Milestone,
    ) -> Result<Option<Input>> {
        if milestone == Milestone::FirstCheckpoint {
            self.events.emit(Event::AwaitingCheckpoint);
        }
        let moved_on = async {
            while !self.read().await.is_ok_and(|(newest, _)| newest != version) {
                sleep(POLL).await;
            }
        };
        let ended = tokio::select! {
            biased;
            ended = reach(job, milestone) => ended?,
            () = moved_on => return Ok(None),
        };
        Ok(match ended.filter(|result| !result.is_success()) {
            None => job.cluster.application_id().map(Input::Passed),
            Some(result) => {
                Some(self.setback(
                    record,
                    Error::new(ErrorKind::NotStarted, format!("the job {result}")),
                ))
            }
        })
    }

    /// What follows when the wanted build does not get going.
    fn setback(&mut self, record: &UpgradeRecord, error: Error) -> Input {
        if self.has_seen_commit {
            let message = "the new job has committed output, so the old one is not started again";
            return self.abandon(Error::new(ErrorKind::NotStarted, message).because(error));
        }
        let Some(cause) = &record.rollback_cause else {
            return Input::RollBack(format!("{:#}", self.cause.insert(error)));
        };
        let savepoint = record.phase.savepoint().unwrap_or_default();
        let message = format!(
            "the new job failed ({cause}), and the old one did not start again from {savepoint}"
        );
        self.abandon(Error::new(ErrorKind::NotStarted, message).because(error))
    }

    /// Going back to the savepoint repeats whatever the next build has committed. So its application
    /// first loses the directory, whose records then prove that it has committed nothing.
    ///
    /// One that is seen to have committed loses it too, and is started again from its checkpoint:
    /// a slower client that saw no commit could otherwise evict it after the upgrade has ended.
    #[boxed]
    async fn retire_next(
        &mut self,
        version: u64,
        record: &UpgradeRecord,
        savepoint: &str,
    ) -> Result<Option<Input>> {
        let directory = directory_of(&self.backend, record, Side::Next).await?;
        let Some(records) = successor_in(&directory, record).await? else {
            return Ok(Some(Input::Retired));
        };
        // Under a later version, the holder could be the previous build.
        if self.read().await?.0 != version {
            return Ok(None);
        }
        let result = self
            .backend
            .report(records.holder())
            .await?
            .map(|it| it.state.is_terminal().then(|| JobResult::of_report(&it)));
        let is_live = matches!(result, Some(None));
        let was_cancelled = result.flatten().is_some_and(|it| it.status == JobStatus::Canceled);
        let why_not = match (has_committed(&records, savepoint), records.is_withdrawn) {
            (true, true) => return Ok(Some(Input::RetiredTooLate)),
            (true, false) if !is_live => "may have committed output",
            (false, false) if was_cancelled => "was cancelled",
            _ => {
                if !evict(&self.backend, &directory, &records).await? {
                    return Ok(None);
                }
                let records = directory.key_records().await.map_err(in_storage(UNRECORDED))?;
                let is_late = records.is_some_and(|records| has_committed(&records, savepoint));
                return Ok(Some(if is_late { Input::RetiredTooLate } else { Input::Retired }));
            }
        };
        let cause = record.rollback_cause.as_deref().unwrap_or_default();
        let message = format!(
            "the old job has stopped at {savepoint}, and is not started again because the new one {why_not}: {cause}"
        );
        Ok(Some(self.abandon(Error::new(ErrorKind::NotStarted, message))))
    }
}

/// Whether a build that was deployed from `savepoint` has published a checkpoint, which each commit follows.
fn has_committed(records: &KeyRecords, savepoint: &str) -> bool {
    let has_started =
        (records.had_master() && !records.awaits_fresh_start) || records.has_withdrawn_state;
    has_started && !is_at(records, savepoint)
}

fn is_at(records: &KeyRecords, url: &str) -> bool {
    StoragePath::parse(url)
        .is_ok_and(|path| records.state.directory().is_some_and(|it| it.path() == path.path()))
}
