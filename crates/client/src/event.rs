//! The progress of a deployment.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use yarnflow_storage::Storage;

use crate::ids::{ApplicationId, JobId};

/// Something that happened during a [`Deployment`](crate::Deployment) or an
/// [upgrade](crate::Upgrading).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// The job's executable printed something while it planned: its help, say, or a usage error.
    #[non_exhaustive]
    Printed {
        /// The first MiB of its standard output.
        stdout: Vec<u8>,
        /// The first MiB of its standard error.
        stderr: Vec<u8>,
    },
    /// The job has a plan.
    #[non_exhaustive]
    Planned {
        /// The job's id, unless the deployment goes on to attach or to resume.
        job_id: JobId,
        /// The job's name.
        name: String,
    },
    /// Something is probably not as the submitter wants it.
    #[non_exhaustive]
    Warning {
        /// The warning, as a sentence for the submitter.
        message: String,
    },
    /// The job [resumes](crate::Job::resume).
    #[non_exhaustive]
    Resuming {
        /// The URL of its checkpoint.
        checkpoint: String,
    },
    /// YARN has issued the application's id. Nothing has been uploaded or submitted yet.
    #[non_exhaustive]
    Created {
        /// The id.
        application_id: ApplicationId,
    },
    /// Another application has the job's [key](crate::Job::key) or answers its
    /// [request](crate::Job::request_id), so the handle will be that job's.
    /// An application that this deployment has [created](Self::Created) never runs. Undoing the
    /// deployment leaves the other one alone, unless all of its deployments are undone.
    #[non_exhaustive]
    Attached {
        /// The other application. Keep it out of logs from which a scheduler picks ids to kill.
        application_id: ApplicationId,
        /// The key, or the request id of a job without one.
        key: String,
        /// Whether `key` is a request id.
        is_request_id: bool,
    },
    /// The job's files are being uploaded.
    #[non_exhaustive]
    Uploading {
        /// The bytes that have been sent.
        sent: u64,
        /// The bytes to send in all. It grows as files turn out not to be there yet.
        total: u64,
    },
    /// YARN has taken the application.
    #[non_exhaustive]
    Submitted {
        /// The id for [`Client::attach`](crate::Client::attach).
        application_id: ApplicationId,
    },
    /// YARN has placed the application in a queue, which need not be the one that was asked for.
    #[non_exhaustive]
    Queued {
        /// The queue.
        queue: String,
    },
    /// YARN has a new reason for which the master does not run yet.
    #[non_exhaustive]
    Waiting {
        /// The reason, in YARN's words.
        reason: String,
    },
    /// The job's REST endpoint has answered.
    #[non_exhaustive]
    Started {
        /// Its `host:port`.
        address: String,
    },
    /// An upgrade tries the new job on a savepoint of the running one, or on its last checkpoint.
    #[non_exhaustive]
    CheckingState,
    /// The new job has passed, and the old one is told to stop. The upgrade is on record, and
    /// goes on even if it is dropped.
    #[non_exhaustive]
    Stopping,
    /// The old job has stopped. The events of the new one's deployment follow.
    #[non_exhaustive]
    Stopped {
        /// The savepoint at which the old job stopped.
        savepoint: String,
    },
    /// The new job has started, and is watched until its first checkpoint.
    #[non_exhaustive]
    AwaitingCheckpoint,
    /// The new job has failed with nothing committed. The events of the old one's deployment follow.
    #[non_exhaustive]
    RollingBack {
        /// Why the new job failed.
        cause: String,
    },
}

/// Where a deployment reports. It never waits for a reader, and needs none.
#[derive(Clone)]
pub(crate) struct Events {
    sender: mpsc::UnboundedSender<Event>,
    last_reason: Arc<Mutex<Option<String>>>,
}

impl Events {
    pub(crate) fn channel() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { sender, last_reason: Arc::default() }, receiver)
    }

    pub(crate) fn emit(&self, event: Event) {
        if let Event::Waiting { reason } = &event {
            *self.last_reason.lock() = Some(format!("YARN's reason: {reason}"));
        }
        let _ = self.sender.send(event);
    }

    /// Reports to nobody.
    pub(crate) fn discarded() -> Self {
        Self::channel().0
    }

    /// Why the deployment has last waited.
    pub(crate) fn last_reason(&self) -> Option<String> {
        self.last_reason.lock().clone()
    }

    /// Does `work`, and warns whenever `storage` has to wait meanwhile.
    pub(crate) async fn with_waits_of<T>(
        &self,
        storage: &Storage,
        work: impl Future<Output = T>,
    ) -> T {
        let (mut waits, mut work) = (storage.waits(), pin!(work));
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                Ok(()) = waits.changed() => {
                    let reason = waits.borrow().clone();
                    self.warn(format!("waiting, since {reason}"));
                    *self.last_reason.lock() = Some(reason);
                }
            }
        }
    }

    pub(crate) fn warn(&self, message: String) {
        self.emit(Event::Warning { message });
    }
}
