//! Refuses state that was stored for windows of another size, slide or offset.

use std::sync::Arc;

use yarnflow_state::{Restore, Snapshot};

use crate::Result;

const STATE: &str = "shape";

pub(super) fn store(snapshot: &mut Snapshot<'_>, shape: [i128; 3]) {
    snapshot.broadcast(STATE, Arc::new(shape));
}

/// Call it before any other state is claimed.
pub(super) fn check(restore: &mut Restore, shape: [i128; 3]) -> Result<()> {
    let reason = match restore.broadcast::<[i128; 3]>(STATE)? {
        Some(stored) if stored != shape => {
            format!(
                "the windows' size, slide or offset has changed, from {stored:?} to {shape:?} \
                 (in milliseconds, or records for count windows); to start them empty, give them a \
                 new `uid` and pass `--allowNonRestoredState`"
            )
        }
        None if !restore.is_empty() => "it is missing".to_owned(),
        _ => return Ok(()),
    };
    Err(Restore::refusal(STATE, reason))
}
