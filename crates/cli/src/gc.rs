//! `gc`.

use clap::Args;
use serde_json::json;
use yarnflow_client::{Garbage, GarbageKind};

use crate::console::Console;
use crate::failure::Failure;
use crate::options::Settings;

#[derive(Debug, Args)]
pub(crate) struct Gc {
    /// Show what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Spare what is younger, unless YARN reports its application ended [default: 1h]
    #[arg(long, value_name = "DURATION")]
    min_age: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn gc(mut gc: Gc, console: &Console) -> Result<(), Failure> {
    gc.settings.definitions.extend(gc.min_age.map(|age| ("yarnflow.gc.min-age".into(), age)));
    let client = gc.settings.client()?;
    let garbage = if gc.dry_run { client.gc_dry_run().await? } else { client.gc().await? };
    if garbage.is_empty() {
        console.line("Nothing to remove.");
    }
    for Garbage { path, kind, failure, .. } in &garbage {
        let kind = match kind {
            GarbageKind::Staging => "staging",
            GarbageKind::Executable => "executable",
            GarbageKind::Key => "key",
            GarbageKind::Checkpoints => "checkpoints",
            GarbageKind::Request => "request",
            GarbageKind::Upgrade => "upgrade",
            _ => "other",
        };
        match failure {
            Some(failure) => console.line(format_args!("Cannot remove {kind} {path}: {failure}")),
            None if gc.dry_run => console.line(format_args!("Would remove {kind} {path}")),
            None => console.line(format_args!("Removed {kind} {path}")),
        }
        let removed = !gc.dry_run && failure.is_none();
        console.json(json!({"path": path, "kind": kind, "removed": removed, "failure": failure}));
    }
    match garbage.iter().filter(|piece| piece.failure.is_some()).count() {
        0 => Ok(()),
        left => Err(Failure::Message(format!("{left} of {} could not be removed", garbage.len()))),
    }
}
