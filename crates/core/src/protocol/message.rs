//! The requests and replies of the three gateways.
//!
//! Whatever can change travels as versioned state, and a lease that has ended is never revived.
//! So any message may be lost, repeated or overtaken, and the next heartbeat repairs the damage.

use std::collections::BTreeSet;

use crate::task::{Deployment, Directive, TaskReport};
use crate::{AllocationId, Epoch, Failure, JobId, WorkerId};

/// A request on its way to a gateway.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call {
    /// The gateway's `host:port`.
    pub to: String,
    /// The master that the caller is, or follows.
    pub epoch: Epoch,
    /// What is asked.
    pub request: Request,
}

impl Call {
    /// A call of any gateway.
    pub fn new(to: impl Into<String>, epoch: Epoch, request: impl Into<Request>) -> Self {
        Self { to: to.into(), epoch, request: request.into() }
    }
}

/// A request to any gateway.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    /// To the ResourceManager.
    ResourceManager(ResourceManagerRequest),
    /// To the JobMaster or its SlotPool.
    JobMaster(JobMasterRequest),
    /// To a worker.
    TaskExecutor(TaskExecutorRequest),
}

/// What the ResourceManager is asked. Each is answered with [`Reply::Done`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ResourceManagerRequest {
    /// The JobMaster introduces itself.
    RegisterJobMaster(JobInfo),
    /// The SlotPool states its need.
    DeclareRequiredResources(Requirement),
    /// A worker introduces itself, with its first slot report.
    RegisterTaskExecutor(Registration),
    /// A worker's slots have changed.
    SendSlotReport(SlotReport),
    /// The SlotPool has no use for a worker, or for any other on its host.
    DisconnectTaskExecutor(WorkerLoss),
}

/// What the JobMaster is asked. All but `UpdateTasks` are for its SlotPool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobMasterRequest {
    /// A worker that has a slot for the job introduces itself.
    RegisterTaskExecutor(WorkerInfo),
    /// A worker offers every lease not yet accepted. The reply is [`Reply::Held`].
    OfferSlots(SlotOffer),
    /// A worker lacks leases that the SlotPool may believe in.
    FailSlots(SlotFailure),
    /// The ResourceManager has seen a worker end.
    WorkerLost(WorkerLoss),
    /// The ResourceManager's heartbeat, also sent when the supply changes. The reply is
    /// [`Reply::Required`].
    Heartbeat(Supply),
    /// Some of a worker's tasks have news.
    UpdateTasks(TaskUpdate),
}

/// What a worker is asked.
///
/// A replacement can get the address of a dead worker, so a request that names no lease of the
/// receiver's, and could harm it, names the worker that is meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TaskExecutorRequest {
    /// The SlotManager leases slots to the job. The reply is [`Reply::Slots`], in which a lease
    /// that could not be granted is missing.
    RequestSlots(SlotRequest),
    /// The ResourceManager's heartbeat. The reply is [`Reply::Slots`].
    ReportSlots(SlotQuery),
    /// The SlotPool gives a slot back.
    FreeSlot(AllocationId),
    /// The JobMaster deploys tasks.
    SubmitTasks(Submission),
    /// The JobMaster wants something new of the tasks.
    Direct(Directive),
    /// The JobMaster's heartbeat. The reply is [`Reply::Tasks`], with every task.
    Heartbeat(Heartbeat),
}

/// The answer to a request that was not refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// There is nothing more to say.
    Done,
    /// A worker's slots.
    Slots(SlotReport),
    /// The caller's slots that the SlotPool holds. An offered one that is missing was rejected.
    Held(HeldSlots),
    /// The job's need.
    Required(Requirement),
    /// A worker's tasks.
    Tasks(TaskUpdate),
}

/// A job, and where its JobMaster is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobInfo {
    /// The job.
    pub id: JobId,
    /// The `host:port` of the JobMaster's gateway.
    pub address: String,
}

/// A worker, and where it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkerInfo {
    /// The worker.
    pub id: WorkerId,
    /// The `host:port` of its gateway.
    pub address: String,
    /// The `host:port` on which it receives records.
    pub data_address: String,
}

/// All the slots that a job needs.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Requirement {
    /// Rises with each declaration.
    pub version: u64,
    /// The total, including those that it has.
    pub slots: u32,
}

/// A worker's introduction to the ResourceManager.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registration {
    /// The `host:port` of its gateway.
    pub address: String,
    /// Its name and its slots.
    pub report: SlotReport,
}

/// Asks for a [`SlotReport`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotQuery {
    /// The worker that is meant.
    pub worker: WorkerId,
}

/// All that a worker knows about its slots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotReport {
    /// The worker.
    pub worker: WorkerId,
    /// Rises with each change.
    pub version: u64,
    /// How many slots it has.
    pub slots: u32,
    /// The leases of those that are not free.
    pub leases: BTreeSet<AllocationId>,
}

/// New leases of a worker's slots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotRequest {
    /// The worker that is meant.
    pub worker: WorkerId,
    /// The `host:port` of the JobMaster to offer them to.
    pub job_master: String,
    /// The leases.
    pub allocations: BTreeSet<AllocationId>,
}

/// Leases that a worker holds for the job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotOffer {
    /// The worker.
    pub worker: WorkerId,
    /// The leases.
    pub allocations: BTreeSet<AllocationId>,
}

/// All the slots of one worker that the SlotPool holds.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct HeldSlots {
    /// Rises with each change, so that a heartbeat from before an offer cannot undo it.
    pub version: u64,
    /// The leases.
    pub allocations: BTreeSet<AllocationId>,
}

/// Leases that have ended on their worker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotFailure {
    /// The worker.
    pub worker: WorkerId,
    /// The leases.
    pub allocations: BTreeSet<AllocationId>,
    /// Why the leases ended.
    pub cause: Failure,
}

/// The end of a worker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkerLoss {
    /// The worker.
    pub worker: WorkerId,
    /// Why the worker ended.
    pub cause: Failure,
}

/// What the ResourceManager is doing about the slots that a job lacks.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Supply {
    /// Rises with each change.
    pub version: u64,
    /// The version of the [`Requirement`] that this answers.
    pub requirement: u64,
    /// How many workers are requested and not yet granted.
    pub requested: u32,
    /// How many are granted and not yet registered.
    pub starting: u32,
    /// Why the requests wait, as the driver sees it.
    pub waiting: Option<String>,
    /// Why a worker last failed to start.
    pub start_failure: Option<String>,
    /// Why the requirement will never be met.
    pub refusal: Option<Failure>,
}

/// One worker's share of an attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Submission {
    /// What to start.
    pub deployment: Deployment,
    /// What the tasks must know before their first record.
    pub directive: Directive,
}

/// All that the JobMaster believes and wants of one worker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Heartbeat {
    /// The worker that is meant.
    pub worker: WorkerId,
    /// The worker's slots that it holds.
    pub slots: HeldSlots,
    /// What it wants of the tasks.
    pub directive: Directive,
}

/// Reports of one worker's tasks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskUpdate {
    /// The worker.
    pub worker: WorkerId,
    /// The reports.
    pub reports: Vec<TaskReport>,
}

impl From<ResourceManagerRequest> for Request {
    fn from(request: ResourceManagerRequest) -> Self {
        Self::ResourceManager(request)
    }
}

impl From<JobMasterRequest> for Request {
    fn from(request: JobMasterRequest) -> Self {
        Self::JobMaster(request)
    }
}

impl From<TaskExecutorRequest> for Request {
    fn from(request: TaskExecutorRequest) -> Self {
        Self::TaskExecutor(request)
    }
}
