//! A task that reads numbered records and commits them in two phases, as a file sink does.
//!
//! It obeys directives in the order in which a real task does. Each takes its barriers straight
//! from the directive, as a source would.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use yarnflow_core::checkpoint::{Barrier, StateData, StateLabel, StatePart, StateScope};
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::{Directive, Snapshot, TaskReport, TaskState};
use yarnflow_core::{Attempt, CheckpointId, Epoch, Failure, FailureKind, OperatorId};

use crate::world::Env;

/// One attempt of one master.
pub(crate) type Session = (Epoch, Attempt);

/// The state of each task in one checkpoint.
pub(crate) type Manifest = BTreeMap<TaskId, Rc<State>>;

/// Some of one task's records, as one attempt wrote them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct File {
    pub(crate) records: Range<u32>,
    pub(crate) session: Session,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct State {
    /// How many records were read.
    pub(crate) position: u32,
    /// How many of them are in files.
    rolled: u32,
    uncommitted: Vec<(CheckpointId, File)>,
}

/// What a [`StatePart`] stands for. The part itself holds only an index into these.
pub(crate) struct Capture {
    pub(crate) task: TaskId,
    pub(crate) barrier: (Session, CheckpointId),
    pub(crate) state: Rc<State>,
}

impl Capture {
    pub(crate) fn of<'a>(part: &StatePart, captures: &'a [Self]) -> Option<&'a Self> {
        let StateData::Inline(index) = &part.data else { return None };
        captures.get(usize::from_le_bytes(index[..].try_into().ok()?))
    }

    fn into_part(self, captures: &mut Vec<Self>) -> StatePart {
        let label = StateLabel {
            operator: OperatorId::from_bits(self.task.vertex.0.into()),
            operator_name: String::new(),
            name: String::new(),
            codec: String::new(),
            subtask: self.task.subtask,
            parallelism: 0,
            scope: StateScope::Items,
        };
        let data = StateData::Inline(captures.len().to_le_bytes().into());
        captures.push(self);
        StatePart { label, data }
    }
}

pub(crate) struct Task {
    id: TaskId,
    session: Session,
    phase: TaskState,
    state: State,
    answered: Option<CheckpointId>,
    /// The barrier that is to end the job, while the task awaits its fate.
    stopped_at: Option<CheckpointId>,
    /// What fails the task when it next works.
    pub(crate) doom: Option<Failure>,
}

impl Task {
    pub(crate) fn new(id: TaskId, session: Session) -> Self {
        let (state, answered, stopped_at, doom) = Default::default();
        Self { id, session, phase: TaskState::Deploying, state, answered, stopped_at, doom }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.phase.is_terminal()
    }

    pub(crate) fn read(&mut self, records: u32) {
        if self.phase == TaskState::Running && self.stopped_at.is_none() {
            self.state.position = records.min(self.state.position + 1);
        }
    }

    /// Works until it has something to report, or nothing to do.
    pub(crate) fn step(
        &mut self,
        restore: Option<&str>,
        directive: &Directive,
        env: &mut Env,
    ) -> Option<TaskReport> {
        let mut snapshot = None;
        match self.phase {
            _ if self.has_ended() => return None,
            TaskState::Deploying if directive.cancel => self.phase = TaskState::Canceled,
            TaskState::Deploying => self.phase = self.open(restore, env),
            _ => snapshot = self.obey(directive, env)?,
        }
        let state = self.phase.clone();
        Some(TaskReport { attempt: self.session.1, task: self.id, state, snapshot })
    }

    fn open(&mut self, restore: Option<&str>, env: &mut Env) -> TaskState {
        let Some(directory) = restore else { return TaskState::Running };
        let Some(state) = env.storage.manifest(directory).and_then(|it| it.get(&self.id)) else {
            let message = format!("{directory} cannot be restored");
            return TaskState::Failed(Failure::new(FailureKind::Unrecoverable, message));
        };
        self.state = State::clone(state);
        self.commit(CheckpointId(u64::MAX), env);
        TaskState::Running
    }

    /// Returns `None` if nothing has changed, and else the answer to a barrier, if that was it.
    fn obey(&mut self, directive: &Directive, env: &mut Env) -> Option<Option<Snapshot>> {
        let Directive { barrier, committed, aborted, drain, cancel, .. } = directive;
        committed.iter().for_each(|&id| self.commit(id, env));
        self.stopped_at.take_if(|id| Some(*id) <= *aborted);
        let barrier = barrier.as_ref().filter(|it| Some(it.id) > self.answered.max(*aborted));
        let has_read_all = env.input_ends && self.state.position == env.scenario.records;
        self.phase = match (self.stopped_at, barrier) {
            (Some(id), _) if Some(id) <= *committed => TaskState::Finished,
            _ if *cancel => TaskState::Canceled,
            (Some(_), _) => return None,
            _ if self.doom.is_some() => TaskState::Failed(self.doom.take()?),
            (None, Some(barrier)) => return Some(Some(self.snapshot(barrier, env))),
            _ if self.phase == TaskState::Running && (*drain || has_read_all) => {
                TaskState::Exhausted
            }
            _ => return None,
        };
        Some(None)
    }

    fn commit(&mut self, through: CheckpointId, env: &mut Env) {
        for (_, file) in self.state.uncommitted.extract_if(.., |(id, _)| *id <= through) {
            env.oracle.on_commit(self.id, file);
        }
    }

    fn snapshot(&mut self, barrier: &Barrier, env: &mut Env) -> Snapshot {
        let State { position, rolled, uncommitted } = &mut self.state;
        let file = File {
            records: std::mem::replace(rolled, *position)..*position,
            session: self.session,
        };
        uncommitted.extend((!file.records.is_empty()).then_some((barrier.id, file)));
        self.answered = Some(barrier.id);
        self.stopped_at = barrier.kind.ends_job().then_some(barrier.id);
        if env.storage.is_down(env.event_queue.now) {
            return Snapshot {
                checkpoint: barrier.id,
                outcome: Err("storage is down".into()),
                dropped_records: 0,
            };
        }
        // Only large state is written by the task itself.
        if env.event_queue.chance(20) {
            env.storage.create_directory(barrier.directory.clone());
        }
        let state = Rc::new(self.state.clone());
        let capture = Capture { task: self.id, barrier: (self.session, barrier.id), state };
        Snapshot {
            checkpoint: barrier.id,
            outcome: Ok(vec![capture.into_part(&mut env.captures)]),
            dropped_records: 0,
        }
    }
}
