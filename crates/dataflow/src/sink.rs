//! The traits that a sink implements.

use std::time::Duration;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;

use crate::runtime::CommitStage;
use crate::{Context, Data, Environment, Result, Timestamp};

/// Takes records out of a job, exactly once if it commits in two phases.
///
/// At each checkpoint a [`SinkWriter`] makes what it has written durable but not visible, and
/// describes it in *committables*. They are stored in the checkpoint, and committed once that is
/// complete. Every job ends with a checkpoint, even with checkpointing off.
///
/// Do not wrap a built-in sink in one of your own: it relies on private calls that a wrapper cannot
/// pass on. Put a `map` before it instead.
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

    /// Where the writers send their committables, instead of committing them.
    #[doc(hidden)]
    fn commit_stage(&self) -> Option<CommitStage<<Self::Writer as SinkWriter<T>>::Committable>> {
        None
    }

    /// What to tell whoever submits a job with so many writers and periodic checkpoints.
    #[doc(hidden)]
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

    /// Called before a writer that commits for itself prepares for the checkpoint `id`.
    #[doc(hidden)]
    fn begin_checkpoint(&mut self, _id: CheckpointId, _kind: BarrierKind) {}

    /// Called after `prepare`: the checkpoint `id` stores all that is not yet committed. Unless it
    /// is `periodic`, it can be restored at any later time.
    #[doc(hidden)]
    fn stored(&mut self, _id: CheckpointId, _periodic: bool) -> Result<()> {
        Ok(())
    }

    /// Called when a checkpoint of this attempt is complete, after this writer's commits.
    #[doc(hidden)]
    fn completed(&mut self, _id: CheckpointId) -> Result<()> {
        Ok(())
    }
}
