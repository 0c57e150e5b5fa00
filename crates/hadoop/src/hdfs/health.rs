//! Tells a hung DataNode from a slow one, and remembers the nodes that have failed.
//!
//! A pipeline names its own hung node only after a minute. So when a transfer is silent, each of
//! its nodes is probed: it gets a connection that ends at once, which a running DataNode closes.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{future, io};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::data_node::DataNode;
use crate::proto::hdfs::DataNodeInfo;
use crate::{Address, Error};

/// The silence after which a transfer's nodes are probed.
const PROBE_AFTER: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// A node that has recovered answers within this, and so is used at once.
const PROMPT_ANSWER: Duration = Duration::from_millis(50);
/// How long a writer that needs every node waits for a suspect's answer.
const NEEDED_ANSWER: Duration = Duration::from_millis(500);
/// It doubles each time that a node answers a probe and then fails again.
const FIRST_QUARANTINE: Duration = Duration::from_secs(2);
const LONGEST_QUARANTINE: Duration = Duration::from_mins(5);
/// A node that stalls while it answers probes is avoided for so many times the wait that it cost.
const STALL_PENALTY: u32 = 6;
/// By then the NameNode has given a silent node up. It is Hadoop's expiry of excluded nodes too.
const MEMORY: Duration = Duration::from_mins(10);

/// A node fails for every user and every file, so all clients of the process share these.
static SUSPECTS: Mutex<BTreeMap<Address, Suspect>> = Mutex::new(BTreeMap::new());

struct Suspect {
    info: DataNodeInfo,
    is_avoided: bool,
    /// It has stalled as the only node of a transfer, so its answer to a probe proves nothing.
    has_stalled: bool,
    quarantine: Duration,
    last_failure: Instant,
    next_probe: Instant,
}

/// The node at this position among a transfer's nodes has failed.
pub(super) struct Failure {
    pub(super) position: usize,
    pub(super) error: Error,
}

impl Failure {
    /// Also remembers the node.
    pub(super) fn of(nodes: &[DataNode], position: usize, error: Error) -> Self {
        remember(&nodes[position], FIRST_QUARANTINE, false);
        let error = match error {
            Error::Io(error) => nodes[position].failed(error),
            error => error,
        };
        Self { position, error }
    }
}

fn remember(
    DataNode { address, info, .. }: &DataNode,
    least_quarantine: Duration,
    has_stalled: bool,
) {
    let (mut suspects, now) = (SUSPECTS.lock(), Instant::now());
    let earned = suspects.get(address).map(|known| match known.is_avoided {
        true => known.quarantine,
        false => LONGEST_QUARANTINE.min(known.quarantine * 2),
    });
    let quarantine = least_quarantine.max(earned.unwrap_or_default());
    let has_stalled =
        has_stalled || suspects.get(address).is_some_and(|it| it.is_avoided && it.has_stalled);
    let (info, next_probe) = (info.clone(), now + quarantine);
    let suspect =
        Suspect { info, is_avoided: true, has_stalled, quarantine, last_failure: now, next_probe };
    suspects.insert(address.clone(), suspect);
}

/// The nodes to avoid. Those whose quarantine is over are probed, and are used again once they
/// answer. A probe that is slow goes on in the background.
pub(super) async fn suspects() -> Vec<DataNodeInfo> {
    timeout(PROMPT_ANSWER, join_all(start_due_probes())).await.ok();
    let suspects = SUSPECTS.lock();
    suspects.values().filter(|it| it.is_avoided).map(|suspect| suspect.info.clone()).collect()
}

/// The suspects that have stalled alone or do not answer a probe now, even within their quarantine.
pub(super) async fn silent_suspects() -> Vec<DataNodeInfo> {
    let if_silent = |(address, suspect): (&Address, &Suspect)| {
        let (address, info, has_stalled) =
            (address.clone(), suspect.info.clone(), suspect.has_stalled);
        async move {
            (has_stalled || timeout(NEEDED_ANSWER, probe(&address)).await != Ok(true))
                .then_some(info)
        }
    };
    let probes = join_all(SUSPECTS.lock().iter().filter(|(_, it)| it.is_avoided).map(if_silent));
    probes.await.into_iter().flatten().collect()
}

fn start_due_probes() -> Vec<JoinHandle<()>> {
    let (mut suspects, now) = (SUSPECTS.lock(), Instant::now());
    suspects.retain(|_, suspect| suspect.last_failure.elapsed() < MEMORY);
    let due = suspects.iter_mut().filter(|(_, it)| it.is_avoided && now >= it.next_probe);
    let start = |(address, suspect): (&Address, &mut Suspect)| {
        suspect.next_probe = now + PROBE_TIMEOUT;
        tokio::spawn(forgive_if_alive(address.clone()))
    };
    due.map(start).collect()
}

async fn forgive_if_alive(address: Address) {
    let is_alive = probe(&address).await;
    if let Some(suspect) = SUSPECTS.lock().get_mut(&address) {
        if is_alive {
            suspect.is_avoided = false;
        } else {
            suspect.last_failure = Instant::now();
        }
    }
}

async fn probe(address: &Address) -> bool {
    let exchange = async {
        let mut stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        stream.shutdown().await?;
        stream.read(&mut [0]).await
    };
    matches!(timeout(PROBE_TIMEOUT, exchange).await, Ok(Ok(_)))
}

/// The position of the first of `nodes` that does not answer a probe.
pub(super) async fn find_dead(nodes: &[DataNode]) -> Option<usize> {
    join_all(nodes.iter().map(|node| probe(&node.address))).await.iter().position(|alive| !alive)
}

/// How long a step of a transfer may be silent.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub(super) limit: Duration,
    /// Whether the transfer can do without one of its nodes. If not, probing would gain nothing.
    pub(super) can_spare_node: bool,
    /// The position of the node to blame if the limit passes while all answer probes.
    pub(super) likeliest: usize,
}

impl Deadline {
    /// Blames the first node at the limit, by when that should have named any other.
    pub(super) fn new(limit: Duration, can_spare_node: bool) -> Self {
        Self { limit, can_spare_node, likeliest: 0 }
    }

    /// Gives the outcome of `step`, unless one of `nodes` hangs first.
    pub(super) async fn watch<T>(
        self,
        nodes: &[DataNode],
        step: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let hung = async {
            if !self.can_spare_node {
                return future::pending().await;
            }
            loop {
                sleep(PROBE_AFTER).await;
                if let Some(position) = find_dead(nodes).await {
                    return position;
                }
            }
        };
        let position = tokio::select! {
            biased;
            outcome = timeout(self.limit, step) => match outcome {
                Ok(outcome) => return Ok(outcome),
                Err(_) => {
                    let position = self.likeliest.min(nodes.len() - 1);
                    if self.can_spare_node {
                        let quarantine = LONGEST_QUARANTINE.min(self.limit * STALL_PENALTY);
                        remember(&nodes[position], quarantine, nodes.len() == 1);
                    }
                    position
                }
            },
            position = hung => position,
        };
        let silence = io::Error::new(io::ErrorKind::TimedOut, "it does not answer");
        Err(Failure::of(nodes, position, silence.into()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    /// A node that never accepts is as silent as a frozen one.
    async fn node(name: &str, is_running: bool) -> DataNode {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            if !is_running {
                future::pending::<()>().await;
            }
            while listener.accept().await.is_ok() {}
        });
        let (address, mut info) =
            (Address { host: "127.0.0.1".into(), port }, DataNodeInfo::default());
        info.id.uuid = name.into();
        DataNode { address, info, storage_type: 1, storage_id: String::new() }
    }

    #[tokio::test]
    async fn a_node_that_stalls_alone_is_not_taken_for_a_needed_one() {
        let nodes = [node("stalled", true).await];
        let outcome = Deadline::new(Duration::from_secs(1), true)
            .watch(&nodes, future::pending::<()>())
            .await;
        assert!(outcome.is_err() && silent_suspects().await.iter().any(|it| nodes[0].is(it)));
    }

    #[tokio::test]
    async fn the_hung_node_is_blamed_and_only_one_that_answers_is_forgiven() {
        let nodes = [node("running", true).await, node("hung", false).await];
        Failure::of(&nodes, 0, io::Error::other("reset").into());
        let deadline = Deadline::new(Duration::from_secs(60), true);

        let failure = deadline.watch(&nodes, future::pending::<()>()).await.err().unwrap();

        assert_eq!(failure.position, 1);
        let silent = silent_suspects().await;
        assert_eq!(nodes.each_ref().map(|node| silent.iter().any(|it| node.is(it))), [false, true]);
        let is_avoided = async |node: &DataNode| suspects().await.iter().any(|it| node.is(it));
        let forgiven = async {
            while is_avoided(&nodes[0]).await {
                sleep(PROMPT_ANSWER).await
            }
        };
        timeout(deadline.limit, forgiven).await.unwrap();
        assert!(is_avoided(&nodes[1]).await);
    }
}
