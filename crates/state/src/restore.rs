//! Gives an operator its share of a checkpoint.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use yarnflow_core::checkpoint::{StateLabel, StateScope};
use yarnflow_core::{Failure, FailureKind};

use crate::codec::{self, Decoder};
use crate::{Error, Key, KeyGrouper, Result, Subtask};

/// One state of a checkpoint, read for a task that [needs it](StateLabel::is_needed_by).
#[derive(Debug, Clone)]
pub struct RestoredState {
    /// Which state of which operator this is.
    pub label: StateLabel,
    /// The encoded state.
    pub bytes: Vec<u8>,
}

/// The stored states of one operator that this task needs. It is empty on a fresh start.
pub struct Restore {
    states: Vec<RestoredState>,
    subtask: Subtask,
    may_drop_state: bool,
}

impl Restore {
    /// With `may_drop_state`, states and fields that nothing claims are no error.
    pub fn new(mut states: Vec<RestoredState>, subtask: Subtask, may_drop_state: bool) -> Self {
        states.sort_by_key(|state| state.label.subtask);
        Self { states, subtask, may_drop_state }
    }

    /// Whether no state is left to claim, as on a fresh start.
    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    /// This task's items: its own, or after a change of parallelism every n-th of everyone's.
    pub fn items<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>> {
        let states = self.claim(name, |scope| *scope == StateScope::Items)?;
        let mut items = self.decode_all(&states)?;
        if states.iter().any(|state| state.label.parallelism != self.subtask.parallelism) {
            let (first, step) = (self.subtask.index as usize, self.subtask.parallelism as usize);
            items = items.into_iter().skip(first).step_by(step).collect();
        }
        Ok(items)
    }

    /// The value that was the same in every task.
    pub fn broadcast<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let states = self.claim(name, |scope| *scope == StateScope::Broadcast)?;
        Ok(self.decode_all(&states)?.pop())
    }

    /// The values that were stored for any of this task's key groups. One that is stored as a
    /// broadcast holds for all groups.
    pub fn for_key_groups<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>> {
        let states = self.claim(name, |scope| *scope != StateScope::Items)?;
        self.decode_all(&states)
    }

    /// Calls `take` with each entry of this task's key groups.
    pub fn keyed<K: Key, V: DeserializeOwned>(
        &mut self,
        name: &str,
        mut take: impl FnMut(K, V) -> Result<()>,
    ) -> Result<()> {
        let owned = self.subtask.owned_groups();
        let mut grouper = KeyGrouper::new(self.subtask.key_groups);
        for state in self.claim(name, |scope| matches!(scope, StateScope::Keyed(_)))? {
            let (label, mut rest) = (&state.label, state.bytes.as_slice());
            while !rest.is_empty() {
                let (group, section) = next_section(&mut rest)
                    .ok_or_else(|| incompatible(label, "it is cut short"))?;
                if !owned.contains(&group) {
                    continue;
                }
                self.decode_each(label, section, |(key, value)| match grouper.group(&key)? {
                    found if found == group => take(key, value),
                    _ => Err(incompatible(label, "the type of its key has changed")),
                })?;
            }
        }
        Ok(())
    }

    /// The error for a stored state that does not fit its operator.
    pub fn refusal(name: &str, reason: impl Display) -> Error {
        let message = format!("the stored state `{name}` cannot be restored: {reason}");
        Failure::new(FailureKind::Unrecoverable, message).into()
    }

    /// Fails if the operator has left state unclaimed, unless the user allows that.
    pub fn finish(self) -> Result<()> {
        match self.states.first() {
            Some(state) if !self.may_drop_state => Err(incompatible(
                &state.label,
                "the operator has no state of that name; `--allowNonRestoredState` drops it",
            )),
            _ => Ok(()),
        }
    }

    fn decode_all<T: DeserializeOwned>(&self, states: &[RestoredState]) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for state in states {
            self.decode_each(&state.label, &state.bytes, |value| {
                values.push(value);
                Ok(())
            })?;
        }
        Ok(values)
    }

    fn decode_each<T: DeserializeOwned>(
        &self,
        label: &StateLabel,
        bytes: &[u8],
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut decoder = Decoder::new(bytes).dropping_fields(self.may_drop_state);
        while !decoder.is_empty() {
            let changed = |error| incompatible(label, format!("its type has changed ({error})"));
            take(decoder.value().map_err(changed)?)?;
        }
        Ok(())
    }

    fn claim(&mut self, name: &str, fits: fn(&StateScope) -> bool) -> Result<Vec<RestoredState>> {
        let states: Vec<_> = self.states.extract_if(.., |state| state.label.name == name).collect();
        for RestoredState { label, .. } in &states {
            if label.codec != codec::NAME {
                return Err(incompatible(label, format!("its codec `{}` is unknown", label.codec)));
            }
            if !fits(&label.scope) {
                return Err(incompatible(label, "it is another kind of state"));
            }
        }
        Ok(states)
    }
}

fn next_section<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let (group, after) = rest.split_first_chunk()?;
    let (length, after) = after.split_first_chunk()?;
    let (section, after) = after.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    *rest = after;
    Some((u32::from_le_bytes(*group), section))
}

fn incompatible(label: &StateLabel, reason: impl Display) -> Error {
    Restore::refusal(&label.name, reason)
}
