//! One tenant, which is a Hadoop user with job keys of its own.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};
use yarnflow_client::{ApplicationId, Client, ErrorKind, Result};

use crate::journal::Journal;
use crate::operation::Operation;

/// How often an operation is tried that has failed with no effect, for a reason that may pass.
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Tenant {
    user: String,
    token: String,
    pub(crate) client: Client,
    pub(crate) taskexecutor: PathBuf,
    pub(crate) journal: Journal,
    /// The jobs whose tokens are being kept fresh.
    supplied: Mutex<HashSet<ApplicationId>>,
}

impl Tenant {
    pub(crate) fn new(
        user: String,
        token: String,
        client: Client,
        taskexecutor: PathBuf,
        journal: Journal,
    ) -> Self {
        Self { user, token, client, taskexecutor, journal, supplied: Mutex::default() }
    }

    pub(crate) fn has_token(&self, token: &str) -> bool {
        self.token.as_bytes().ct_eq(token.as_bytes()).into()
    }

    /// Goes on with the operations that a crash has cut short, and with the tokens of running jobs.
    pub(crate) fn recover(self: &Arc<Self>) -> io::Result<()> {
        for key in self.journal.keys()? {
            match self.journal.read(&key) {
                Ok(operation) => drop(self.spawn(key, operation)),
                // The file stays, so its key is not changed until someone has looked at it.
                Err(error) => {
                    self.log(&key, json!({"event": "unreadable", "error": error.to_string()}))
                }
            }
        }
        let tenant = self.clone();
        tokio::spawn(async move {
            match tenant.persist("", || tenant.client.list()).await {
                Ok(jobs) => {
                    let keys = jobs.into_iter().filter(|job| !job.status.is_terminal());
                    keys.filter_map(|job| job.key).for_each(|key| tenant.supply_tokens(key));
                }
                Err(error) => {
                    tenant.log("", json!({"event": "unlisted", "error": format!("{error:#}")}))
                }
            }
        });
        Ok(())
    }

    /// Stores `operation`, and starts it. It goes on even if its HTTP request is dropped.
    pub(crate) async fn begin(
        self: &Arc<Self>,
        key: String,
        operation: Operation,
    ) -> io::Result<JoinHandle<Result<Value>>> {
        let tenant = self.clone();
        let begin = move || {
            tenant.journal.begin(&key, &operation)?;
            Ok(tenant.spawn(key, operation))
        };
        spawn_blocking(begin).await?
    }

    fn spawn(self: &Arc<Self>, key: String, operation: Operation) -> JoinHandle<Result<Value>> {
        let tenant = self.clone();
        tokio::spawn(async move {
            let log = |step| tenant.log(&key, step);
            log(json!({"event": "begun"}));
            let outcome = tenant.persist(&key, || operation.perform(&tenant.client, &log)).await;
            let (error, kept) = (outcome.as_ref().err(), tenant.journal.end(&key).err());
            log(json!({
                "event": "ended",
                "error": error.map(|error| format!("{error:#}")),
                "journal_error": kept.map(|error| error.to_string()),
            }));
            tenant.supply_tokens(key);
            outcome
        })
    }

    /// Under Kerberos a job needs fresh tokens for as long as it runs, since it has no keytab.
    fn supply_tokens(self: &Arc<Self>, key: String) {
        let tenant = self.clone();
        tokio::spawn(async move {
            let Ok(job) = tenant.persist(&key, || tenant.client.attach_key(&key)).await else {
                return;
            };
            let Some(application) = job.application_id() else { return };
            if tenant.supplied.lock().await.insert(application) {
                if let Err(error) = tenant.persist(&key, || job.keep_tokens_fresh()).await {
                    tenant.log(&key, json!({"event": "no-tokens", "error": format!("{error:#}")}));
                }
                tenant.supplied.lock().await.remove(&application);
            }
        });
    }

    /// Repeats `call` until its effect is known, and a few more times if its failure may pass.
    async fn persist<T, F>(&self, key: &str, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut attempts, mut pause) = (1, FIRST_PAUSE);
        loop {
            let error = match call().await {
                Err(error)
                    if matches!(error.kind(), ErrorKind::InDoubt | ErrorKind::Unreachable) =>
                {
                    error
                }
                Err(error) if error.is_retryable() && attempts < ATTEMPTS => error,
                outcome => return outcome,
            };
            self.log(key, json!({"event": "retrying", "error": format!("{error:#}")}));
            tokio::time::sleep(pause).await;
            (attempts, pause) = (attempts + 1, LONGEST_PAUSE.min(pause * 2));
        }
    }

    fn log(&self, key: &str, step: Value) {
        println!("{}", json!({"user": self.user, "key": key, "step": step}));
    }
}
