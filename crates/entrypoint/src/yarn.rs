//! The master of a job on YARN.

use std::path::Path;
use std::process::ExitCode;

use tokio::sync::mpsc;
use yarnflow_core::config::LogLevel;
use yarnflow_core::rest::STOPPED_AT;
use yarnflow_core::{JobOutcome, JobResult, describe};
use yarnflow_resourcemanager::Driver;
use yarnflow_rpc::process;
use yarnflow_storage::{ErrorKind, LaunchFiles, RESULT_FILE, StoragePath};
use yarnflow_yarn::{ApplicationMaster, FinalStatus, MasterContext};

use crate::dispatcher::Ending;
use crate::error::Error;
use crate::master::{self, Master, Records};

/// The `main` of a master in a YARN container.
pub fn yarn_main() -> ExitCode {
    master::main(async {
        let terminated = process::sigterm().map_err(Error::Runtime)?;
        let files = master::load(Path::new("."), LogLevel::Info)?;
        let context = MasterContext::load().map_err(Error::Register)?;
        tokio::select! {
            outcome = YarnJobClusterEntrypoint { context }.run(files) => outcome,
            // Only this attempt ends. YARN may start another, which needs the staging directory.
            () = terminated => Err(Error::Terminated),
        }
    })
}

/// Starts a job's cluster in the application master's container, and takes it down again.
struct YarnJobClusterEntrypoint {
    context: MasterContext,
}

impl YarnJobClusterEntrypoint {
    async fn run(self, files: LaunchFiles) -> Result<JobOutcome, Error> {
        let master = Master::listen(files, self.context.host(), self.context.epoch()).await?;
        let (application, driver) = self.register(&master).await?;
        if let Some(result) = self.earlier_result().await? {
            tracing::info!("an earlier attempt has already run the job to its end");
            let ending = Ending { result, stopped_at: None };
            self.finish(application, &ending).await?;
            return Ok(ending.result.outcome);
        }
        let records = Records {
            storage: self.context.storage().clone(),
            directory: self.context.staging_directory().clone(),
            result: self.result_record(),
        };
        let ended = master.run(driver, records).await?;
        self.finish(application, &ended.ending).await?;
        Ok(ended.close().await)
    }

    async fn register(&self, master: &Master) -> Result<(ApplicationMaster, Driver), Error> {
        let (commands, received) = mpsc::unbounded_channel();
        let (sent, events) = mpsc::unbounded_channel();
        let ports = master.ports;
        let application =
            ApplicationMaster::register(&self.context, master.config(), ports, received, sent)
                .await;
        Ok((application.map_err(Error::Register)?, Driver { commands, events }))
    }

    fn result_record(&self) -> StoragePath {
        self.context.staging_directory().join(RESULT_FILE)
    }

    /// The result of a master that died between publishing it and unregistering.
    async fn earlier_result(&self) -> Result<Option<JobResult>, Error> {
        if self.context.epoch().attempt == 1 {
            return Ok(None);
        }
        match self.context.storage().read_record(&self.result_record()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?)),
        }
    }

    /// Tells YARN how the job ended. Until it knows, it may start another attempt from staging.
    async fn finish(&self, application: ApplicationMaster, ending: &Ending) -> Result<(), Error> {
        let (status, diagnostics) = final_report(ending);
        application.unregister(status, &diagnostics).await.map_err(Error::Unregister)?;
        tracing::info!("unregistered from YARN as {status:?}");
        if let Err(error) = self.context.storage().delete(self.context.staging_directory()).await {
            tracing::warn!("the staging directory is left behind: {}", describe(&error));
        }
        Ok(())
    }
}

fn final_report(ending: &Ending) -> (FinalStatus, String) {
    match (&ending.result.outcome, &ending.stopped_at) {
        (JobOutcome::Finished, None) => (FinalStatus::Succeeded, String::new()),
        (JobOutcome::Finished, Some(path)) => {
            (FinalStatus::Succeeded, format!("{STOPPED_AT}{path}"))
        }
        (JobOutcome::Canceled, _) => (FinalStatus::Killed, "The job was cancelled.".into()),
        (JobOutcome::Failed(failure), _) => (FinalStatus::Failed, failure.to_string()),
    }
}
