//! A virtual worker whose tasks count records, and commit them in two phases as a file sink does.

use std::collections::{BTreeMap, BTreeSet};

use yarnflow_core::graph::{SlotLayout, TaskId};
use yarnflow_core::protocol::{Reply, Submission, TaskExecutorRequest, TaskUpdate, WorkerInfo};
use yarnflow_core::task::{Directive, Snapshot, TaskReport, TaskState};
use yarnflow_core::{AllocationId, Attempt, CheckpointId};

use crate::Checkpoint;

/// The records `start..end` of one task, as one attempt wrote them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct File {
    pub(super) task: TaskId,
    pub(super) start: u32,
    pub(super) end: u32,
    attempt: Attempt,
}

#[derive(Debug, Default, Clone)]
pub(super) struct State {
    pub(super) position: u32,
    /// The position up to which records are in files.
    rolled: u32,
    pending: Vec<(CheckpointId, File)>,
}

/// What outlives workers.
#[derive(Debug, Default)]
pub(super) struct Disk {
    pub(super) states: BTreeMap<(String, TaskId), State>,
    pub(super) published: Vec<Checkpoint>,
    pub(super) output: BTreeSet<File>,
}

#[derive(Debug)]
pub(super) struct Task {
    pub(super) report: TaskReport,
    pub(super) state: State,
}

#[derive(Debug)]
pub(super) struct Worker {
    pub(super) info: WorkerInfo,
    pub(super) allocations: BTreeSet<AllocationId>,
    pub(super) directive: Directive,
    pub(super) restore: Option<String>,
    pub(super) tasks: Vec<Task>,
    /// Whether its tasks cannot write their snapshots.
    pub(super) disk_full: bool,
}

impl Worker {
    pub(super) fn new(info: WorkerInfo, allocations: BTreeSet<AllocationId>) -> Self {
        let directive = Directive::default();
        Self { info, allocations, directive, restore: None, tasks: Vec::new(), disk_full: false }
    }

    pub(super) fn answer(&mut self, request: TaskExecutorRequest, layout: &SlotLayout) -> Reply {
        match request {
            TaskExecutorRequest::SubmitTasks(submission) => self.deploy(submission, layout),
            TaskExecutorRequest::Direct(directive) => self.directive.merge(directive),
            TaskExecutorRequest::Heartbeat(heartbeat) => {
                self.directive.merge(heartbeat.directive);
                return Reply::Tasks(self.update(self.tasks.iter()));
            }
            _ => {}
        }
        Reply::Done
    }

    pub(super) fn update<'a>(&self, tasks: impl Iterator<Item = &'a Task>) -> TaskUpdate {
        let reports = tasks.map(|task| task.report.clone()).collect();
        TaskUpdate { worker: self.info.id.clone(), reports }
    }

    /// Lets a task read a record, of which there are `input`, if it may.
    pub(super) fn read(&mut self, index: usize, input: u32) {
        let Directive { barrier, aborted, drain, .. } = &self.directive;
        let paused =
            barrier.as_ref().is_some_and(|it| it.kind.ends_job() && Some(it.id) > *aborted);
        let task = &mut self.tasks[index];
        if task.report.state == TaskState::Running && !paused && !drain {
            task.state.position = input.min(task.state.position + 1);
        }
    }

    /// Lets a task take one step. Returns whether it has something new to report.
    pub(super) fn step(&mut self, index: usize, input: u32, disk: &mut Disk) -> bool {
        let (directive, Task { report, state }) = (&self.directive, &mut self.tasks[index]);
        if report.state.is_terminal() {
            return false;
        }
        if directive.cancel || directive.attempt > report.attempt {
            report.state = TaskState::Canceled;
            return true;
        }
        if report.state == TaskState::Deploying {
            if let Some(directory) = &self.restore {
                let newest = disk.published.iter().rfind(|it| it.kind.commits()).unwrap();
                assert_eq!(*directory, newest.directory.to_string(), "restored an old checkpoint");
                *state = disk.states[&(directory.clone(), report.task)].clone();
                disk.output.extend(state.pending.drain(..).map(|(_, file)| file));
            }
            report.state = TaskState::Running;
            return true;
        }
        if let Some(id) = directive.committed {
            let is_published = |it: &Checkpoint| it.id == id && it.kind.commits();
            assert!(disk.published.iter().any(is_published), "committed {id} unpublished");
            let covered = state.pending.extract_if(.., |(barrier, _)| *barrier <= id);
            disk.output.extend(covered.map(|(_, file)| file));
        }
        let answered = report.snapshot.as_ref().map(|snapshot| snapshot.checkpoint);
        match &directive.barrier {
            Some(barrier) if barrier.kind.ends_job() && directive.committed == Some(barrier.id) => {
                report.state = TaskState::Finished;
            }
            Some(barrier) if Some(barrier.id) > answered => {
                let (task, attempt) = (report.task, report.attempt);
                let file = File { task, start: state.rolled, end: state.position, attempt };
                state.pending.extend((file.start < file.end).then_some((barrier.id, file)));
                state.rolled = state.position;
                disk.states.insert((barrier.directory.clone(), task), state.clone());
                let outcome = if self.disk_full { Err("disk full".into()) } else { Ok(Vec::new()) };
                report.snapshot =
                    Some(Snapshot { checkpoint: barrier.id, outcome, dropped_records: 0 });
            }
            _ if report.state == TaskState::Running
                && (directive.drain || state.position >= input) =>
            {
                report.state = TaskState::Exhausted;
            }
            _ => return false,
        }
        true
    }

    fn deploy(&mut self, Submission { deployment, directive }: Submission, layout: &SlotLayout) {
        self.directive.merge(directive);
        let attempt = deployment.attempt;
        if self.tasks.first().is_some_and(|task| task.report.attempt >= attempt) {
            return;
        }
        let ended = |task: &Task| task.report.state.is_terminal();
        assert!(self.tasks.iter().all(ended), "attempt {attempt} overlaps the one before");
        let task = |task| Task {
            report: TaskReport { attempt, task, state: TaskState::Deploying, snapshot: None },
            state: State::default(),
        };
        let tasks = deployment.slots.iter().flat_map(|slot| layout.tasks_in(slot.slot));
        (self.tasks, self.restore) = (tasks.map(task).collect(), deployment.restore);
    }
}
