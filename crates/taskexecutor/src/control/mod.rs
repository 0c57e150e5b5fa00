//! The worker's side of the slot protocol. It knows nothing of threads or records.
//!
//! The [`TaskExecutor`] is a synchronous state machine, and [`run`] runs it in real time.
//!
//! - A lease that has ended is never revived, and the tasks that used it are stopped.
//! - One attempt runs at a time. The next starts when every task of the last one has ended.
//! - A worker without a master, or with a task that will not stop, exits.
//! - It has a silent master replaced, but never one that shows life, nor the last.

mod endpoint;
mod executor;
mod leader_retrieval;
mod slot_table;
mod tasks;
#[cfg(test)]
mod tests;
mod watch;

use std::time::Duration;

use yarnflow_core::Epoch;
use yarnflow_core::graph::TaskId;
use yarnflow_core::launch::exit;
use yarnflow_core::protocol::RpcError;
use yarnflow_core::task::{Deployment, Directive, TaskReport};

pub use endpoint::{TaskRunner, run};
pub use executor::TaskExecutor;
pub use leader_retrieval::LeaderRetrieval;
pub use watch::{WatchAction, WatchIo, WatchNews};

/// The master that a worker follows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Master {
    /// The `host:port` of its gateways.
    pub address: String,
    /// The master's epoch.
    pub epoch: Epoch,
}

/// What happens to a [`TaskExecutor`], besides calls and time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A task has news.
    Task(TaskReport),
    /// A master was found. The worker follows it if its epoch is higher.
    Master(Master),
    /// An [`Effect::Watch`] has ended.
    Watch(WatchNews),
}

/// What a [`TaskExecutor`] wants done, besides calls.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// See [`TaskRunner::start`].
    Start(Deployment, Directive),
    /// See [`TaskRunner::direct`].
    Direct(Directive),
    /// Find out about a master that is not heard, or have it replaced.
    Watch(WatchAction),
    /// End the process.
    Exit(Exit),
}

/// Why a worker ends.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Exit {
    /// The ResourceManager does not want it.
    #[error("the master has released this worker")]
    Released,
    /// It has found no master, at its start or since it lost one.
    #[error(
        "could not register with the master at {master} within {timeout:?} \
         (`taskmanager.registration.timeout`): {last_error}"
    )]
    RegistrationTimeout {
        /// The `host:port` that was tried.
        master: String,
        /// For how long.
        timeout: Duration,
        /// How the last try ended.
        last_error: RpcError,
    },
    /// A thread cannot be killed, so only the end of the process stops this task.
    #[error(
        "subtask {} of vertex {} ignored its cancellation for {timeout:?} \
         (`task.cancellation.timeout`); it waits in user code, or for a server that does not answer",
        task.subtask,
        task.vertex.0
    )]
    StuckTask {
        /// The first of the tasks that still run.
        task: TaskId,
        /// How long it was given.
        timeout: Duration,
    },
}

impl Exit {
    /// The process's exit code.
    pub fn code(&self) -> u8 {
        match self {
            Self::Released => exit::OK,
            Self::RegistrationTimeout { .. } | Self::StuckTask { .. } => exit::FATAL,
        }
    }
}
