//! Keeps the state of an operator without a uid from reaching another operator.
//!
//! Such an operator's id comes from its place in the job. One of the same kind that is put before
//! it takes that place, and with it the id. A checkpoint therefore lists all such operators, and a
//! job whose own list leaves any doubt about who is who is refused.

use std::collections::{BTreeMap, BTreeSet};

use crate::checkpoint::StateLabel;
use crate::graph::Operator;
use crate::{JobGraph, OperatorId};

/// A job's [positional](crate::graph::Operator::positional) operators.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Positions(pub BTreeMap<OperatorId, Position>);

/// What else is known of an operator whose id comes from its place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// The operator's name.
    pub name: String,
    /// See [`Operator::twin_signature`].
    pub twin_signature: Option<u64>,
}

/// The place of an operator with state may now be another's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Displaced {
    /// The operators around it have changed.
    #[error(
        "the state of operator `{0}` could reach another operator, because it has no uid and \
         operators like it were added, removed or reordered; keep those that it was stored with \
         in their order, and give each new one a `uid`"
    )]
    Moved(String),
    /// It has a twin, and the job has changed.
    #[error(
        "the state of operator `{0}` could reach another operator, because several have that name, \
         the same inputs and no uid, and the job's code or arguments have changed; put them in the \
         order in which they were stored, and give each a different `name`"
    )]
    Ambiguous(String),
}

impl Positions {
    /// Those of `graph`.
    pub fn of(graph: &JobGraph) -> Self {
        let positional = graph.operators().filter(|operator| operator.positional);
        let position = |&Operator { id, ref name, twin_signature, .. }: &Operator| {
            (id, Position { name: name.clone(), twin_signature })
        };
        Self(positional.map(position).collect())
    }

    /// Checks that each of the `states` that were stored with these positions reaches the same
    /// operator in `graph`, or none.
    pub fn check<'a>(
        &self,
        states: impl IntoIterator<Item = &'a StateLabel>,
        graph: &JobGraph,
    ) -> Result<(), Displaced> {
        let planned = Self::of(graph);
        let same_places = self.0.keys().eq(planned.0.keys());
        let owners: BTreeSet<_> = states.into_iter().map(|state| state.operator).collect();
        let claimed = owners.iter().filter_map(|id| self.0.get(id).zip(planned.0.get(id)));
        for (Position { name, twin_signature }, successor) in claimed {
            let (before, now) = (self.named(name), planned.named(name));
            let is_renamed = same_places && now.is_subset(&before);
            if now != before && !is_renamed {
                return Err(Displaced::Moved(name.clone()));
            }
            if twin_signature.zip(successor.twin_signature).is_some_and(|(old, new)| old != new) {
                return Err(Displaced::Ambiguous(name.clone()));
            }
        }
        Ok(())
    }

    fn named(&self, name: &str) -> BTreeSet<OperatorId> {
        self.0.iter().filter(|(_, found)| found.name == name).map(|(id, _)| *id).collect()
    }
}
