//! What the ResourceManager and a worker driver say to each other.
//!
//! A driver is a task that takes [`WorkerCommand`]s and returns [`WorkerEvent`]s. There is one for
//! YARN and one for this machine. All workers of a job have one size, which the driver reads from
//! the configuration.

use crate::WorkerId;

/// Names one request for a worker. The ResourceManager counts them from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// What the ResourceManager asks of a driver.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WorkerCommand {
    /// Start one worker.
    Request(RequestId),
    /// Withdraw a request. A grant that was already on its way still arrives.
    Withdraw(RequestId),
    /// Stop a worker and give its resources back. Its exit follows. An unknown worker is ignored.
    Release(WorkerId),
    /// Check that the host of a worker that is slow to start still answers.
    Probe(WorkerId),
    /// Start no further worker on this host, unless there is no other.
    Avoid(String),
    /// Undo an `Avoid`.
    Allow(String),
}

/// What a driver tells the ResourceManager.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WorkerEvent {
    /// A request was granted. This is sent before the worker's process starts.
    Granted {
        /// The request that this answers.
        request: RequestId,
        /// The name under which the worker will register.
        worker: WorkerId,
        /// The host that the worker runs on.
        host: String,
    },
    /// A worker of an earlier master is still running.
    Inherited {
        /// The worker.
        worker: WorkerId,
        /// The host that the worker runs on.
        host: String,
    },
    /// An earlier master fell silent on this host, so the workers inherited there may be lost too.
    SilentHost(String),
    /// The host of a probed worker does not answer.
    Unreachable {
        /// The worker.
        worker: WorkerId,
        /// How the probe failed.
        cause: String,
    },
    /// The cluster has taken a worker's container back, or has given notice that it will. This is
    /// sent before the worker's exit, which is then no fault of the job's.
    Recalled {
        /// The worker.
        worker: WorkerId,
        /// Why, as a clause.
        reason: String,
    },
    /// A granted or inherited worker has ended, or could not be started.
    Exited {
        /// The worker.
        worker: WorkerId,
        /// How the worker ended.
        exit: WorkerExit,
    },
    /// Why requests are still waiting, as far as the driver can tell. Sent when that changes.
    Waiting(String),
    /// No worker of the job's kind will be granted, for this reason. Every open request is void.
    Refused(String),
    /// The driver cannot go on, so neither can this master.
    Fatal(String),
}

/// How a worker ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkerExit {
    /// The process's exit code, or YARN's negative status. `None` if it never started.
    pub code: Option<i32>,
    /// The cause as the driver knows it, with the end of the process's standard error.
    pub diagnostics: String,
}
