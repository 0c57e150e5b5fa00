//! Writes a task's snapshots while the task goes on.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::mpsc;
use yarnflow_core::checkpoint::{Barrier, BarrierKind, StateData, StatePart};
use yarnflow_core::task::{Directive, Snapshot};
use yarnflow_core::{CheckpointId, Failure, FailureKind, describe};
use yarnflow_dataflow::runtime::PendingState;
use yarnflow_storage::{Storage, StoragePath};

use super::{Reporter, Shared, describe_panic};
use crate::exchange::Mailbox;

const GIVEN_UP: &str = "the checkpoint was given up";

/// The oldest checkpoint for which an answer is still of use.
#[derive(Debug, Default)]
pub(crate) struct OldestLiveCheckpoint(AtomicU64);

impl OldestLiveCheckpoint {
    pub(crate) fn advance(&self, directive: &Directive) {
        let triggered = directive.barrier.as_ref().map(|barrier| barrier.id);
        let oldest = triggered.max(directive.aborted.map(CheckpointId::next)).unwrap_or_default();
        self.0.fetch_max(if directive.cancel { u64::MAX } else { oldest.0 }, Ordering::Relaxed);
    }

    fn has_passed(&self, id: CheckpointId) -> bool {
        id.0 < self.0.load(Ordering::Relaxed)
    }
}

/// Writes one snapshot at a time, so an answer also says that no earlier one is being written.
pub(super) struct SnapshotWriter {
    jobs: mpsc::UnboundedSender<Job>,
}

impl SnapshotWriter {
    pub(super) fn new(
        shared: &Arc<Shared>,
        reporter: &Arc<Reporter>,
        mailbox: &Arc<Mailbox>,
    ) -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        let (reporter, mailbox) = (Arc::clone(reporter), Arc::clone(mailbox));
        shared.runtime.spawn(serve(queue, Arc::clone(shared), reporter, mailbox));
        Self { jobs }
    }

    pub(super) fn write(&self, barrier: Barrier, states: Vec<PendingState>, dropped_records: u64) {
        // This fails only while the worker's runtime shuts down.
        let _ = self.jobs.send(Job { barrier, states, dropped_records });
    }
}

/// While one job is written, only the newest of the later ones waits: the others were aborted.
async fn serve(
    mut queue: mpsc::UnboundedReceiver<Job>,
    shared: Arc<Shared>,
    reporter: Arc<Reporter>,
    mailbox: Arc<Mailbox>,
) {
    let mut next = queue.recv().await;
    while let Some(job) = next.take() {
        let (shared, reporter, mailbox) = (shared.clone(), reporter.clone(), mailbox.clone());
        let mut writing =
            tokio::task::spawn_blocking(move || job.answer(&shared, &reporter, &mailbox));
        loop {
            tokio::select! {
                biased;
                Some(job) = queue.recv() => next = Some(job),
                _ = &mut writing => break,
            }
        }
        if next.is_none() {
            next = queue.recv().await;
        }
    }
}

struct Job {
    barrier: Barrier,
    states: Vec<PendingState>,
    dropped_records: u64,
}

impl Job {
    fn answer(self, shared: &Shared, reporter: &Reporter, mailbox: &Mailbox) {
        let checkpoint = self.barrier.id;
        let Shared { storage, oldest_live, .. } = shared;
        let outcome = StoragePath::parse(&self.barrier.directory)
            .map_err(|error| declined(describe(&error)))
            .and_then(|path| {
                Directory { checkpoint, path, storage, oldest_live }.write_all(self.states)
            });
        match outcome {
            // A write that cancellation cut short is no failure of the checkpoint.
            _ if shared.interrupts.is_canceled() => {}
            // A restart would not help. A savepoint is only declined, and the job runs on.
            Err(failure)
                if failure.kind == FailureKind::Unrecoverable
                    && self.barrier.kind == BarrierKind::Checkpoint =>
            {
                mailbox.break_off(&failure);
            }
            _ => {
                let outcome = outcome.map_err(|failure| failure.to_string());
                reporter.snapshot(Snapshot {
                    checkpoint,
                    outcome,
                    dropped_records: self.dropped_records,
                });
            }
        }
    }
}

fn declined(reason: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Checkpoint, reason)
}

/// The directory of one checkpoint.
struct Directory<'a> {
    checkpoint: CheckpointId,
    path: StoragePath,
    storage: &'a Storage,
    oldest_live: &'a OldestLiveCheckpoint,
}

impl Directory<'_> {
    /// Leaves either all files or none. The master cannot know of any before it has the answer.
    fn write_all(&self, states: Vec<PendingState>) -> Result<Vec<StatePart>, Failure> {
        let mut parts = Vec::new();
        let written = states.into_iter().try_for_each(|state| {
            parts.push(self.write(state)?);
            Ok(())
        });
        let reason = match written {
            Ok(()) if !self.oldest_live.has_passed(self.checkpoint) => return Ok(parts),
            Ok(()) => declined(GIVEN_UP),
            Err(reason) => reason,
        };
        parts.iter().for_each(|part| self.remove(&part.data));
        Err(reason)
    }

    fn write(&self, PendingState { label, encode }: PendingState) -> Result<StatePart, Failure> {
        let mut lasting = None;
        let written = self.storage.write_state(&self.path, |output| {
            let mut output = UntilGivenUp { output, directory: self };
            catch_unwind(AssertUnwindSafe(|| encode(&mut output)))
                .unwrap_or_else(|panic| Err(io::Error::other(describe_panic(&*panic))))
                .inspect_err(|error| {
                    lasting = error.get_ref().and_then(|it| it.downcast_ref()).cloned()
                })
        });
        match written {
            Ok(data) => Ok(StatePart { label, data }),
            Err(error) => Err(lasting
                .unwrap_or_else(|| declined(describe(&error)).in_operator(label.operator_name))),
        }
    }

    fn remove(&self, data: &StateData) {
        let storage = self.storage;
        if let StateData::File { name, .. } = data
            && let Err(error) = storage.block_on(storage.delete(&self.path.join(name)))
        {
            tracing::warn!("{}", describe(&error));
        }
    }
}

/// Ends a long write as soon as it is pointless.
struct UntilGivenUp<'a> {
    output: &'a mut dyn Write,
    directory: &'a Directory<'a>,
}

impl Write for UntilGivenUp<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.directory.oldest_live.has_passed(self.directory.checkpoint) {
            return Err(io::Error::other(GIVEN_UP));
        }
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use yarnflow_core::OperatorId;
    use yarnflow_core::checkpoint::{StateLabel, StateScope};
    use yarnflow_dataflow::runtime::StateEncoder;

    use super::*;

    fn large() -> StateEncoder {
        Box::new(|output| output.write_all(&vec![7; 1 << 20]))
    }

    fn write(
        root: &Path,
        oldest_live: &OldestLiveCheckpoint,
        encoders: Vec<StateEncoder>,
    ) -> Result<Vec<StatePart>, String> {
        let label = StateLabel {
            operator: OperatorId::from_bits(1),
            operator_name: "count".into(),
            name: "state".into(),
            codec: "bytes".into(),
            subtask: 0,
            parallelism: 1,
            scope: StateScope::Items,
        };
        let state = |encode| PendingState { label: label.clone(), encode };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let storage = &runtime.block_on(async { Storage::from_env() });
        let path = StoragePath::local(root).unwrap();
        Directory { checkpoint: CheckpointId(1), path, storage, oldest_live }
            .write_all(encoders.into_iter().map(state).collect())
            .map_err(|failure| failure.to_string())
    }

    #[test]
    fn files_of_a_checkpoint_that_is_aborted_meanwhile_are_removed() {
        let (root, oldest_live) =
            (tempfile::tempdir().unwrap(), Arc::new(OldestLiveCheckpoint::default()));
        let (path, master) = (root.path().to_owned(), Arc::clone(&oldest_live));
        let abort: StateEncoder = Box::new(move |_| {
            assert_eq!(fs::read_dir(path)?.count(), 1);
            master.advance(&Directive { aborted: Some(CheckpointId(1)), ..Directive::default() });
            Ok(())
        });
        assert_eq!(write(root.path(), &oldest_live, vec![large(), abort]), Err(GIVEN_UP.into()));
        assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
    }

    #[test]
    fn an_encoder_that_panics_declines_and_leaves_no_file() {
        let root = tempfile::tempdir().unwrap();
        let encoders = vec![large(), Box::new(|_| panic!("no way"))];
        let reason = write(root.path(), &OldestLiveCheckpoint::default(), encoders).unwrap_err();
        assert!(reason.contains("`count`") && reason.ends_with("panicked: no way"), "{reason}");
        assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
    }
}
