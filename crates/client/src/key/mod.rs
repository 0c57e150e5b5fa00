//! Deploys a job. Under a key or a request id, the [machine] decides each step.

mod driver;
mod machine;
mod messages;
mod observer;

use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use tokio::time::Instant;
use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_storage::{UpgradeLog, checkpoint_directory};

pub(crate) use self::driver::Deployed;
use self::driver::Driver;
pub(crate) use self::machine::Origin;
use self::machine::{Action, Intent, Machine, View};
use self::messages::{explain, lost_records, warn_of_discarded_state};
use self::observer::Observer;
pub(crate) use self::observer::{OpenUpgrade, upgrade_log_name};
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::Events;
use crate::job_client::JobClient;
use crate::launch::{UNRECORDED, UndoLog, Until};
use crate::submission::Submission;

/// The version of an upgrade's record that orders a deployment.
pub(crate) type Order = (UpgradeLog, u64);

/// Starts `job`, or finds the one that stands for it. `undo_log` has what to undo, however this ends.
#[boxed]
pub(crate) async fn deploy(
    backend: &Arc<dyn Backend>,
    job: &Submission,
    order: Option<Order>,
    until: Until,
    events: &Events,
    undo_log: &mut UndoLog,
) -> Result<Deployed> {
    let Some(identity) = job.config.identity() else {
        let (cluster, submit) = undo_log.upload(&**backend, job.clone(), None, events).await?;
        undo_log.submit(submit).await?;
        let job = JobClient::new(backend.clone(), cluster, None);
        if until == Until::Started {
            job.await_master(events).await?;
        }
        return Ok(Deployed::Job(job));
    };
    let machine = Machine::new(intent(&job.config, order.as_ref())?);
    let observer = Observer::new(backend.clone(), identity, order.map(|(log, _)| log)).await?;
    let storage = backend.storage_of(observer.directory.path()).await?;
    let mut driver = Driver::new(machine, observer, job, until, events, undo_log);
    events.with_waits_of(&storage, driver.run()).await
}

/// What a deployment would start from now, or `None` if it would start nothing.
pub(crate) async fn predict(
    backend: &Arc<dyn Backend>,
    config: &Config,
    events: &Events,
) -> Result<Option<Origin>> {
    let mut machine = Machine::new(intent(config, None)?);
    let Some(identity) = config.identity() else {
        return Ok(machine.origin(&View::default()).ok());
    };
    let mut observer = Observer::new(backend.clone(), identity, None).await?;
    let view = observer.observe().await?;
    if matches!(machine.next(&view, Instant::now()), Action::Join(_) | Action::Yield) {
        return Ok(None);
    }
    let origin = machine.origin(&view).map_err(|refusal| explain(refusal, &observer))?;
    let directory = observer.directory.path();
    if view.records.is_none() {
        let found = backend.storage_of(directory).await?.try_status(directory).await;
        if found.map_err(in_storage(UNRECORDED))?.is_some()
            && observer.directory.current().await.map_err(in_storage(UNRECORDED))?.is_none()
        {
            return Err(lost_records(directory));
        }
    }
    warn_of_discarded_state(&origin, &view, &observer, events);
    Ok(Some(origin))
}

fn intent(config: &Config, order: Option<&Order>) -> Result<Intent> {
    let savepoint =
        config.get(&keys::RESTORE_PATH).as_deref().map(checkpoint_directory).transpose();
    Ok(Intent {
        start: config.get(&keys::JOB_START),
        savepoint: savepoint.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?,
        request: config.get(&keys::REQUEST_ID).map(|id| id.to_string()),
        upgrade: order.map(|(_, version)| *version),
    })
}
