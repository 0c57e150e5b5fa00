//! The traits that a sink implements.

use std::time::Duration;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;

use super::GlobalCommitter;
use crate::{Context, Data, Environment, Result, Timestamp};

/// Takes records out of a job, exactly once if it commits in two phases.
///
/// At each checkpoint a [`SinkWriter`] makes what it has written durable but not visible, and
/// describes it in *committables*. They are stored in the checkpoint, and committed once that is
/// complete. Every job ends with a checkpoint, even with checkpointing off.
///
/// A sink that wraps another must pass on every method of both traits, also those with a default.
pub trait Sink<T>: Clone + Send + Sync + 'static {
    /// Writes one task's records.
    type Writer: SinkWriter<T>;

    /// The operator's default name.
    fn name(&self) -> &str;

    /// Called once, when the sink is added to a job: the place to check settings, and to read
    /// outside values through [`Environment::planned`].
    fn plan(&mut self, _env: &Environment) -> Result<()> {
        Ok(())
    }

    /// Opens a writer. No task of an attempt commits new records before all have done this.
    fn open(&self, context: &Context) -> Result<Self::Writer>;

    /// The one task that commits for all writers. Without one, each writer commits for itself.
    fn global_committer(
        &self,
    ) -> Option<GlobalCommitter<<Self::Writer as SinkWriter<T>>::Committable>> {
        None
    }

    /// What to tell whoever submits a job with so many writers and periodic checkpoints.
    fn warning(&self, _tasks: u32, _checkpoint_interval: Duration) -> Option<String> {
        None
    }
}

/// Writes one task's records, on a thread that may block.
///
/// A writer is dropped when its task ends for any reason. It should then discard what it has not
/// prepared, and keep what it has, since a checkpoint may name that.
pub trait SinkWriter<T>: 'static {
    /// Describes records that are durable and not yet visible. `()` if there are never any.
    type Committable: Data;

    /// Writes a record. `time` is its event time, if the stream has any.
    fn write(&mut self, record: T, time: Option<Timestamp>) -> Result<()>;

    /// No further record is expected at `time` or before. [`Timestamp::MAX`] ends the input.
    fn watermark(&mut self, _time: Timestamp) -> Result<()> {
        Ok(())
    }

    /// Passes on buffered records. Called when the task runs dry, and on a timer while it is busy.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes all records so far durable. Called at each checkpoint and savepoint.
    fn prepare(&mut self) -> Result<Vec<Self::Committable>>;

    /// The records that `prepare` has left for a later checkpoint. This one stores them, and a
    /// restored job writes them again, without their times and perhaps in another task.
    fn held(&self) -> Vec<T> {
        Vec::new()
    }

    /// A committable that is committed only by a job that recovers from a periodic checkpoint of
    /// this writer, which by then has ended: the way to clear away what it wrote after that.
    fn recovery(&self) -> Option<Self::Committable> {
        None
    }

    /// Makes prepared records visible.
    ///
    /// It must be idempotent: a restored job commits its checkpoint's committables again, perhaps
    /// in another task, before it writes anything.
    fn commit(&mut self, committable: Self::Committable) -> Result<()>;

    /// Tells which checkpoint the next call of `prepare` is for. A writer that has a
    /// [global committer](Sink::global_committer) is not told, since it prepares ahead of the barrier.
    fn begin_checkpoint(&mut self, _checkpoint: Checkpoint) {}

    /// The checkpoint with this [id](Checkpoint::id) is complete, and this writer has committed what
    /// it prepared up to then. A savepoint that the job outlives commits nothing, and gives no call.
    fn checkpoint_completed(&mut self, _id: u64) -> Result<()> {
        Ok(())
    }
}

/// A checkpoint or savepoint that is being taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Checkpoint {
    id: CheckpointId,
    kind: BarrierKind,
}

impl Checkpoint {
    #[doc(hidden)]
    pub fn new(id: CheckpointId, kind: BarrierKind) -> Self {
        Self { id, kind }
    }

    /// Its number. A later checkpoint of the same attempt has a higher one.
    pub fn id(self) -> u64 {
        self.id.0
    }

    /// Whether it is a periodic checkpoint, which is restored only after this attempt has ended.
    /// Any other may be restored at any time, and more than once.
    pub fn is_periodic(self) -> bool {
        self.kind == BarrierKind::Checkpoint
    }

    /// Whether the job ends once it is complete: at the end of the input, or because of a `stop`.
    pub fn ends_job(self) -> bool {
        self.kind.ends_job()
    }

    /// Whether it follows the end of the input, so that no job goes on from it with more records.
    pub fn is_final(self) -> bool {
        self.kind == BarrierKind::Final
    }
}
