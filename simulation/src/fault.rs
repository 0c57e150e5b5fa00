//! The large faults, and what users do to a job.

use std::time::Duration;

use yarnflow_core::worker::WorkerExit;
use yarnflow_jobmaster::{Event, RequestId, SavepointMode, SavepointRequest};

use crate::world::{Happening, Pid, World};
use crate::{master, storage, worker, yarn};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    CrashWorker,
    PauseWorker,
    Preempt,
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
    StorageOutage,
    YarnOutage,
    Savepoint,
    Stop,
    Cancel,
}

impl Fault {
    pub(crate) const ALL: [Self; 15] = [
        Self::CrashWorker,
        Self::PauseWorker,
        Self::Preempt,
        Self::FailTask,
        Self::BlockTasks,
        Self::CrashMaster,
        Self::PauseMaster,
        Self::ReplaceMaster,
        Self::LoseNode,
        Self::Partition,
        Self::StorageOutage,
        Self::YarnOutage,
        Self::Savepoint,
        Self::Stop,
        Self::Cancel,
    ];

    /// Strikes, and says what was done, unless there is nothing to strike at.
    pub(crate) fn inject(self, world: &mut World) -> Option<&'static str> {
        let workers: Vec<Pid> = world.workers().collect();
        let agenda = &mut world.env.agenda;
        let (worker, master) = (agenda.random.choice(workers), world.env.yarn.master);
        let until = agenda.now + agenda.span(100..12_000);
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
                world.env.yarn.end(worker?, Some(WorkerExit::PREEMPTED), agenda);
                "a worker was preempted"
            }
            Self::FailTask => {
                agenda.tell(worker?, 0..1, worker::Input::Throw.into());
                "a task failed"
            }
            Self::BlockTasks => {
                let duration = until - agenda.now;
                agenda.tell(worker?, 0..1, worker::Input::Block(duration).into());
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
                let (master, is_frozen) = (master?, agenda.chance(50));
                world.env.yarn.give_up_master(agenda);
                world.env.yarn.unreachable.insert(master, until);
                if is_frozen {
                    world.pause(master, until);
                }
                "a live master was replaced"
            }
            Self::LoseNode => {
                let (host, noticed) = (worker?.host, until + Duration::from_secs(10));
                for pid in Vec::from_iter(world.pids().filter(|pid| pid.host == host)) {
                    world.env.agenda.plan(noticed, Happening::Kill(pid, yarn::ABORTED));
                    world.pause(pid, noticed);
                }
                "a node was lost"
            }
            Self::Partition => {
                world.env.network.partition(worker?.host, until, agenda);
                "the network was partitioned"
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
                let mode = agenda.random.choice([SavepointMode::Stop, SavepointMode::Drain])?;
                ask_for_savepoint(world, master?, mode);
                "a stop was asked for"
            }
            Self::Cancel => {
                agenda.tell(master?, 0..1, master::Input::Job(Event::Cancel).into());
                world.env.oracle.cancelled = true;
                "a cancellation was asked for"
            }
        })
    }
}

fn ask_for_savepoint(world: &mut World, master: Pid, mode: SavepointMode) {
    let (id, target) = (RequestId(world.env.agenda.random.u64(..)), storage::path("/savepoints"));
    let event = Event::Savepoint(SavepointRequest { id, target, mode });
    world.env.agenda.tell(master, 0..1, master::Input::Job(event).into());
}
