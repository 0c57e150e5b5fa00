//! Gets a block from the NameNode, and another in its place for as long as its DataNodes fail.

use std::time::Duration;

use super::lease::OpenFile;
use crate::hdfs::data_node::DataNode;
use crate::hdfs::health::{self, Deadline};
use crate::hdfs::retry::Retry;
use crate::proto::hdfs::{Block, DataNodeInfo, LocatedBlock};
use crate::{Error, RemoteErrorKind};

/// Hadoop gives each node this much longer than the next, so that the nearest reports a silent one.
const TIMEOUT_PER_NODE: Duration = Duration::from_secs(5);
/// How long a block that can begin again waits for nodes that answer probes.
const STALL_LIMIT: Duration = Duration::from_secs(10);
/// After so many failures the whole cluster may just be slow, and gets the whole timeout.
const QUICK_ATTEMPTS: u32 = 4;

pub(super) struct Placement<'a> {
    file: &'a OpenFile,
    previous: Option<Block>,
    /// How many nodes a whole block group takes. A replicated block has none.
    group_width: Option<usize>,
    /// The nodes that have failed this block.
    failed: Vec<DataNodeInfo>,
    last_failure: Option<Error>,
    retry: Retry,
}

impl<'a> Placement<'a> {
    /// For the block after `previous`.
    pub(super) fn new(file: &'a OpenFile, previous: Option<Block>) -> Self {
        let (group_width, failed, last_failure, retry) = Default::default();
        Self { file, previous, group_width, failed, last_failure, retry }
    }

    /// Notes that `node` has failed, and pauses. Fails once failures have gone on for too long.
    pub(super) async fn exclude(&mut self, node: &DataNode, error: Error) -> Result<(), Error> {
        self.failed.push(node.info.clone());
        if let Error::Authentication(_) = error {
            // The settings disagree, and do so for the other nodes too.
            return Err(error);
        }
        self.last_failure =
            Some(Error::File(format!("no DataNode takes its block; last, {error}")));
        self.retry.pause(&self.file.path, error).await
    }

    /// Notes that the block's nodes work, so that a later failure gets the whole retry timeout.
    pub(super) fn recovered(&mut self) {
        (self.retry, self.last_failure) = Default::default();
    }

    /// For a pipeline of so many nodes, whose block cannot begin again.
    pub(super) fn full_deadline(&self, nodes: usize) -> Deadline {
        let limit = self.file.client.settings.socket_timeout + TIMEOUT_PER_NODE * nodes as u32;
        Deadline::new(limit, nodes > 1)
    }

    /// For a pipeline whose block can. Where two nodes cannot reach each other, all answer probes,
    /// and the second of three is one of the two. Where a disk hangs, the first is as likely.
    pub(super) fn deadline(&self, nodes: usize) -> Deadline {
        let (full, failures) = (self.full_deadline(nodes), self.retry.failures());
        if nodes == 1 || failures >= QUICK_ATTEMPTS {
            return Deadline { can_spare_node: true, ..full };
        }
        Deadline {
            limit: STALL_LIMIT,
            can_spare_node: true,
            likeliest: failures.is_multiple_of(2).into(),
        }
    }

    /// The nodes that have failed this block or, lately, any other.
    ///
    /// With too few nodes the NameNode makes a group that lacks parity, and that cannot be placed
    /// again. So a group does without a node that answers only if enough others are known.
    pub(super) async fn avoided(&self) -> Vec<DataNodeInfo> {
        let mut suspects = health::suspects().await;
        let known = self.file.client.group_nodes.lock().len();
        if self.group_width.is_some_and(|width| known < width + suspects.len()) {
            suspects = health::silent_suspects().await;
        }
        [suspects, self.failed.clone()].concat()
    }

    /// A new group of `width` blocks, or of fewer if the cluster lacks nodes that answer.
    pub(super) async fn allocate_group(mut self, width: usize) -> Result<LocatedBlock, Error> {
        self.group_width = Some(width);
        let group = self.allocate().await?;
        let mut known = self.file.client.group_nodes.lock();
        if group.nodes.len() < width {
            known.clear();
        }
        known.extend(group.nodes.iter().map(|node| node.id.uuid.clone()));
        Ok(group)
    }

    /// A new block. The one before it must have been abandoned.
    pub(super) async fn allocate(&mut self) -> Result<LocatedBlock, Error> {
        loop {
            let mut excluded = self.avoided().await;
            let error = loop {
                let is_last_try = excluded.len() == self.failed.len();
                match self.file.add_block(self.previous.clone(), excluded).await {
                    Err(error) if error.remote_kind() == Some(RemoteErrorKind::NoDataNodes) => {
                        if is_last_try {
                            break error;
                        }
                        // A suspect node is better than none.
                        excluded = self.failed.clone();
                    }
                    outcome => return outcome,
                }
            };
            self.retry.pause(&self.file.path, self.last_failure.take().unwrap_or(error)).await?;
            self.failed.clear();
        }
    }
}
