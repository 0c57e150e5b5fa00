//! The thirteen steps from a submission to running tasks.

use std::fmt::Display;

/// One step of the submission flow. Each is logged, so that a slow start can be explained.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StartupStep {
    /// The client has built the `JobGraph` and opened a YARN client.
    Plan = 1,
    /// The client has derived and validated the `ClusterSpecification`.
    Specify,
    /// The client has uploaded the job's files, and submits the application.
    Deploy,
    /// The entrypoint has started the REST endpoint, the Dispatcher and the ResourceManager.
    StartEntrypoint,
    /// The Dispatcher has started the JobMaster.
    StartJobMaster,
    /// The ResourceManager has registered with YARN and started the SlotManager.
    StartResourceManager,
    /// The JobMaster has registered with the ResourceManager.
    RegisterJobMaster,
    /// The SlotPool has declared the slots that it needs.
    DeclareSlots,
    /// The SlotManager has asked for workers.
    RequestWorkers,
    /// A TaskExecutor has been launched.
    LaunchWorker,
    /// A TaskExecutor has registered and reported its slots.
    RegisterWorker,
    /// The SlotManager has told a TaskExecutor to reserve a slot.
    ReserveSlot,
    /// The SlotPool has accepted the offered slots, and the JobMaster deploys tasks.
    DeployTasks,
}

impl StartupStep {
    /// The steps, in order.
    pub const ALL: [Self; 13] = [
        Self::Plan,
        Self::Specify,
        Self::Deploy,
        Self::StartEntrypoint,
        Self::StartJobMaster,
        Self::StartResourceManager,
        Self::RegisterJobMaster,
        Self::DeclareSlots,
        Self::RequestWorkers,
        Self::LaunchWorker,
        Self::RegisterWorker,
        Self::ReserveSlot,
        Self::DeployTasks,
    ];

    /// The `tracing` target of the events that are meant for a program. Their field `step` is a
    /// [number](Self::from_number), and their field `detail` is what was logged.
    pub const RECORD_TARGET: &str = "yarnflow::startup_step";

    /// Logs that this step was taken, as `step N/13: detail`. The master logs all of them.
    pub fn log(self, detail: impl Display) {
        tracing::info!(target: "yarnflow::flow", "step {}/13: {detail}", self as u8);
        tracing::trace!(target: StartupStep::RECORD_TARGET, step = self as u64, %detail);
    }

    /// The step with this number, from 1 to 13.
    pub fn from_number(number: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|step| *step as u64 == number)
    }
}
