//! Gives an operator its share of a checkpoint.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use yarnflow_core::checkpoint::{StateLabel, StateScope, key_groups_of};
use yarnflow_core::config::keys;
use yarnflow_core::{Failure, FailureKind};

use super::codec::{self, Decoder};
use super::{SIGNATURE, Signature, WATERMARK, WINDOW_SHAPE};
use crate::key::KeyGrouper;
use crate::runtime::RestoredState;
use crate::{Context, Error, Key, Result, Timestamp};

/// The stored states of one operator that this task needs. It is empty on a fresh start.
pub(crate) struct Restore {
    states: Vec<RestoredState>,
    context: Context,
}

impl Restore {
    pub(crate) fn new(mut states: Vec<RestoredState>, context: Context) -> Self {
        states.sort_by_key(|state| state.label.subtask);
        Self { states, context }
    }

    /// Whether no state is left to claim, as on a fresh start.
    pub(crate) fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    /// This task's items: its own, or after a change of parallelism every n-th of everyone's.
    pub(crate) fn items<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>> {
        let (mut items, mut rescaled) = (Vec::new(), false);
        for state in self.claim(name, |scope| *scope == StateScope::Items)? {
            rescaled |= state.label.parallelism != self.context.parallelism;
            self.decode_each(&state.label, &state.bytes, |item| {
                items.push(item);
                Ok(())
            })?;
        }
        if rescaled {
            let (first, step) =
                (self.context.subtask() as usize, self.context.parallelism as usize);
            items = items.into_iter().skip(first).step_by(step).collect();
        }
        Ok(items)
    }

    /// The value that was the same in every task.
    pub(crate) fn broadcast<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let mut value = None;
        for state in self.claim(name, |scope| *scope == StateScope::Broadcast)? {
            self.decode_each(&state.label, &state.bytes, |stored| {
                value = Some(stored);
                Ok(())
            })?;
        }
        Ok(value)
    }

    /// The highest watermark that was stored for this task's key groups. One that is stored as a
    /// broadcast holds for all groups.
    pub(crate) fn watermark(&mut self) -> Result<Timestamp> {
        let mut highest = Timestamp::MIN;
        for state in self.claim(WATERMARK, |scope| *scope != StateScope::Items)? {
            self.decode_each(&state.label, &state.bytes, |stored| {
                if stored > self.context.latest_credible_time() {
                    tracing::warn!(
                        "`{}` forgets its stored watermark of {stored} ms, which is far ahead of \
                         the clock and would make every record late",
                        self.context.operator
                    );
                } else {
                    highest = highest.max(stored);
                }
                Ok(())
            })?;
        }
        Ok(highest)
    }

    /// Fails if the state was stored for windows of another size, slide or offset. Call it
    /// before any other state is claimed.
    pub(crate) fn window_shape(&mut self, shape: [i128; 3]) -> Result<()> {
        let reason = match self.broadcast::<[i128; 3]>(WINDOW_SHAPE)? {
            Some(stored) if stored != shape => format!(
                "the windows' size, slide or offset has changed, from {stored:?} to {shape:?}"
            ),
            None if !self.states.is_empty() => "it is missing".to_owned(),
            _ => return Ok(()),
        };
        Err(Self::refusal(WINDOW_SHAPE, reason))
    }

    /// Fails if the accumulators were stored by another aggregate than `planned`.
    pub(crate) fn signature(&mut self, planned: &Signature) -> Result<()> {
        match self.broadcast::<Signature>(SIGNATURE)? {
            Some(stored) if stored.contradicts(planned) => Err(Self::refusal(
                SIGNATURE,
                format!(
                    "the aggregate has changed from `{stored}` to `{planned}`; to start it empty, \
                     give it a new `uid` and pass `--allowNonRestoredState`"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Calls `take` with each entry of this task's key groups.
    pub(crate) fn keyed<K: Key, V: DeserializeOwned>(
        &mut self,
        name: &str,
        mut take: impl FnMut(K, V) -> Result<()>,
    ) -> Result<()> {
        let Context { parallelism, key_groups, .. } = self.context;
        let owned = key_groups_of(self.context.subtask(), parallelism, key_groups);
        let mut grouper = KeyGrouper::new(key_groups);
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
    pub(crate) fn refusal(name: &str, reason: impl Display) -> Error {
        let message = format!("the stored state `{name}` cannot be restored: {reason}");
        Failure::new(FailureKind::Unrecoverable, message).into()
    }

    /// Fails if the operator has left state unclaimed, unless the user allows that.
    pub(crate) fn finish(self) -> Result<()> {
        match self.states.first() {
            Some(state) if !self.may_drop_state() => Err(incompatible(
                &state.label,
                "the operator has no state of that name; `--allowNonRestoredState` drops it",
            )),
            _ => Ok(()),
        }
    }

    fn may_drop_state(&self) -> bool {
        self.context.config.get(&keys::ALLOW_UNCLAIMED_STATE)
    }

    fn decode_each<T: DeserializeOwned>(
        &self,
        label: &StateLabel,
        bytes: &[u8],
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut decoder = Decoder::new(bytes).dropping_fields(self.may_drop_state());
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

#[cfg(test)]
mod tests {
    use yarnflow_core::checkpoint::{Barrier, BarrierKind};
    use yarnflow_core::{CheckpointId, OperatorId, graph};

    use super::*;
    use crate::state::Snapshot;

    const KEY_GROUPS: u32 = 6;

    fn task(subtask: u32, parallelism: u32) -> Context {
        let context = Context::detached(subtask, parallelism, "test", true, Vec::new());
        Context { key_groups: KEY_GROUPS, ..context }
    }

    #[test]
    fn a_task_restores_the_highest_watermark_of_its_own_key_groups() {
        let kind = BarrierKind::Checkpoint;
        let barrier = Barrier { id: CheckpointId(1), kind, directory: String::new() };
        let operator = graph::Operator::stand_in(OperatorId::from_bits(1), "window");
        let mut pending = Vec::new();
        for (subtask, watermark) in (0..).zip([10, 30, 20]) {
            Snapshot::new(&barrier, &operator, &task(subtask, 3), &mut pending)
                .watermark(watermark.into());
        }
        let stored = Vec::from_iter(pending.into_iter().map(|state| {
            let mut bytes = Vec::new();
            (state.encode)(&mut bytes).unwrap();
            RestoredState { label: state.label, bytes }
        }));
        let restored = |parallelism| {
            Vec::from_iter((0..parallelism).map(|subtask| {
                let needed = stored
                    .iter()
                    .filter(|state| state.label.is_needed_by(subtask, parallelism, KEY_GROUPS));
                let mut restore =
                    Restore::new(needed.cloned().collect(), task(subtask, parallelism));
                restore.watermark().unwrap().as_millis()
            }))
        };
        assert_eq!(restored(3), [10, 30, 20]);
        assert_eq!(restored(6), [10, 10, 30, 30, 20, 20]);
        assert_eq!(restored(1), [30]);
    }
}
