//! Tells accumulators apart that have one type and different meanings.

use std::fmt;

use serde::{Deserialize, Serialize};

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

    /// Whether some part is known to mean another thing in `other`.
    pub(super) fn contradicts(&self, other: &Self) -> bool {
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
