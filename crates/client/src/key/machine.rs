//! Decides each step of a deployment under a key or a request id, from what has become of it.
//!
//! The key's directory belongs to one epoch, and changes hands by a rename that one client wins.
//! What YARN says only decides whether to try: an application that loses the directory, however
//! wrongly, has no master that could publish. A client looks again once it has won, and submits only
//! if what it has uploaded still fits.

use std::time::Duration;

use tokio::time::Instant;
use yarnflow_core::config::Start;
use yarnflow_core::{Epoch, JobId};
use yarnflow_storage::{KeyRecords, KeyState, StoragePath, epoch_of};
use yarnflow_yarn::ApplicationId;

/// How long another client may take from its claim to its submission. One that is slower starts over.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(10);

/// What a deployment asks for.
#[derive(Debug, Clone)]
pub(super) struct Intent {
    pub(super) start: Start,
    pub(super) savepoint: Option<StoragePath>,
    pub(super) request: Option<String>,
    /// The version of an upgrade's record that has ordered this deployment.
    pub(super) upgrade: Option<u64>,
}

/// What has become of the key. The fields were read in this order.
#[derive(Debug, Clone, Default)]
pub(super) struct View {
    /// Those that YARN remembers, oldest first.
    pub(super) applications: Vec<Application>,
    pub(super) records: Option<KeyRecords>,
    /// Whether a holder that YARN does not know has files, and so may yet be submitted.
    pub(super) holder_has_files: bool,
    /// The newest version of the record of an upgrade that is open.
    pub(super) upgrade: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Application {
    pub(super) id: ApplicationId,
    pub(super) has_ended: bool,
    /// Whether YARN has accepted it.
    pub(super) had_attempt: bool,
    pub(super) may_have_state: bool,
}

/// What a new application starts from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    Nothing,
    Savepoint(StoragePath),
    /// The key's newest checkpoint. The application takes on the id of the job that took it, and with
    /// that its checkpoints and its unfinished output, as a new master would.
    Checkpoint(StoragePath, JobId),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Action {
    /// Upload the files of a new application.
    Upload(Origin),
    /// Take the directory from this epoch, or create it.
    Claim {
        held: Option<Epoch>,
        is_outdated: bool,
    },
    Submit,
    /// Remove what was uploaded, and give up its claim.
    Discard,
    /// Take the directory from an application that is undone, or whose client has crashed.
    Withdraw(Epoch),
    Wait,
    Join(ApplicationId),
    /// The key belongs to an upgrade, or no longer to the one that ordered this deployment.
    Yield,
    Refuse(Refusal),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Refusal {
    NoState,
    WouldDiscard(StoragePath),
    Lost {
        directory: StoragePath,
        cause: String,
    },
    /// The key's last application has kept its records in another directory, or they were deleted.
    RecordsElsewhere,
}

#[derive(Debug)]
pub(super) struct Machine {
    intent: Intent,
    /// The key's newest application when the deployment began. A later one is a rival.
    newest_at_start: Option<Option<ApplicationId>>,
    /// The application that this deployment has uploaded and not yet submitted.
    pub(super) uploaded: Option<(ApplicationId, Origin)>,
    /// The last application that this deployment has seen withdrawn in full.
    pub(super) withdrawn: Option<ApplicationId>,
    waiting: Option<(Epoch, Instant)>,
}

impl View {
    fn state(&self) -> &KeyState {
        self.records.as_ref().map_or(&KeyState::None, |records| &records.state)
    }

    /// Whether a later job than the records know of may have left state, or has made theirs stale.
    fn has_state_elsewhere(&self) -> bool {
        let records = self.records.as_ref();
        let is_later =
            |it: &&Application| it.had_attempt && records.is_none_or(|ours| it.id > ours.holder());
        let later = self.applications.iter().rfind(is_later);
        records.is_some_and(|it| it.is_outdated)
            || later.is_some_and(|it| it.may_have_state || *self.state() != KeyState::None)
    }
}

impl Origin {
    pub(crate) fn directory(&self) -> Option<&StoragePath> {
        match self {
            Self::Nothing => None,
            Self::Savepoint(directory) | Self::Checkpoint(directory, _) => Some(directory),
        }
    }

    /// Whether files that were uploaded for one serve the other. A killed master may checkpoint on.
    fn fits(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Checkpoint(_, job), Self::Checkpoint(_, other)) => job == other,
            _ => self == other,
        }
    }
}

impl Machine {
    pub(super) fn new(intent: Intent) -> Self {
        Self { intent, newest_at_start: None, uploaded: None, withdrawn: None, waiting: None }
    }

    /// The version of an upgrade's record that has ordered the deployment.
    pub(super) fn ordered_by(&self) -> Option<u64> {
        self.intent.upgrade
    }

    pub(super) fn next(&mut self, view: &View, now: Instant) -> Action {
        self.newest_at_start.get_or_insert(view.applications.last().map(|it| it.id));
        let step = self.give_way(view, now).unwrap_or_else(|| self.advance(view));
        let is_last = matches!(step, Action::Join(_) | Action::Yield | Action::Refuse(_));
        if is_last && self.uploaded.is_some() { Action::Discard } else { step }
    }

    /// What the key's other applications, and its upgrade, demand of this deployment.
    fn give_way(&mut self, view: &View, now: Instant) -> Option<Action> {
        if self.intent.upgrade.is_some() && view.upgrade != self.intent.upgrade {
            return Some(Action::Yield);
        }
        let own = self.uploaded.as_ref().map(|(id, _)| *id);
        let records = view.records.as_ref();
        let rival = records.filter(|records| Some(records.holder()) != own);
        if let Some(records) = rival
            && let Some(step) = self.await_submission(records, view, now)
        {
            return Some(step);
        }
        let answer =
            records.zip(self.intent.request.as_ref()).and_then(|(it, id)| it.answer_to(id));
        if let Some(answer) = answer.filter(|answer| Some(*answer) != own) {
            return Some(Action::Join(answer));
        }
        if view.upgrade != self.intent.upgrade {
            return Some(Action::Yield);
        }
        // An application from before the holder has lost the directory. One from after it has another.
        let counts = |id| {
            records.is_none_or(|it| id > it.holder() || (id == it.holder() && !it.is_withdrawn))
        };
        let ran_meanwhile = |id| {
            rival.is_some_and(|it| it.holder() == id && it.had_master())
                && self.newest_at_start < Some(Some(id))
                && self.intent.upgrade.is_none()
        };
        let joins = |it: &&Application| counts(it.id) && (!it.has_ended || ran_meanwhile(it.id));
        view.applications.iter().rfind(joins).map(|it| Action::Join(it.id))
    }

    /// Deals with a holder that is being undone, or that YARN has not got.
    fn await_submission(
        &mut self,
        records: &KeyRecords,
        view: &View,
        now: Instant,
    ) -> Option<Action> {
        let (holder, withdraw) = (records.holder(), Action::Withdraw(records.epoch));
        if records.is_withdrawn {
            return (self.withdrawn != Some(holder)).then_some(withdraw);
        }
        if records.had_master() || view.applications.iter().any(|it| it.id == holder) {
            return None;
        }
        self.waiting = self.waiting.filter(|(epoch, _)| *epoch == records.epoch);
        let (_, since) = *self.waiting.get_or_insert((records.epoch, now));
        Some(if view.holder_has_files && now - since < CLAIM_TIMEOUT {
            Action::Wait
        } else {
            withdraw
        })
    }

    /// The next step towards an application of this deployment's own.
    fn advance(&self, view: &View) -> Action {
        let origin = match self.origin(view) {
            Ok(origin) => origin,
            Err(refusal) => return Action::Refuse(refusal),
        };
        let Some((id, uploaded)) = &self.uploaded else { return Action::Upload(origin) };
        let (ours, held) = (epoch_of(*id, 0), view.records.as_ref().map(|records| records.epoch));
        match held {
            _ if !uploaded.fits(&origin) || held > Some(ours) => Action::Discard,
            Some(held) if held == ours => Action::Submit,
            _ => Action::Claim { held, is_outdated: view.has_state_elsewhere() },
        }
    }

    pub(super) fn origin(&self, view: &View) -> Result<Origin, Refusal> {
        let (records, intent) = (view.records.as_ref(), &self.intent);
        let given = intent.savepoint.clone().map_or(Origin::Nothing, Origin::Savepoint);
        // A job that ran while its deployment was undone may have committed output.
        let is_repeat = records.is_some_and(|it| {
            it.has_withdrawn_state && (intent.savepoint.is_none() || it.origin == intent.savepoint)
        });
        let is_chosen = intent.start == Start::Discard
            || (intent.start == Start::New && intent.savepoint.is_some());
        if is_chosen && !(is_repeat && intent.savepoint.is_some()) {
            return Ok(given);
        }
        if view.has_state_elsewhere() {
            return Err(Refusal::RecordsElsewhere);
        }
        match view.state().clone() {
            KeyState::Lost { directory, cause } => Err(Refusal::Lost { directory, cause }),
            KeyState::None if intent.start == Start::Resume => Err(Refusal::NoState),
            KeyState::None => Ok(given),
            KeyState::Origin(directory) | KeyState::Checkpoint { directory, .. }
                if intent.start == Start::New && !is_repeat =>
            {
                Err(Refusal::WouldDiscard(directory))
            }
            KeyState::Origin(directory) => Ok(Origin::Savepoint(directory)),
            KeyState::Checkpoint { directory, job } => Ok(Origin::Checkpoint(directory, job)),
        }
    }
}
