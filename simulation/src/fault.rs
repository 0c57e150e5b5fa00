//! The large faults, and what users do to a job.

use std::time::Duration;

use yarnflow_jobmaster::{Event, RequestId, SavepointMode, SavepointRequest};

use crate::world::{Pid, SimEvent, World};
use crate::{master, storage, worker, yarn};

/// Longer than any run.
const FOR_GOOD: Duration = Duration::from_hours(24);
/// How soon a checkpoint must follow the loss of a worker's host, with default settings.
const WORKER_RECOVERY: Duration = Duration::from_secs(60);
/// And how soon it must follow the silence of the master.
const MASTER_RECOVERY: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    CrashWorker,
    PauseWorker,
    Preempt,
    /// A worker is recalled and killed, and YARN cannot say so for a while.
    Decommission,
    FailTask,
    /// User code blocks, and so ignores even cancellation.
    BlockTasks,
    CrashMaster,
    PauseMaster,
    /// YARN starts another master while this one lives, and cannot tell it so for a while.
    ReplaceMaster,
    /// All processes of a node fall silent, long before YARN notices.
    LoseNode,
    Partition,
    /// Two workers' nodes cannot reach each other.
    SeverLink,
    /// A worker is cut off from its master, and then storage cannot show that master's life.
    PartitionInOutage,
    StorageOutage,
    YarnOutage,
    Savepoint,
    Stop,
    Cancel,
    PartitionForGood,
    SeverLinkForGood,
    PauseMasterForGood,
    LoseMastersNodeForGood,
}

impl Fault {
    /// The faults that pass.
    pub(crate) const PASSING: [Self; 18] = [
        Self::CrashWorker,
        Self::PauseWorker,
        Self::Preempt,
        Self::Decommission,
        Self::FailTask,
        Self::BlockTasks,
        Self::CrashMaster,
        Self::PauseMaster,
        Self::ReplaceMaster,
        Self::LoseNode,
        Self::Partition,
        Self::SeverLink,
        Self::PartitionInOutage,
        Self::StorageOutage,
        Self::YarnOutage,
        Self::Savepoint,
        Self::Stop,
        Self::Cancel,
    ];

    /// The faults that the job has to recover from while they last.
    pub(crate) const LASTING: [Self; 4] = [
        Self::PartitionForGood,
        Self::SeverLinkForGood,
        Self::PauseMasterForGood,
        Self::LoseMastersNodeForGood,
    ];

    /// Strikes, and says what was done, unless there is nothing to strike at.
    pub(crate) fn inject(self, world: &mut World) -> Option<&'static str> {
        let workers: Vec<Pid> = world.workers().collect();
        let event_queue = &mut world.env.event_queue;
        let (worker, master) =
            (event_queue.random.choice(&workers).copied(), world.env.yarn.master);
        let (now, until) = (event_queue.now, event_queue.now + event_queue.span(100..12_000));
        let away_from = |pid: Pid| workers.iter().map(|it| it.host).find(|&it| it != pid.host);
        Some(match self {
            Self::CrashWorker => {
                world.kill(worker?, yarn::KILLED);
                "a worker crashed"
            }
            Self::PauseWorker => {
                world.pause(worker?, until);
                "a worker paused"
            }
            Self::Preempt => {
                world.env.yarn.recall(worker?, event_queue);
                "a worker was preempted"
            }
            Self::Decommission => {
                world.env.yarn.unreachable.insert(master?, until);
                world.env.yarn.recall(worker?, event_queue);
                "a node was decommissioned, and YARN said so late"
            }
            Self::FailTask => {
                event_queue.tell(worker?, 0..1, worker::Input::Throw.into());
                "a task failed"
            }
            Self::BlockTasks => {
                let duration = until - event_queue.now;
                event_queue.tell(worker?, 0..1, worker::Input::Block(duration).into());
                "tasks blocked"
            }
            Self::CrashMaster => {
                world.kill(master?, yarn::KILLED);
                "the master crashed"
            }
            Self::PauseMaster => {
                world.pause(master?, until);
                "the master paused"
            }
            Self::ReplaceMaster => {
                let (master, is_frozen) = (master?, event_queue.chance(50));
                world.env.yarn.give_up_master(event_queue);
                world.env.yarn.unreachable.insert(master, until);
                if is_frozen {
                    world.pause(master, until);
                }
                "a live master was replaced"
            }
            Self::LoseNode => {
                let (host, noticed) = (worker?.host, until + Duration::from_secs(10));
                for pid in Vec::from_iter(world.pids().filter(|pid| pid.host == host)) {
                    world.env.event_queue.plan(noticed, SimEvent::Kill(pid, yarn::ABORTED));
                    world.pause(pid, noticed);
                }
                "a node was lost"
            }
            Self::Partition => {
                world.env.network.partition(worker?.host, until, event_queue);
                "the network was partitioned"
            }
            Self::SeverLink => {
                world.env.network.sever(worker?.host, away_from(worker?)?, until);
                "two workers were cut off from each other"
            }
            Self::PartitionInOutage => {
                let until = until + Duration::from_secs(10);
                world.env.network.partition(away_from(master?)?, until, event_queue);
                event_queue.after(2000..4000, SimEvent::Fault(Self::StorageOutage));
                "a worker was cut off, and then storage was down"
            }
            Self::StorageOutage => {
                world.env.storage.down_until = Some(until);
                "storage was down"
            }
            Self::YarnOutage => {
                world.env.yarn.unreachable.insert(master?, until);
                "YARN was down"
            }
            Self::Savepoint => {
                ask_for_savepoint(world, master?, SavepointMode::Continue);
                "a savepoint was asked for"
            }
            Self::Stop => {
                let mode =
                    event_queue.random.choice([SavepointMode::Stop, SavepointMode::Drain])?;
                ask_for_savepoint(world, master?, mode);
                "a stop was asked for"
            }
            Self::Cancel => {
                event_queue.tell(master?, 0..1, master::Input::Job(Event::Cancel).into());
                world.env.oracle.cancelled = true;
                "a cancellation was asked for"
            }
            Self::PartitionForGood => {
                world.env.network.partition(away_from(master?)?, now + FOR_GOOD, event_queue);
                world.env.oracle.expect_recovery(now, WORKER_RECOVERY);
                "a worker's node was cut off for good"
            }
            Self::SeverLinkForGood => {
                world.env.network.sever(worker?.host, away_from(worker?)?, now + FOR_GOOD);
                world.env.oracle.expect_recovery(now, WORKER_RECOVERY);
                "two workers were cut off from each other for good"
            }
            Self::PauseMasterForGood => {
                world.pause(master?, now + FOR_GOOD);
                world.env.oracle.expect_recovery(now, MASTER_RECOVERY);
                "the master paused for good"
            }
            Self::LoseMastersNodeForGood => {
                let (host, _survivor) = (master?.host, away_from(master?)?);
                for pid in Vec::from_iter(world.pids().filter(|pid| pid.host == host)) {
                    world.pause(pid, now + FOR_GOOD);
                }
                world.env.yarn.dead_host = Some(host);
                world.env.oracle.expect_recovery(now, MASTER_RECOVERY);
                "the master's node was lost for good"
            }
        })
    }
}

fn ask_for_savepoint(world: &mut World, master: Pid, mode: SavepointMode) {
    let (id, target) =
        (RequestId(world.env.event_queue.random.u64(..)), storage::path("/savepoints"));
    let event = Event::Savepoint(SavepointRequest { id, target, mode });
    world.env.event_queue.tell(master, 0..1, master::Input::Job(event).into());
}
