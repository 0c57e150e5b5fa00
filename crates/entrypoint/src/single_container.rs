//! A small job's one worker, as a child of the master in the master's container.

use std::env;
use std::os::unix::fs::symlink;
use std::path::Path;

use tokio::sync::mpsc;
use yarnflow_core::config::keys;
use yarnflow_core::launch::{
    BESIDE_MASTER_ARGUMENT, ENTRYPOINT_FILE, JOB_DIRECTORY_VAR, LOG_DIRECTORIES_VAR, Role,
    TASKEXECUTOR_FILE,
};
use yarnflow_yarn::MasterContext;

use crate::local::LocalDriver;
use crate::master::Master;
use crate::resource_manager::Driver;

/// Named as in a container of the worker's own. Its standard error joins the master's log.
const OUTPUT_FILE: &str = "taskmanager.out";

/// The driver that the job is to get its workers from: `yarn`, unless it runs in one container.
pub(crate) fn choose_driver(yarn: Driver, master: &Master, context: &MasterContext) -> Driver {
    let config = master.config();
    if !config.get(&keys::SINGLE_CONTAINER) {
        return yarn;
    }
    // This fails where the worker has an executable of its own. Any other failure shows when the
    // worker cannot be started.
    let _ = symlink(ENTRYPOINT_FILE, TASKEXECUTOR_FILE);
    let (commands, received) = mpsc::unbounded_channel();
    let (sent, events) = mpsc::unbounded_channel();
    let (gateways, epoch) = (master.gateways.address(), context.epoch());
    let mut command = LocalDriver::command(Path::new("."), config, gateways, epoch);
    command.args([Role::YarnTaskExecutor.argument(), BESIDE_MASTER_ARGUMENT]);
    command.env(JOB_DIRECTORY_VAR, context.job_directory().path().to_string());
    for (name, _) in config.with_prefix(&keys::MASTER_ENV) {
        // The worker needs a path as much as the master, whose script has replaced the node's.
        let inherited = name == "PATH" || name == "LD_LIBRARY_PATH";
        if !inherited && config.with_prefix(&keys::WORKER_ENV).all(|(own, _)| own != name) {
            command.env_remove(name);
        }
    }
    let logs = env::var(LOG_DIRECTORIES_VAR).ok();
    let output = logs.and_then(|all| Some(Path::new(all.split(',').next()?).join(OUTPUT_FILE)));
    let driver = LocalDriver::with_command(command, context.host(), output, sent.clone());
    tokio::spawn(driver.run(received));
    tokio::spawn(async move {
        // YARN is asked for nothing, but may still have fatal news.
        let Driver { commands: _open, mut events } = yarn;
        while let Some(event) = events.recv().await {
            let _ = sent.send(event);
        }
    });
    Driver { commands, events }
}
