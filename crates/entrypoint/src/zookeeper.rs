//! A master's election in ZooKeeper.
//!
//! The leader is whoever has created the ephemeral node `<root>/<cluster id>/leader`, which says
//! where it listens. The fence in storage is what keeps results exact, so a master that cannot
//! reach ZooKeeper runs on. It steps down only when it finds another in its place.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use yarnflow_core::config::{HighAvailability, keys};
use yarnflow_core::{Config, Epoch};
use yarnflow_storage::{MasterAddress, StoragePath};
use yarnflow_yarn::ApplicationId;
use zookeeper_client::{Acls, Client, CreateMode, OneshotWatcher};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The nodes end with the session anyway, so they are not worth a longer wait.
const RESIGN_TIMEOUT: Duration = Duration::from_secs(5);

type Fault = zookeeper_client::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ElectionError {
    #[error("cannot use ZooKeeper at {quorum}")]
    Unusable { quorum: String, source: Fault },
    #[error(
        "another master leads at {node} in ZooKeeper; each job needs a `{}` of its own",
        keys::HA_CLUSTER_ID.name()
    )]
    Occupied { node: String },
}

/// What the leader's node holds, as JSON.
#[derive(Serialize, Deserialize)]
struct Leader {
    rest: String,
    gateways: String,
    epoch: String,
    job_directory: String,
}

/// Whose the node is. The watcher fires when that may have changed.
enum Standing {
    Ours(OneshotWatcher),
    Theirs(OneshotWatcher),
}

/// One master's part in the election.
pub(crate) struct Candidate {
    quorum: String,
    session_timeout: Duration,
    namespace: String,
    epoch: Epoch,
    profile: Leader,
    session: Option<Client>,
}

impl Candidate {
    /// Gives `None` unless `config` asks for ZooKeeper. The master must own `job_directory`.
    pub(crate) fn new(
        config: &Config,
        application: ApplicationId,
        address: MasterAddress,
        job_directory: &StoragePath,
    ) -> Option<Self> {
        let wanted = config.get(&keys::HA_TYPE) == HighAvailability::ZooKeeper;
        let quorum = config.get(&keys::ZOOKEEPER_QUORUM).filter(|_| wanted)?;
        let cluster = config.get(&keys::HA_CLUSTER_ID).unwrap_or_else(|| application.to_string());
        let MasterAddress { rest, gateways, epoch } = address;
        let job_directory = job_directory.to_string();
        Some(Self {
            quorum: quorum.split_whitespace().collect(),
            session_timeout: config.get(&keys::ZOOKEEPER_SESSION_TIMEOUT),
            namespace: namespace(&config.get(&keys::ZOOKEEPER_ROOT), &cluster),
            epoch,
            profile: Leader { rest, gateways, epoch: epoch.to_string(), job_directory },
            session: None,
        })
    }

    /// Becomes the leader. It waits long enough for the session of a dead one to expire.
    pub(crate) async fn win(&mut self) -> Result<(), ElectionError> {
        let deadline = Instant::now() + 2 * self.session_timeout;
        let mut obstacle = self.unusable(Fault::Timeout);
        while Instant::now() < deadline
            && let Ok(standing) = timeout_at(deadline, self.stand()).await
        {
            match standing {
                Ok(Standing::Ours(_)) => {
                    tracing::info!("elected the leader at {} in ZooKeeper", self.node());
                    return Ok(());
                }
                Ok(Standing::Theirs(watcher)) => {
                    obstacle = ElectionError::Occupied { node: self.node() };
                    tracing::warn!("waiting, since {obstacle}");
                    let _ = timeout_at(deadline, watcher.changed()).await;
                }
                Err(fault @ (Fault::BadArguments(_) | Fault::NoAuth)) => {
                    return Err(self.unusable(fault));
                }
                Err(fault) => {
                    obstacle = self.unusable(fault);
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
        Err(obstacle)
    }

    /// Keeps the node in place through lost connections and sessions, until another has it.
    pub(crate) async fn lead(&mut self) -> ElectionError {
        loop {
            let standing = timeout(2 * self.session_timeout, self.stand()).await;
            match standing.unwrap_or(Err(Fault::Timeout)) {
                Ok(Standing::Ours(watcher)) => drop(watcher.changed().await),
                Ok(Standing::Theirs(_)) => return ElectionError::Occupied { node: self.node() },
                Err(fault) => {
                    tracing::warn!("the job runs on without ZooKeeper at {}: {fault}", self.quorum);
                    sleep(RETRY_PAUSE.max(self.session_timeout / 10)).await;
                }
            }
        }
    }

    /// Removes the job's nodes, if they are still ours.
    pub(crate) async fn resign(self) {
        let Some(session) = &self.session else { return };
        let remove = async {
            let node = session.check_stat(&self.node()).await?;
            if node.is_some_and(|node| node.ephemeral_owner == session.session_id().0) {
                session.delete(&self.node(), None).await?;
                tolerate_races(session.delete(&self.namespace, None).await)?;
            }
            Ok(())
        };
        if let Err(fault) = timeout(RESIGN_TIMEOUT, remove).await.unwrap_or(Err(Fault::Timeout)) {
            tracing::warn!("{} is left for ZooKeeper to expire: {fault}", self.namespace);
        }
    }

    /// Takes the node if it is free, or is a predecessor's.
    async fn stand(&mut self) -> Result<Standing, Fault> {
        let (session, node) = (self.connect().await?, self.node());
        loop {
            let changed = match session.get_and_watch_data(&node).await {
                Ok((_, stat, watcher)) if stat.ephemeral_owner == session.session_id().0 => {
                    return Ok(Standing::Ours(watcher));
                }
                Ok((leader, ..)) if self.succeeds(&leader) => session.delete(&node, None).await,
                Ok((.., watcher)) => return Ok(Standing::Theirs(watcher)),
                Err(Fault::NoNode) => self.create(&session).await,
                Err(fault) => Err(fault),
            };
            tolerate_races(changed)?;
        }
    }

    /// Whether the fence has already deposed this leader, or it is ourselves in an earlier session.
    /// Waiting for such a session to expire would only hold up the job.
    fn succeeds(&self, leader: &[u8]) -> bool {
        serde_json::from_slice::<Leader>(leader).is_ok_and(|leader| {
            leader.job_directory == self.profile.job_directory
                && leader.epoch.parse().is_ok_and(|epoch: Epoch| epoch <= self.epoch)
        })
    }

    async fn create(&self, session: &Client) -> Result<(), Fault> {
        let open = |mode: CreateMode| mode.with_acls(Acls::anyone_all());
        if let Some((root, _)) = self.namespace.rsplit_once('/')
            && !root.is_empty()
            && session.check_stat(root).await?.is_none()
        {
            session.mkdir(root, &open(CreateMode::Persistent)).await?;
        }
        // ZooKeeper removes an empty container, so even a killed application leaves nothing.
        let namespace = session.create(&self.namespace, &[], &open(CreateMode::Container)).await;
        tolerate_races(namespace.map(drop))?;
        let profile = serde_json::to_vec(&self.profile).expect("a record of strings");
        session.create(&self.node(), &profile, &open(CreateMode::Ephemeral)).await.map(drop)
    }

    async fn connect(&mut self) -> Result<Client, Fault> {
        if let Some(session) = self.session.as_ref().filter(|it| !it.state().is_terminated()) {
            return Ok(session.clone());
        }
        let connector = Client::connector().with_session_timeout(self.session_timeout);
        Ok(self.session.insert(connector.connect(&self.quorum).await?).clone())
    }

    fn node(&self) -> String {
        format!("{}/leader", self.namespace)
    }

    fn unusable(&self, source: Fault) -> ElectionError {
        ElectionError::Unusable { quorum: self.quorum.clone(), source }
    }
}

/// Flink's users write both parts with and without slashes around them.
fn namespace(root: &str, cluster: &str) -> String {
    let names = root.split('/').chain(cluster.split('/')).filter(|name| !name.is_empty());
    names.flat_map(|name| ["/", name]).collect()
}

/// Passes over what only means that someone else was quicker.
fn tolerate_races(outcome: Result<(), Fault>) -> Result<(), Fault> {
    match outcome {
        Err(Fault::NoNode | Fault::NodeExists | Fault::NotEmpty) => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(epoch: &str, job_directory: &str) -> Candidate {
        let mut config = Config::default();
        config.set("high-availability", "zookeeper").unwrap();
        config.set("high-availability.zookeeper.quorum", "localhost:1, localhost:2").unwrap();
        config.set("high-availability.zookeeper.path.root", "flink/").unwrap();
        config.set("high-availability.cluster-id", "/orders").unwrap();
        let (rest, gateways) = Default::default();
        let address = MasterAddress { rest, gateways, epoch: epoch.parse().unwrap() };
        let directory = StoragePath::parse(job_directory).unwrap();
        Candidate::new(&config, "application_1_0001".parse().unwrap(), address, &directory).unwrap()
    }

    #[test]
    fn settings_are_read_as_flinks_users_write_them() {
        let candidate = candidate("1-1-1", "/job");
        assert_eq!(candidate.quorum, "localhost:1,localhost:2");
        assert_eq!(candidate.node(), "/flink/orders/leader");
    }

    #[test]
    fn only_an_earlier_master_of_the_same_job_is_evicted() {
        let ours = candidate("1-2-2", "/job");
        for (epoch, directory, evicted) in [
            ("1-2-1", "/job", true),
            ("1-1-9", "/job", true),
            ("1-2-2", "/job", true),
            ("1-2-3", "/job", false),
            ("1-1-1", "/other", false),
        ] {
            let leader = serde_json::to_vec(&candidate(epoch, directory).profile).unwrap();
            assert_eq!(ours.succeeds(&leader), evicted, "{epoch} in {directory}");
        }
        assert!(!ours.succeeds(b"\xac\xed a node of Flink's"));
    }
}
