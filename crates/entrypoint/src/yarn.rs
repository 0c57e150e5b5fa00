//! The master of a job on YARN.

use std::path::Path;
use std::process::ExitCode;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use yarnflow_core::config::{LogLevel, keys};
use yarnflow_core::protocol::Heartbeats;
use yarnflow_core::{JobOutcome, JobResult, describe};
use yarnflow_storage::{
    FenceError, LaunchFiles, RESULT_FILE, checkpoint_directory, retry_with_backoff,
};
use yarnflow_yarn::{ApplicationMaster, FinalStatus, MasterContext};

use crate::dispatcher::Journal;
use crate::error::Error;
use crate::master::{self, Master, Records};
use crate::resource_manager::Driver;
use crate::sign_of_life;
use crate::single_container::choose_driver;
use crate::zookeeper::{Candidate, ElectionError};

/// The `main` of a master in a YARN container.
pub fn yarn_main() -> ExitCode {
    master::main(async {
        let terminated = yarnflow_process::sigterm().map_err(Error::Runtime)?;
        let mut files = master::load(Path::new("."), LogLevel::Info)?;
        let context = MasterContext::load().map_err(Error::Register)?;
        files.config.default_checkpoints_to(context.default_checkpoint_directory().to_string());
        let has_key = files.config.identity().is_some();
        let tokens = context.tokens().cloned();
        tokio::select! {
            // In this task, so that a master never outlives the renewal of its tokens.
            Some(never) = async { Some(tokens?.renew().await) } => match never {},
            outcome = YarnJobClusterEntrypoint { context, has_key }.run(files) => outcome,
            // Only this attempt ends. YARN may start another, which needs the staging directory.
            () = terminated => Err(Error::Terminated),
        }
    })
}

/// Starts a job's cluster in the application master's container, and takes it down again.
struct YarnJobClusterEntrypoint {
    context: MasterContext,
    /// Whether the job's directory passes to the key's next application.
    has_key: bool,
}

impl YarnJobClusterEntrypoint {
    async fn run(self, files: LaunchFiles) -> Result<JobOutcome, Error> {
        let (epoch, job_directory) = (self.context.epoch(), self.context.job_directory());
        let master = Master::listen(files, self.context.host(), epoch, Some(&self.context)).await?;
        let take_over = async {
            self.await_tokens().await?;
            Ok(retry_with_backoff(|| job_directory.take_over(epoch)).await)
        };
        let ((application, driver), taken) = tokio::try_join!(self.register(&master), take_over)?;
        let directory = match taken {
            Ok(directory) => directory,
            Err(error) => return Err(self.give_up(application, error).await),
        };
        // It runs until this master ends, also while no coordinator does.
        let mut life = JoinSet::new();
        if self.context.watched_attempts(master.config()).map_err(Error::Register)?.is_some() {
            let interval = Heartbeats::new(master.config()).sign_of_life_interval();
            life.spawn(sign_of_life::show(directory.clone(), interval));
        }

        if self.has_key {
            let restore = master.config().get(&keys::RESTORE_PATH);
            let origin = restore.and_then(|path| checkpoint_directory(&path).ok());
            retry_with_backoff(|| directory.start_as_ordered(origin.as_ref())).await?;
        }
        let journal = if epoch.attempt == 1 {
            Journal::new(directory.clone())
        } else if let Some(result) = retry_with_backoff(|| directory.result()).await? {
            tracing::info!("an earlier attempt has already run the job to its end");
            master.tidy(self.context.storage().clone(), &directory, &result.outcome).await;
            self.finish(application, &result).await?;
            return Ok(result.outcome);
        } else {
            tracing::info!("attempt {} has taken over {}", epoch.attempt, job_directory.path());
            Journal::resume(directory.clone(), self.context.first_attempt_end()).await?
        };
        let records = Records {
            storage: self.context.storage().clone(),
            directory: job_directory.path().clone(),
            epoch_directory: directory.path().clone(),
            result: directory.path().join(RESULT_FILE),
            journal,
        };
        let (id, address) = (self.context.application_id(), master.address());
        let mut candidate = Candidate::new(
            master.config(),
            id,
            address.clone(),
            job_directory.path(),
            self.context.tokens(),
        );
        // A job that has run does not wait for ZooKeeper: its later masters stand while they work.
        if let Some(candidate) = &mut candidate
            && epoch.attempt == 1
            && let Err(error) = candidate.win().await
        {
            return Err(self.concede(application, error).await);
        }
        // Only now, since the workers that find the address must already be known as inherited.
        let announce =
            async { Ok(retry_with_backoff(|| directory.publish_address(&address)).await?) };
        let (ended, ()) = tokio::select! {
            ran = async { tokio::try_join!(master.run(driver, records), announce) } => ran?,
            never = self.context.keep_reachable() => match never {},
            Some(lost) = async { Some(candidate.as_mut()?.lead().await) } => return Err(lost.into()),
        };
        if let Some(candidate) = candidate {
            candidate.resign().await;
        }
        self.finish(application, &ended.result).await?;
        Ok(ended.close().await)
    }

    async fn register(&self, master: &Master) -> Result<(ApplicationMaster, Driver), Error> {
        let (commands, received) = mpsc::unbounded_channel();
        let (sent, events) = mpsc::unbounded_channel();
        let ports = master.ports;
        let application =
            ApplicationMaster::register(&self.context, master.config(), ports, received, sent)
                .await;
        let application = application.map_err(Error::Register)?;
        Ok((application, choose_driver(Driver { commands, events }, master, &self.context)))
    }

    /// Returns once HDFS will let us in. A service that pushes tokens finds us only once we have
    /// registered, so that must not wait for this.
    async fn await_tokens(&self) -> Result<(), Error> {
        let Some(tokens) = self.context.tokens() else { return Ok(()) };
        tokens.usable().await.map_err(Error::Register)
    }

    /// Ends the application if no later attempt could get the job either. YARN does not listen to
    /// a master that it has replaced.
    async fn give_up(&self, application: ApplicationMaster, cause: FenceError) -> Error {
        let lasting = !matches!(cause, FenceError::Storage(_));
        let error = Error::Fence(cause);
        if lasting
            && application.unregister(FinalStatus::Failed, &describe(&error)).await.is_ok()
            && let Err(error) = self.delete_staging().await
        {
            tracing::warn!("the job's files are left behind: {}", describe(&error));
        }
        error
    }

    /// Ends an application whose first master was not elected, which its submitter must look into.
    async fn concede(&self, application: ApplicationMaster, cause: ElectionError) -> Error {
        let error = Error::Election(cause);
        if application.unregister(FinalStatus::Failed, &describe(&error)).await.is_ok()
            && let Err(error) = self.delete_files().await
        {
            tracing::warn!("the job's files are left behind: {}", describe(&error));
        }
        error
    }

    /// Tells YARN how the job ended. Until it knows, it may start another attempt from staging.
    async fn finish(
        &self,
        application: ApplicationMaster,
        result: &JobResult,
    ) -> Result<(), Error> {
        let (status, mut diagnostics) = final_report(result);
        result.epilogue.append_to(&mut diagnostics);
        application.unregister(status, &diagnostics).await.map_err(Error::Unregister)?;
        tracing::info!("unregistered from YARN as {status:?}");
        let can_resume = status == FinalStatus::Failed && result.epilogue.checkpoint.is_some();
        if can_resume
            && let Err(error) = retry_with_backoff(|| self.context.keep_description()).await
        {
            tracing::warn!("the job cannot be upgraded from its checkpoint: {}", describe(&error));
        }
        if let Err(error) = retry_with_backoff(|| self.delete_files()).await {
            tracing::warn!("the job's files are left behind: {}", describe(&error));
        }
        Ok(())
    }

    /// Staging goes last, because a later clean-up finds the job's directory through it.
    async fn delete_files(&self) -> Result<(), yarnflow_storage::Error> {
        if !self.has_key {
            self.context.job_directory().delete().await?;
        }
        self.delete_staging().await
    }

    async fn delete_staging(&self) -> Result<(), yarnflow_storage::Error> {
        self.context.storage().delete(self.context.staging_directory()).await.map(drop)
    }
}

fn final_report(result: &JobResult) -> (FinalStatus, String) {
    match &result.outcome {
        JobOutcome::Finished => (FinalStatus::Succeeded, String::new()),
        JobOutcome::Canceled => (FinalStatus::Killed, "The job was cancelled.".into()),
        JobOutcome::Failed(failure) => (FinalStatus::Failed, failure.to_string()),
    }
}
