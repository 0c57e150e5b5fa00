//! Performs the steps that the machine decides.

use std::mem;
use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use tokio::time::Instant;
use yarnflow_core::Epoch;
use yarnflow_core::config::{Identity, keys};
use yarnflow_storage::{
    ErrorKind as StorageKind, FenceError, KeyRecords, MANIFEST_FILE, StoragePath, epoch_of,
    owner_of,
};
use yarnflow_yarn::ApplicationId;

use super::machine::{Action, Machine, Origin, View};
use super::messages::{explain, lost_records, warn_of_discarded_state};
use super::observer::{Observer, OpenUpgrade};
use crate::backend::{Cluster, Submit};
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::{Event, Events};
use crate::ids;
use crate::job::set;
use crate::job_client::JobClient;
use crate::launch::{UNRECORDED, UndoLog, Until, dispose, revoke};
use crate::pace::Pace;
use crate::status::JobResult;
use crate::submission::Submission;

/// An upload is lost only to another client's progress, so few are ever needed.
const MAX_UPLOADS: u32 = 16;

pub(crate) enum Deployed {
    Job(JobClient),
    /// Nothing was started, because the key belongs to this upgrade. A deployment that an upgrade
    /// has ordered gets this once that upgrade has gone on without it.
    Upgrading(OpenUpgrade),
}

pub(super) struct Driver<'a> {
    machine: Machine,
    observer: Observer,
    job: &'a Submission,
    until: Until,
    events: &'a Events,
    undo_log: &'a mut UndoLog,
    uploaded: Option<(Arc<dyn Cluster>, Submit)>,
    uploads: u32,
    /// Whether a claim has found a directory that has no holder.
    was_vacant: bool,
}

impl<'a> Driver<'a> {
    pub(super) fn new(
        machine: Machine,
        observer: Observer,
        job: &'a Submission,
        until: Until,
        events: &'a Events,
        undo_log: &'a mut UndoLog,
    ) -> Self {
        Self {
            machine,
            observer,
            job,
            until,
            events,
            undo_log,
            uploaded: None,
            uploads: 0,
            was_vacant: false,
        }
    }

    #[boxed]
    pub(super) async fn run(&mut self) -> Result<Deployed> {
        let pace = Pace::remote();
        loop {
            let view = self.observer.observe().await?;
            let mut found = None;
            match self.machine.next(&view, Instant::now()) {
                Action::Upload(origin) => self.upload(origin, &view).await?,
                Action::Claim { held, is_outdated } => self.claim(held, is_outdated).await?,
                Action::Submit => found = self.submit().await?,
                Action::Discard => self.discard().await?,
                Action::Withdraw(held) => self.withdraw(held).await?,
                Action::Wait => pace.sleep().await,
                Action::Join(id) => found = self.join(id, view.records.as_ref()).await?,
                Action::Yield => return Ok(Deployed::Upgrading(self.observer.upgrade().await?)),
                Action::Refuse(refusal) => return Err(explain(refusal, &self.observer)),
            }
            if let Some(job) = found {
                return Ok(Deployed::Job(job));
            }
        }
    }

    #[boxed]
    async fn upload(&mut self, origin: Origin, view: &View) -> Result<()> {
        let mut job = self.job.clone();
        self.uploads += 1;
        if self.uploads > MAX_UPLOADS {
            let message = format!(
                "cannot claim {}: later submissions, or one to another YARN cluster, had it last; \
                 submit again, and if that fails too, choose another job key",
                self.observer.directory.path()
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        job.config.unset(&keys::RESTORE_PATH);
        match &origin {
            Origin::Nothing => {}
            Origin::Checkpoint(_, id) => job.graph.id = *id,
            Origin::Savepoint(directory) => {
                set(&mut job.config, &keys::RESTORE_PATH, directory.to_string())?;
                self.check_exists(directory).await?;
            }
        }
        let is_given = job.config.is_set(&keys::RESTORE_PATH) && job.config == self.job.config;
        if let Some(directory) = origin.directory().filter(|_| !is_given) {
            self.events.emit(Event::Resuming { checkpoint: directory.to_string() });
        }
        let observer = &self.observer;
        warn_of_discarded_state(&origin, view, observer, self.events);
        let backend = match job.config == *observer.backend.config() {
            true => observer.backend.clone(),
            false => observer.backend.with_config(job.config.clone()),
        };
        let directory = Some(observer.directory.clone());
        let uploaded = self.undo_log.upload(&*backend, job, directory, self.events).await?;
        self.machine.uploaded = uploaded.0.application_id().map(|id| (id, origin));
        self.uploaded = Some(uploaded);
        Ok(())
    }

    /// A master makes the key forget its checkpoints, so a mistyped path must not reach one.
    async fn check_exists(&mut self, savepoint: &StoragePath) -> Result<()> {
        if !savepoint.is_local() {
            let storage = self.observer.backend.storage_of(savepoint).await?;
            let manifest = storage.status(&savepoint.join(MANIFEST_FILE)).await;
            manifest.map_err(in_storage("cannot find the savepoint"))?;
        }
        Ok(())
    }

    #[boxed]
    async fn claim(&mut self, held: Option<Epoch>, is_outdated: bool) -> Result<()> {
        let Some((id, _)) = self.machine.uploaded else { return Ok(()) };
        let directory = &self.observer.directory;
        match directory.claim(held, epoch_of(id, 0), is_outdated).await {
            Err(FenceError::Storage(error)) => Err(in_storage(UNRECORDED)(error)),
            // Once may be a sweep that has just removed the directory.
            Err(FenceError::Vacant(path))
                if held.is_none() && mem::replace(&mut self.was_vacant, true) =>
            {
                Err(lost_records(&path))
            }
            // The next look shows who has won.
            _ => Ok(()),
        }
    }

    /// Gives `None` if the claim was lost meanwhile.
    #[boxed]
    async fn submit(&mut self) -> Result<Option<JobClient>> {
        let (Some((id, origin)), Some((cluster, submit))) =
            (self.machine.uploaded.take(), self.uploaded.take())
        else {
            return Ok(None);
        };
        let Observer { backend, directory, identity, .. } = &self.observer;
        let (records, hold) = (directory.records_of(epoch_of(id, 0)), directory.hold_on(id));
        let ordered = async {
            match origin {
                Origin::Checkpoint(..) => records.order_resumption().await?,
                Origin::Nothing | Origin::Savepoint(_) => records.order_fresh_start().await?,
            }
            if let Some(request) = self.job.config.get(&keys::REQUEST_ID) {
                records.remember_request(request.as_str(), id).await?;
            }
            hold.take_first().await
        };
        match ordered.await {
            Err(error) if error.kind() == StorageKind::NotFound => {
                return self.discard().await.map(|()| None);
            }
            ordered => ordered.map_err(in_storage(UNRECORDED))?,
        }
        // Whoever abandons the upgrade from now on finds the request, and so this application.
        if self.observer.is_ordered
            && self.observer.open_upgrade().await? != self.machine.ordered_by()
        {
            return self.discard().await.map(|()| None);
        }
        let job = JobClient::new(backend.clone(), cluster.clone(), Some(identity.clone()));
        self.undo_log.hold(hold, cluster, &self.job.config);
        let submitted = submit.await;
        self.follow(job, submitted).await
    }

    async fn discard(&mut self) -> Result<()> {
        (self.machine.uploaded, self.uploaded) = (None, None);
        self.undo_log.undo().await
    }

    #[boxed]
    async fn withdraw(&mut self, held: Epoch) -> Result<()> {
        if revoke(&self.observer.directory, held).await? {
            let cluster = self.observer.cluster_of(owner_of(held)).await?;
            // Without the directory it can do no harm, and its master ends it.
            if let Err(error) = dispose(&*cluster, true).await {
                self.events.warn(format!("{error:#}"));
            }
            self.machine.withdrawn = Some(owner_of(held));
        }
        Ok(())
    }

    /// Follows another deployment's application as if it were ours. It gives `None` if that is undone.
    #[boxed]
    async fn join(
        &mut self,
        id: ApplicationId,
        records: Option<&KeyRecords>,
    ) -> Result<Option<JobClient>> {
        let Observer { backend, directory, identity, .. } = &self.observer;
        let holder = records.filter(|records| records.holder() == id);
        let attached = Event::Attached {
            application_id: ids::ApplicationId(id),
            key: identity.as_str().into(),
            is_request_id: matches!(identity, Identity::Request(_)),
        };
        let job = match (backend.report(id).await?, holder.and_then(|it| it.result.as_ref())) {
            (Some(report), _) if !holder.is_some_and(|it| it.is_withdrawn) => {
                JobClient::attach(&**backend, &report).await?
            }
            (_, Some(result)) => {
                let job = JobClient::new(
                    backend.clone(),
                    backend.application(id).await?,
                    Some(identity.clone()),
                );
                self.events.emit(attached);
                return Ok(Some(job.with_result(JobResult::of(result))));
            }
            _ => {
                let message = "the request has run its job, and YARN has forgotten the result";
                return Err(Error::new(ErrorKind::Ended, message));
            }
        };
        let Some(holder) = holder else {
            self.events.emit(attached);
            return self.await_start(&job).await.map(|()| Some(job));
        };
        let hold = directory.hold_on(id);
        self.undo_log.hold(hold.clone(), job.cluster.clone(), &self.job.config);
        let mut is_held = hold.take().await.map_err(in_storage(UNRECORDED))?;
        // An upgrade's deployment must not take another client's job for its own.
        let request = self.job.config.get(&keys::REQUEST_ID).filter(|_| !self.observer.is_ordered);
        if let Some(request) =
            request.filter(|it| is_held && holder.answer_to(it.as_str()).is_none())
        {
            match directory.records_of(holder.epoch).remember_request(request.as_str(), id).await {
                Err(error) if error.kind() == StorageKind::NotFound => is_held = false,
                remembered => remembered.map_err(in_storage(UNRECORDED))?,
            }
        }
        if !is_held {
            return self.discard().await.map(|()| None);
        }
        self.events.emit(attached);
        self.follow(job, Ok(())).await
    }

    async fn await_start(&mut self, job: &JobClient) -> Result<()> {
        match self.until {
            Until::Accepted => Ok(()),
            Until::Started => job.await_master(self.events).await,
        }
    }

    /// Gives `None` if the application has lost the directory, since its client seemed to be gone.
    #[boxed]
    async fn follow(&mut self, job: JobClient, submitted: Result<()>) -> Result<Option<JobClient>> {
        let started = match submitted {
            Ok(()) => self.await_start(&job).await,
            failed => failed,
        };
        if self.observer.is_holder(&job).await? {
            return started.map(|()| Some(job));
        }
        self.discard().await?;
        dispose(&*job.cluster, true).await.map(|()| None)
    }
}
