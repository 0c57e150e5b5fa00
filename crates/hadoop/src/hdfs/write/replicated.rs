//! Writes one replicated block, and goes on without the DataNodes that fail.
//!
//! A block that is still whole in memory is abandoned and written anew, so a small file keeps all of
//! its replicas and outlives even its whole pipeline. A longer one continues on the surviving nodes
//! under a new generation stamp, as in Hadoop's `DataStreamer`.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::lease::OpenFile;
use super::pipeline::{Pipeline, Start, State, WINDOW};
use super::placement::Placement;
use super::{Input, Next};
use crate::Error;
use crate::hdfs::data_node::{Access, Connection, DataNode, Operation};
use crate::hdfs::health::{Deadline, Failure};
use crate::proto::hdfs::write_block::Stage;
use crate::proto::hdfs::{Block, Status, TransferBlock};

/// How many nodes are tried as a replacement, as in Hadoop.
const REPLACEMENT_ATTEMPTS: usize = 3;
/// A copy to a new node may be as slow as this.
const MIN_BYTES_PER_SECOND: u64 = 2 << 20;

/// Writes from `input` until it ends or the block after `previous` is full. Gives that block.
pub(super) async fn write_block(
    file: &OpenFile,
    previous: Option<Block>,
    input: &mut Input,
) -> Result<Block, Error> {
    let mut placement = Placement::new(file, previous);
    let (block, mut pipeline) = open_new(file, &mut placement).await?;
    placement.recovered();
    let mut writer = BlockWriter { file, placement, block, length: 0, recent: VecDeque::new() };
    loop {
        pipeline.deadline = match writer.is_whole_in_memory() {
            true => writer.placement.deadline(pipeline.nodes.len()),
            false => writer.placement.full_deadline(pipeline.nodes.len()),
        };
        let step = match input.next(file.block_size - writer.length, Instant::now()).await {
            Next::Bytes(packet) => {
                writer.recent.push_back((writer.length, packet.clone()));
                writer.length += packet.len() as u64;
                pipeline.send(&packet).await
            }
            Next::Idle => pipeline.heartbeat().await,
            Next::End => match pipeline.close().await {
                Ok(()) => return Ok(Block { length: Some(writer.length), ..writer.block }),
                failure => failure,
            },
        };
        if let Err(failure) = step {
            pipeline = writer.recover(pipeline, failure).await?;
        }
        if writer.recent.len() > WINDOW {
            writer.recent.pop_front();
        }
    }
}

/// A new block whose pipeline is open.
async fn open_new(
    file: &OpenFile,
    placement: &mut Placement<'_>,
) -> Result<(Block, Pipeline), Error> {
    loop {
        let located = placement.allocate().await?;
        let nodes = DataNode::all_of(&file.client, &located);
        let access = Access::to(&file.client, located.block, located.token).await?;
        match Pipeline::open(&nodes, &access, Start::NEW_BLOCK, placement.deadline(nodes.len()))
            .await
        {
            Ok(pipeline) => return Ok((access.block, pipeline)),
            Err(Failure { position, error }) => {
                file.abandon(access.block).await?;
                placement.exclude(&nodes[position], error).await?;
            }
        }
    }
}

struct BlockWriter<'a> {
    file: &'a OpenFile,
    placement: Placement<'a>,
    block: Block,
    length: u64,
    /// The last packets with their offsets, among which are all that are unacknowledged.
    recent: VecDeque<(u64, Bytes)>,
}

/// What is left of a pipeline that has failed.
struct Remains {
    nodes: Vec<DataNode>,
    acknowledged: u64,
    state: State,
}

impl Remains {
    /// Closes the connection, since a DataNode recovers a replica only once its writer is gone.
    fn of(Pipeline { nodes, acknowledged, state, .. }: Pipeline) -> Self {
        Self { nodes, acknowledged, state }
    }
}

impl BlockWriter<'_> {
    fn is_whole_in_memory(&self) -> bool {
        self.recent.front().is_none_or(|(offset, _)| *offset == 0)
    }

    /// A pipeline whose nodes have all that the failed one was given.
    async fn recover(&mut self, failed: Pipeline, mut failure: Failure) -> Result<Pipeline, Error> {
        let mut remains = Remains::of(failed);
        loop {
            let (node, error) = (remains.nodes.remove(failure.position), failure.error);
            let opened = if self.is_whole_in_memory() {
                self.file.abandon(self.block.clone()).await?;
                self.placement.exclude(&node, error).await?;
                let (block, pipeline) = open_new(self.file, &mut self.placement).await?;
                self.block = block;
                Ok(pipeline)
            } else if remains.nodes.is_empty() {
                return Err(Error::File(format!(
                    "every DataNode of a block failed; last, {error}"
                )));
            } else {
                self.placement.exclude(&node, error).await?;
                self.resume(&mut remains).await?
            };
            failure = match opened {
                Err(failure) => failure,
                Ok(mut pipeline) => {
                    let Err(failure) = self.send_again(&mut pipeline).await else {
                        self.placement.recovered();
                        return Ok(pipeline);
                    };
                    remains = Remains::of(pipeline);
                    failure
                }
            };
        }
    }

    /// Continues the block on the nodes that are left. The outer error is the NameNode's.
    async fn resume(&mut self, remains: &mut Remains) -> Result<Result<Pipeline, Failure>, Error> {
        let (file, acknowledged) = (self.file, remains.acknowledged);
        let old = Block { length: Some(acknowledged), ..self.block.clone() };
        let is_streaming = remains.state == State::Streaming;
        // Hadoop's default: the NameNode makes up for fewer losses once the block is closed.
        let is_thin = file.replication >= 3 && remains.nodes.len() <= file.replication / 2;
        if is_streaming && is_thin && file.client.settings.replaces_nodes {
            self.add_node(&old, &mut remains.nodes).await?;
        }
        let next = file.next_generation(old.clone()).await?;
        let generation = next.block.generation;
        let stage = if is_streaming { Stage::StreamingRecovery } else { Stage::CloseRecovery };
        let start = Start { stage, generation, acknowledged, sent: self.length };
        let access = Access::to(&file.client, old.clone(), next.token).await?;
        let deadline = self.placement.full_deadline(remains.nodes.len());
        let opened = Pipeline::open(&remains.nodes, &access, start, deadline).await;
        if opened.is_ok() {
            self.block = Block { generation, ..old.clone() };
            file.update_pipeline((old, self.block.clone()), &remains.nodes).await?;
        }
        Ok(opened)
    }

    /// Has `nodes` copy the block to a further node, if the cluster has one that takes it.
    async fn add_node(&self, block: &Block, nodes: &mut Vec<DataNode>) -> Result<(), Error> {
        let (file, client) = (self.file, &*self.file.client);
        let mut avoided = self.placement.avoided().await;
        for source in nodes.iter().cycle().take(REPLACEMENT_ATTEMPTS) {
            let located = match file.additional_node(block.clone(), nodes, avoided.clone()).await {
                // The NameNode may have replacements turned off.
                Err(Error::Remote(_)) => break,
                located => located?,
            };
            let mut offered = DataNode::all_of(client, &located).into_iter();
            let Some(new) = offered.find(|new| !nodes.iter().any(|old| old.is(&new.info))) else {
                break;
            };
            let access = Access::to(client, block.clone(), located.token).await?;
            if copy(&access, [new.clone(), source.clone()]).await {
                nodes.push(new);
                break;
            }
            tracing::warn!("{} did not take a copy of a block of {}", new.address, file.path);
            avoided.push(new.info);
        }
        Ok(())
    }

    async fn send_again(&self, pipeline: &mut Pipeline) -> Result<(), Failure> {
        let start = pipeline.acknowledged;
        for (_, packet) in self.recent.iter().filter(|(offset, _)| *offset >= start) {
            pipeline.send(packet).await?;
        }
        pipeline.flush().await
    }
}

/// Whether the first of `nodes` has got a copy of a block from the second.
async fn copy(access: &Access<'_>, nodes: [DataNode; 2]) -> bool {
    let [target, source] = &nodes;
    let request = TransferBlock {
        header: access.header(),
        targets: vec![target.info.clone()],
        target_storage_types: vec![target.storage_type],
        target_storage_ids: vec![target.storage_id.clone()],
    };
    let transfer = Duration::from_secs(access.block.length() / MIN_BYTES_PER_SECOND);
    let limit = access.client.settings.socket_timeout + transfer;
    let request = Connection::request(source, access, Operation::Transfer, &request);
    let outcome = Deadline::new(limit, true).watch(&nodes, request).await;
    matches!(outcome, Ok(Ok((_, response))) if response.status == Status::Success as i32)
}
