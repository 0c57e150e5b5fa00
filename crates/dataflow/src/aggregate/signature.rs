//! Tells accumulators apart that have one type and different meanings.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarnflow_state::{Restore, Snapshot};

use crate::Result;

const STATE: &str = "signature";

/// The built-in aggregate behind each part of an accumulator. Nothing is known of a job's own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Signature(Vec<Option<String>>);

impl Signature {
    pub(crate) fn of(aggregate: Option<&str>) -> Self {
        Self(vec![aggregate.map(String::from)])
    }

    /// That of a tuple of aggregates.
    pub(crate) fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }

    /// Stores what the accumulators in the keyed state mean.
    pub(crate) fn store(self, snapshot: &mut Snapshot<'_>) {
        snapshot.broadcast(STATE, Arc::new(self));
    }

    /// Fails if the accumulators were stored by another aggregate.
    pub(crate) fn check(&self, restore: &mut Restore) -> Result<()> {
        match restore.broadcast::<Self>(STATE)? {
            Some(stored) if stored.contradicts(self) => Err(Restore::refusal(
                STATE,
                format!(
                    "the aggregate has changed from `{stored}` to `{self}`; to start it empty, \
                     give it a new `uid` and pass `--allowNonRestoredState`"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Whether some part is known to mean another thing in `other`.
    fn contradicts(&self, other: &Self) -> bool {
        let mut pairs = self.0.iter().zip(&other.0);
        pairs.any(|pair| matches!(pair, (Some(one), Some(other)) if one != other))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.0.iter().map(|name| name.as_deref().unwrap_or("custom")));
        f.write_str(&names.join(", "))
    }
}
