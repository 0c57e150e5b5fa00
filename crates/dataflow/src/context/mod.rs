//! What a source or sink can know about the task that runs it.

mod clock;
mod interrupts;
pub mod metrics;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_core::graph::{TaskId, VertexId};
use yarnflow_state::{Restore, RestoredState, Subtask};

pub(crate) use clock::ManualClock;
pub use interrupts::Interrupts;
use metrics::{Counter, Counters, OperatorGauges};

use crate::halt::Halt;
use crate::{Result, Timestamp};

/// What a task is given by its worker.
pub struct TaskSetup {
    /// The task.
    pub id: TaskId,
    /// See [`Context::attempt_name`].
    pub attempt_name: String,
    /// Whether the attempt starts from a checkpoint or savepoint.
    pub restored: bool,
    /// Makes the task poll its operators soon.
    pub waker: Waker,
    /// Reaches the operators while they are in the middle of a batch.
    pub interrupts: Arc<Interrupts>,
    /// What [`Context::service`] finds.
    pub services: Vec<Arc<dyn Any + Send + Sync>>,
}

/// When a chain next has work of its own. The smaller of two is the more urgent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// At once.
    Busy,
    /// At this time.
    Until(Instant),
    /// Not before it gets input or is woken.
    Idle,
    /// Never: it has sent [`EndOfData`](crate::runtime::Event::EndOfData) on all of its outlets.
    Exhausted,
}

/// The task that runs an operator.
#[derive(Clone)]
pub struct Context {
    pub(crate) task: Arc<TaskSetup>,
    /// The name of the operator.
    pub(crate) operator: Arc<str>,
    pub(crate) gauges: Arc<OperatorGauges>,
    pub(crate) parallelism: u32,
    /// The parallelism of the first chain that this one feeds: for an enumerator, its readers.
    pub(crate) consumers: u32,
    pub(crate) key_groups: u32,
    pub(crate) config: Arc<Config>,
    /// `yarnflow.watermark.max-ahead`, which is needed for every batch.
    pub(crate) max_ahead: Duration,
    pub(crate) is_loading_table: bool,
}

impl Context {
    /// This task's index among the operator's tasks, from 0.
    pub fn subtask(&self) -> u32 {
        self.task.id.subtask
    }

    /// How many tasks run the operator.
    pub fn parallelism(&self) -> u32 {
        self.parallelism
    }

    /// A name for this attempt of this job that no other attempt or job has. It is made of ASCII
    /// letters, digits and `-`, so it can be part of a file's name.
    pub fn attempt_name(&self) -> &str {
        &self.task.attempt_name
    }

    /// Whether the job was restored from a checkpoint or savepoint.
    pub fn is_restored(&self) -> bool {
        self.task.restored
    }

    /// Whether the source is read as a [`LookupTable`](crate::LookupTable). Each task then discovers
    /// and reads all of it, afresh for each load, so the source must remember nothing outside itself.
    pub fn is_loading_table(&self) -> bool {
        self.is_loading_table
    }

    /// Wakes the task from any thread, so that a waiting source is read again at once.
    pub fn waker(&self) -> &Waker {
        &self.task.waker
    }

    /// Fails once the task is cancelled. Call it with `?` in any loop that may wait for long.
    pub fn check_canceled(&self) -> Result<()> {
        if self.task.interrupts.is_canceled() { Err(Halt::Canceled.into()) } else { Ok(()) }
    }

    /// The operator's counter of that name, which the job's metrics add up over its tasks.
    pub fn counter(&self, name: &str) -> Counter {
        let registry = self.service::<Counters>();
        registry.map_or_else(Counter::default, |counters| counters.get(&self.operator, name))
    }

    /// This task's share of the operator's state.
    pub(crate) fn state_share(&self) -> Subtask {
        Subtask {
            index: self.subtask(),
            parallelism: self.parallelism,
            key_groups: self.key_groups,
        }
    }

    /// Hands `states` to the operator.
    pub(crate) fn restore(&self, states: Vec<RestoredState>) -> Restore {
        Restore::new(states, self.state_share(), self.config.get(&keys::ALLOW_UNCLAIMED_STATE))
    }

    /// The processing time: this machine's clock, or a test's.
    pub(crate) fn now(&self) -> Timestamp {
        self.service::<ManualClock>().map_or_else(Timestamp::now, ManualClock::now)
    }

    /// The latest event time that may move a watermark. A test's clock starts in 1970, so the
    /// machine's counts there too.
    pub(crate) fn latest_credible_time(&self) -> Timestamp {
        self.now().max(Timestamp::now()) + self.max_ahead
    }

    /// When the task must be polled for something that is due at the processing time `due`.
    pub(crate) fn wake_at(&self, due: Option<Timestamp>) -> Activity {
        let Some(due) = due else { return Activity::Idle };
        let millis = due.as_millis().saturating_sub(self.now().as_millis());
        // The clock can be set, so look at it again within a second.
        Activity::Until(Instant::now() + Duration::from_millis(millis.clamp(0, 1000) as u64))
    }

    /// The job's configuration.
    #[doc(hidden)]
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The worker's service of type `T`, such as its storage.
    #[doc(hidden)]
    pub fn service<T: Any>(&self) -> Option<&T> {
        self.task.services.iter().find_map(|service| service.downcast_ref())
    }

    /// A context that belongs to no job, for testing a source or sink alone.
    #[doc(hidden)]
    pub fn detached(
        subtask: u32,
        parallelism: u32,
        attempt_name: &str,
        restored: bool,
        services: Vec<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        let task = TaskSetup {
            id: TaskId { vertex: VertexId(0), subtask },
            attempt_name: attempt_name.to_owned(),
            restored,
            waker: Waker::noop().clone(),
            interrupts: Arc::default(),
            services,
        };
        Self {
            task: Arc::new(task),
            operator: Arc::default(),
            gauges: Arc::default(),
            parallelism,
            consumers: 0,
            key_groups: parallelism,
            config: Arc::default(),
            max_ahead: Duration::MAX,
            is_loading_table: false,
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("task", &self.task.id).finish_non_exhaustive()
    }
}
