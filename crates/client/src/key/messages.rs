//! Tells the user what a deployment does to a key's state.

use yarnflow_core::config::keys;
use yarnflow_storage::StoragePath;

use super::machine::{Origin, Refusal, View};
use super::observer::Observer;
use crate::error::{Error, ErrorKind};
use crate::event::Events;

pub(super) fn warn_of_discarded_state(
    origin: &Origin,
    view: &View,
    observer: &Observer,
    events: &Events,
) {
    let state = view.records.as_ref().and_then(|records| records.state.directory());
    if let Some(state) =
        state.filter(|it| Some(it.path()) != origin.directory().map(StoragePath::path))
        && !observer.is_ordered
    {
        let key = observer.identity.as_str();
        events.warn(format!(
            "the job `{key}` discards its state, and could have resumed from {state}"
        ));
    }
}

/// The error for a directory that has no holder, and so cannot be claimed by a rename.
pub(super) fn lost_records(directory: &StoragePath) -> Error {
    let message = format!(
        "{directory} has lost its records; save the checkpoints in it that you need, and delete it"
    );
    Error::new(ErrorKind::StateLost, message)
}

pub(super) fn explain(refusal: Refusal, Observer { identity, directory, .. }: &Observer) -> Error {
    let (key, setting) = (identity.as_str(), keys::JOB_START.name());
    let way_out = format!(
        "name a checkpoint to start from, or set `{setting}` to `discard` (`--discard-state`)"
    );
    let (kind, message) = match refusal {
        Refusal::NoState => (
            ErrorKind::NotFound,
            format!(
                "cannot resume the job `{key}`: there is no checkpoint on record in {}",
                directory.path()
            ),
        ),
        Refusal::WouldDiscard(state) => (
            ErrorKind::Conflict,
            format!(
                "the job `{key}` could resume from {state}; set `{setting}` to `resume` \
                 (`--resume`), or for a fresh start to `discard` (`--discard-state`)"
            ),
        ),
        Refusal::Lost { directory, cause } => (
            ErrorKind::StateLost,
            format!(
                "cannot resume the job `{key}`, whose state was in {directory} ({cause}); put it back, {way_out}"
            ),
        ),
        Refusal::RecordsElsewhere => (
            ErrorKind::StateLost,
            format!(
                "cannot resume the job `{key}`: it was last submitted with other directories than {}, or \
                 its records were deleted; give those directories, {way_out}",
                directory.path()
            ),
        ),
    };
    Error::new(kind, message)
}
