//! Keeps an operator's watermark over a restore, so that what was late stays late.

use yarnflow_state::{Restore, Snapshot};

use crate::{Context, Result, Timestamp};

const STATE: &str = "watermark";

/// Stores the watermark of the task's key groups. A job that is resumed after it was drained starts
/// its time afresh.
pub(crate) fn store_watermark(snapshot: &mut Snapshot<'_>, watermark: Timestamp) {
    if watermark < Timestamp::MAX {
        snapshot.for_key_groups(STATE, watermark);
    }
}

/// The highest watermark that was stored for the task's key groups.
pub(crate) fn restore_watermark(restore: &mut Restore, context: &Context) -> Result<Timestamp> {
    let mut highest = Timestamp::MIN;
    for stored in restore.for_key_groups(STATE)? {
        if stored > context.latest_credible_time() {
            tracing::warn!(
                "`{}` forgets its stored watermark of {stored} ms, which is far ahead of the \
                 clock and would make every record late",
                context.operator
            );
        } else {
            highest = highest.max(stored);
        }
    }
    Ok(highest)
}

#[cfg(test)]
mod tests {
    use yarnflow_core::checkpoint::{Barrier, BarrierKind};
    use yarnflow_core::{CheckpointId, OperatorId, graph};
    use yarnflow_state::RestoredState;

    use super::*;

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
            let share = task(subtask, 3).state_share();
            store_watermark(
                &mut Snapshot::new(&barrier, &operator, share, &mut pending),
                watermark.into(),
            );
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
                let context = task(subtask, parallelism);
                restore_watermark(&mut context.restore(needed.cloned().collect()), &context)
                    .unwrap()
                    .as_millis()
            }))
        };
        assert_eq!(restored(3), [10, 30, 20]);
        assert_eq!(restored(6), [10, 10, 30, 30, 20, 20]);
        assert_eq!(restored(1), [30]);
    }
}
