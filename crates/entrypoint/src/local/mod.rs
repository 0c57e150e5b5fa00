//! The master of a job on this machine. Its client has staged the job's directory and started it.

mod driver;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::UNIX_EPOCH;

use tokio::sync::mpsc;
use yarnflow_core::config::LogLevel;
use yarnflow_core::launch::DETACHED_ARGUMENT;
use yarnflow_core::{Config, Epoch, JobOutcome, describe};
use yarnflow_storage::{ADDRESS_FILE, RESULT_FILE, Storage, StoragePath};

pub(crate) use self::driver::LocalDriver;
use crate::dispatcher::Journal;
use crate::error::Error;
use crate::master::{self, Master, Records};
use crate::resource_manager::Driver;

const HOST: &str = "127.0.0.1";

/// The `main` of the local cluster's master.
///
/// SIGTERM cancels the job. So does the end of standard input, unless the master is detached: it
/// means that the client has died. Whichever of the two lives longer removes the job's directory.
pub fn local_main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(2);
    master::main(async {
        let directory = PathBuf::from(arguments.next().ok_or(Error::NoDirectory)?);
        run(&directory, arguments.any(|argument| argument == DETACHED_ARGUMENT)).await
    })
}

async fn run(directory: &Path, detached: bool) -> Result<JobOutcome, Error> {
    let terminated = yarnflow_process::sigterm().map_err(Error::Runtime)?;
    let files = master::load(directory, LogLevel::Warn)?;
    let epoch = epoch();
    let master = Master::listen(files, HOST, epoch, None).await?;
    let records = records(directory, detached, master.config())?;
    let (storage, job_directory) = (records.storage.clone(), records.directory.clone());
    let address = master.address();
    storage.publish(&address, &job_directory, &job_directory.join(ADDRESS_FILE)).await?;

    tokio::spawn(master.dispatcher.clone().cancel_on(terminated));
    let orphaned = (!detached).then(|| {
        tokio::spawn(master.dispatcher.clone().cancel_on(yarnflow_process::stdin_closed()))
    });

    let (commands, received) = mpsc::unbounded_channel();
    let (sent, events) = mpsc::unbounded_channel();
    let driver =
        LocalDriver::new(directory, master.config(), master.gateways.address(), epoch, sent);
    let (ended, ()) =
        tokio::join!(master.run(Driver { commands, events }, records), driver.run(received));
    let outcome = ended?.close().await;

    if orphaned.is_none_or(|watch| watch.is_finished()) {
        // No client is left to show the failure or to clean up.
        if let JobOutcome::Failed(failure) = &outcome {
            tracing::error!("the job failed: {failure}");
        }
        if let Err(error) = storage.delete(&job_directory).await {
            tracing::warn!("the job's directory is left behind: {}", describe(&error));
        }
    }
    Ok(outcome)
}

fn epoch() -> Epoch {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    Epoch { cluster: now.as_millis().try_into().unwrap_or(u64::MAX), application: 1, attempt: 1 }
}

fn records(directory: &Path, detached: bool, config: &Config) -> Result<Records, Error> {
    let result = if detached {
        // Beside the directory, so that a later client can still learn how the job ended.
        directory.with_added_extension(RESULT_FILE)
    } else {
        directory.join(RESULT_FILE)
    };
    let directory = StoragePath::local(directory)?;
    Ok(Records {
        storage: Storage::for_local_job(config),
        epoch_directory: directory.clone(),
        directory,
        result: StoragePath::local(result)?,
        journal: Journal::default(),
    })
}
