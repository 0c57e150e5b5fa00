//! The SlotPool's dealings with the ResourceManager.

use std::time::Instant;

use yarnflow_core::protocol::{
    Backoff, Call, JobInfo, Reply, Requirement, ResourceManagerRequest, RpcError, Supply,
};
use yarnflow_core::{Epoch, Failure, StartupStep};

/// What the job has declared, and what the ResourceManager says to it.
#[derive(Debug)]
pub(crate) struct Demand {
    job: JobInfo,
    epoch: Epoch,
    registered: bool,
    backoff: Backoff,
    last_error: Option<RpcError>,
    requirement: Requirement,
    supply: Supply,
}

impl Demand {
    pub(crate) fn new(job: JobInfo, epoch: Epoch) -> Self {
        Self {
            job,
            epoch,
            registered: false,
            backoff: Backoff::default(),
            last_error: None,
            requirement: Requirement::default(),
            supply: Supply::default(),
        }
    }

    pub(crate) fn slots(&self) -> u32 {
        self.requirement.slots
    }

    pub(crate) fn register(&self, calls: &mut Vec<Call>) {
        calls.push(self.call(ResourceManagerRequest::RegisterJobMaster(self.job.clone())));
    }

    /// Takes in the answer to a registration. Returns when to try again, if it failed.
    pub(crate) fn on_registered(
        &mut self,
        now: Instant,
        reply: &Result<Reply, RpcError>,
        calls: &mut Vec<Call>,
    ) -> Option<Instant> {
        if let Err(error) = reply {
            self.last_error = Some(error.clone());
            return Some(now + self.backoff.pause());
        }
        self.registered = true;
        StartupStep::RegisterJobMaster.log("the JobMaster has registered with the ResourceManager");
        self.declare(calls);
        None
    }

    pub(crate) fn require(&mut self, slots: u32, calls: &mut Vec<Call>) {
        self.requirement = Requirement { version: self.requirement.version + 1, slots };
        self.declare(calls);
    }

    /// A lost declaration is not repeated: the reply to each heartbeat carries it too.
    fn declare(&self, calls: &mut Vec<Call>) {
        if !self.registered || self.requirement == Requirement::default() {
            return;
        }
        if self.slots() > 0 {
            StartupStep::DeclareSlots
                .log(format_args!("the SlotPool needs {} slot(s)", self.slots()));
        }
        calls.push(self.call(ResourceManagerRequest::DeclareRequiredResources(self.requirement)));
    }

    pub(crate) fn on_heartbeat(&mut self, supply: Supply) -> Requirement {
        if supply.version > self.supply.version {
            self.supply = supply;
        }
        self.requirement
    }

    /// Why the current requirement will never be met.
    pub(crate) fn refusal(&self) -> Option<&Failure> {
        self.supply.refusal.as_ref().filter(|_| self.supply.requirement == self.requirement.version)
    }

    /// What is known about why slots are missing, as clauses.
    pub(crate) fn reasons(&self) -> Vec<String> {
        if !self.registered {
            let cause = self.last_error.as_ref().map(|error| format!(" ({error})"));
            let cause = cause.unwrap_or_default();
            return vec![format!("it is not registered with the ResourceManager{cause}")];
        }
        let Supply { requested, starting, waiting, start_failure, .. } = &self.supply;
        let workers = format!(
            "{requested} worker(s) requested but not granted, {starting} launched but not registered"
        );
        let start_failure = start_failure.as_ref().map(|why| format!("last start failure: {why}"));
        [Some(workers), waiting.clone(), start_failure].into_iter().flatten().collect()
    }

    /// The master serves both of its gateways on one port.
    pub(crate) fn call(&self, request: ResourceManagerRequest) -> Call {
        Call::new(&self.job.address, self.epoch, request)
    }
}
