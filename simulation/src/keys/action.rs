//! What one client, or an administrator, does to the job.

use std::time::Duration;

use tokio::time::timeout;
use yarnflow_client::testing::{FakeCluster, Operation};
use yarnflow_client::{Client, ErrorKind, Job, JobStatus, Result, Start, Upgrade, Upgrading};

pub(super) const BROKEN: &str = "broken";
pub(super) const BATCH: &str = "batch";
const KEY: &str = "key";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Deploy(Start),
    /// Deploys, and loses interest after so many milliseconds.
    Drop(Start, u64),
    /// Runs a batch job under a request id, with or without the key, and may lose interest.
    Request {
        has_key: bool,
        drop_after: Option<u64>,
    },
    Cancel,
    Stop,
    Upgrade {
        is_broken: bool,
    },
    FinishUpgrade,
    RollBack,
    Kill,
    Fail,
    CrashLoop,
    Disturb(Operation),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Ended(JobStatus),
    RolledBack,
    Dropped,
    Crashed,
    Failed(ErrorKind, String),
}

impl Action {
    pub(super) async fn perform(self, cluster: &FakeCluster, crash: Option<u32>) -> Outcome {
        let settings =
            Client::builder().set("execution.checkpointing.savepoint-dir", "hdfs:///savepoints");
        let (client, crashed) =
            cluster.connect_until(settings, crash.unwrap_or(u32::MAX)).expect("valid settings");
        let acted = async {
            let outcome = self.call(cluster, &client).await;
            client.settled().await.and(outcome)
        };
        tokio::select! {
            biased;
            () = crashed => Outcome::Crashed,
            acted = acted => acted.unwrap_or_else(|error| Outcome::Failed(error.kind(), format!("{error:#}"))),
        }
    }

    async fn call(self, cluster: &FakeCluster, client: &Client) -> Result<Outcome> {
        let keyed = |start| Job::new("stream").key(KEY).start(start);
        let (deployed, drop_after) = match self {
            Self::Deploy(start) => (keyed(start), None),
            Self::Drop(start, millis) => (keyed(start), Some(millis)),
            Self::Request { has_key, drop_after } => {
                let job = Job::new(BATCH).request_id("request");
                (if has_key { job.key(KEY) } else { job }, drop_after)
            }
            Self::Disturb(operation) => {
                cluster.fail_next(operation, ErrorKind::Unreachable);
                return Ok(Outcome::Done);
            }
            _ => return self.steer(cluster, client).await,
        };
        let limit = drop_after.map_or(Duration::MAX, Duration::from_millis);
        let Ok(job) = timeout(limit, client.deploy(deployed)).await else {
            return Ok(Outcome::Dropped);
        };
        match self {
            Self::Request { .. } => Ok(Outcome::Ended(job?.wait().await?.status())),
            _ => job.map(|_| Outcome::Done),
        }
    }

    async fn steer(self, cluster: &FakeCluster, client: &Client) -> Result<Outcome> {
        let job = client.attach_key(KEY).await?;
        let id = job.application_id().expect("a fake job has an application");
        let upgraded = async |upgrading: Upgrading| {
            Ok(upgrading.await?.rolled_back.map_or(Outcome::Done, |_| Outcome::RolledBack))
        };
        match self {
            Self::Cancel => return Ok(Outcome::Ended(job.cancel().await?.status())),
            Self::Stop => drop(job.stop(None).await?),
            Self::Upgrade { is_broken } => {
                let build = if is_broken { BROKEN } else { "newer" };
                return upgraded(job.upgrade(Upgrade::new().executable(build))).await;
            }
            Self::FinishUpgrade => return upgraded(job.finish_upgrade()).await,
            Self::RollBack => return upgraded(job.roll_back_upgrade()).await,
            Self::Kill => cluster.kill(id),
            Self::Fail => cluster.fail(id, "it was told to"),
            _ => cluster.crash_loop(id, "it was told to"),
        }
        Ok(Outcome::Done)
    }
}

impl Outcome {
    /// What a campaign counts this as.
    pub(super) fn mark(&self, action: Action) -> &'static str {
        match (action, self) {
            (Action::Deploy(_) | Action::Drop(..), Self::Crashed) => {
                "a client crashed in a deployment"
            }
            (Action::Request { .. }, Self::Crashed) => "a client crashed in a request",
            (Action::Cancel | Action::Stop, Self::Crashed) => {
                "a client crashed while it ended the job"
            }
            (Action::Upgrade { .. }, Self::Crashed) => "a client crashed in an upgrade",
            (Action::FinishUpgrade | Action::RollBack, Self::Crashed) => {
                "a client crashed after taking over"
            }
            (_, Self::Dropped) => "a deployment was dropped",
            (Action::Upgrade { .. }, Self::Done) => "an upgrade completed",
            (Action::Upgrade { .. }, Self::RolledBack) => "an upgrade was rolled back",
            (Action::Upgrade { .. }, Self::Failed(ErrorKind::Conflict, _)) => "two upgrades met",
            (Action::Upgrade { .. }, Self::Failed(ErrorKind::Ended, _)) => {
                "an upgrade met the job's end"
            }
            (Action::FinishUpgrade, Self::Done) => "another client finished an upgrade",
            (Action::RollBack, Self::RolledBack) => "another client rolled an upgrade back",
            (Action::RollBack, Self::Failed(ErrorKind::Conflict, _)) => "a rollback came too late",
            (Action::Deploy(_), Self::Failed(ErrorKind::Conflict, _)) => {
                "a key kept its state from a new job"
            }
            (_, Self::Failed(ErrorKind::Unreachable, _)) => "the cluster failed a call",
            _ => "something else happened",
        }
    }
}
