//! `upgrade`.

use serde_json::json;
use yarnflow_client::{Event, UpgradeResult, Upgrading};

use crate::arguments::Upgrade;
use crate::console::Console;
use crate::control::{about, find, name};
use crate::failure::Failure;
use crate::options::Selection;
use crate::run::Watcher;
use crate::signals::Signals;

impl Upgrade {
    /// The file is left out, because the job has had its share of it, and flags on top.
    fn changes(&self) -> yarnflow_client::Upgrade {
        let definitions = self.options.settings.keys().cloned();
        let flags = self.options.keys().map(|(key, value)| (key.to_owned(), value));
        let mut changes = yarnflow_client::Upgrade::new();
        changes = definitions.chain(flags).fold(changes, |it, (key, value)| it.set(key, value));
        if let Some(executable) = &self.executable {
            changes = changes.executable(executable);
        }
        if let Some(args) = &self.args {
            changes = changes.args(args);
        }
        if let Some(directory) = &self.directory {
            changes = changes.savepoint_directory(directory);
        }
        changes
    }
}

pub(crate) async fn upgrade(upgrade: Upgrade, console: &mut Console) -> Result<(), Failure> {
    let changes = upgrade.changes();
    let has_changes = upgrade.executable.is_some()
        || upgrade.args.is_some()
        || upgrade.options.keys().next().is_some();
    let Upgrade { id, job_key, options, finish, roll_back, .. } = upgrade;
    if has_changes && (finish || roll_back) {
        return Err(Failure::Message(
            "`--finish` and `--roll-back` take no changes to the job".into(),
        ));
    }
    let selection = Selection { id, job_key, settings: options.settings };
    let old = find(&selection, console).await?;
    let mut signals = Signals::install()?;
    let mut upgrading = match (finish, roll_back) {
        (true, _) => old.finish_upgrade(),
        (_, true) => old.roll_back_upgrade(),
        _ => old.upgrade(changes),
    };
    let mut progress = Progress { is_committed: finish || roll_back, ..Progress::default() };
    let result = match signals.interrupt(progress.watch(&mut upgrading, console)).await {
        Ok(()) => upgrading.await?,
        Err(signal) if !progress.is_committed => {
            let aborted = signals.interrupt(upgrading.abort()).await;
            let result = aborted.map_err(Failure::Interrupted)??;
            result.ok_or(Failure::Interrupted(signal))?
        }
        Err(_) => {
            console.note("The upgrade is on record, and goes on. Ctrl-C again leaves it to `upgrade --finish`.");
            let watched = signals.interrupt(progress.watch(&mut upgrading, console)).await;
            watched.map_err(Failure::Interrupted)?;
            upgrading.await?
        }
    };
    console.clear_progress();
    let UpgradeResult { job, savepoint, rolled_back, .. } = result;
    console.line(format_args!("Job has been submitted with JobID {}", name(&job)));
    let cause = rolled_back.map(|cause| console.disguised(format_args!("{cause:#}")));
    let end = json!({"event": "upgrade-ended", "savepoint": savepoint, "rolled_back": cause});
    console.json(about(&job, end));
    match cause {
        None => console.line("The upgrade is complete."),
        Some(_) if roll_back => console.line("The upgrade was rolled back."),
        Some(cause) => {
            return Err(Failure::Job(format!("the upgrade was rolled back, because {cause}")));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Progress {
    deployment: Watcher,
    /// Whether it is too late to abandon the upgrade.
    is_committed: bool,
}

impl Progress {
    async fn watch(&mut self, upgrading: &mut Upgrading, console: &mut Console) {
        while let Some(event) = upgrading.next_event().await {
            match event {
                Event::CheckingState { .. } => {
                    console.progress("Trying the new job on a savepoint")
                }
                Event::Stopping { .. } => {
                    self.is_committed = true;
                    console.progress("Stopping the old job");
                }
                Event::Stopped { savepoint, .. } => {
                    console.line(format_args!("Savepoint completed. Path: {savepoint}"));
                    console.json(json!({"event": "stopped", "savepoint": savepoint}));
                }
                Event::AwaitingCheckpoint { .. } => {
                    console.progress("Waiting for the first checkpoint")
                }
                Event::RollingBack { .. } => console.progress("Rolling back: starting the old job"),
                event => self.deployment.show(event, console),
            }
        }
    }
}
