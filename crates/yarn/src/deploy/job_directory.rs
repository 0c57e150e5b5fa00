//! Where a job's masters keep the records by which they take over from each other.

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_storage::JobDirectory;

use super::staging::parse_path;
use crate::application::epoch;
use crate::{Error, YarnApplication};

/// The directory of the job that `application` runs with `config`.
pub(crate) fn locate(
    config: &Config,
    application: &YarnApplication,
) -> Result<JobDirectory, Error> {
    let YarnApplication { id, staging, storage, .. } = application;
    let configured = [&keys::HA_STORAGE_DIRECTORY, &keys::CHECKPOINT_DIRECTORY]
        .into_iter()
        .find_map(|key| Some(parse_path(key.name(), &config.get(key)?)));
    let path = match configured {
        Some(parent) => storage.qualify(&parent?)?.join(&id.to_string()),
        None => staging.join("job"),
    };
    Ok(JobDirectory::new(storage.clone(), path))
}

/// Gives the directory to an application that is about to be submitted.
///
/// No master does this, since one that was frozen could then bring an ended job back.
pub(super) async fn claim(
    directory: &JobDirectory,
    application: &YarnApplication,
) -> Result<(), Error> {
    directory.create(epoch(application.id, 0)).await?;
    Ok(())
}
