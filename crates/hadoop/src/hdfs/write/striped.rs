//! Writes one erasure-coded block group, each of whose blocks goes to a DataNode of its own.
//!
//! The NameNode lets no group be abandoned. So a node that fails is left behind while the parity
//! covers it, and the NameNode has its block rebuilt.

use bytes::Bytes;
use futures::future::join_all;
use tokio::time::Instant;

use super::lease::OpenFile;
use super::pipeline::{Pipeline, Start};
use super::placement::Placement;
use super::{Input, Next};
use crate::Error;
use crate::hdfs::erasure::Policy;
use crate::hdfs::health::{Deadline, Failure};
use crate::hdfs::packet::PACKET_BYTES;
use crate::proto::hdfs::Block;

/// Writes from `input` until it ends or the group after `previous` is full. Gives that group.
pub(super) async fn write_group(
    file: &OpenFile,
    policy: &Policy,
    previous: Option<Block>,
    input: &mut Input,
) -> Result<Block, Error> {
    let stripes = (file.block_size / policy.cell_size as u64).max(1);
    let mut group = Group { file, policy, pipelines: Vec::new(), lost: 0 };
    let mut data = group.read_stripe(input).await?;
    let block = group.open(previous, data.len() as u64).await?;
    let mut length = 0;
    while !data.is_empty() {
        length += data.len() as u64;
        let cells = policy.encode(data);
        group.each(|index| Action::Send(&cells[index])).await?;
        let is_full = length == stripes * policy.stripe_size();
        data = if is_full { Bytes::new() } else { group.read_stripe(input).await? };
    }
    group.each(|_| Action::Close).await?;
    Ok(Block { length: Some(length), ..block })
}

struct Group<'a> {
    file: &'a OpenFile,
    policy: &'a Policy,
    /// Each with its block's index in the group.
    pipelines: Vec<(usize, Pipeline)>,
    /// How many blocks that should hold something have no node.
    lost: usize,
}

enum Action<'a> {
    Send(&'a [u8]),
    Heartbeat,
    Close,
}

impl Group<'_> {
    /// The data of the next stripe. Only the file's last stripe is not whole.
    async fn read_stripe(&mut self, input: &mut Input) -> Result<Bytes, Error> {
        let (mut stripe, mut last_sent) = (Vec::new(), Instant::now());
        loop {
            match input.next(self.policy.stripe_size() - stripe.len() as u64, last_sent).await {
                Next::Bytes(bytes) => stripe.extend_from_slice(&bytes),
                Next::Idle => {
                    self.each(|_| Action::Heartbeat).await?;
                    last_sent = Instant::now();
                }
                Next::End => return Ok(stripe.into()),
            }
        }
    }

    /// Opens the blocks that get a cell of the first stripe. The others stay empty.
    async fn open(&mut self, previous: Option<Block>, first_stripe: u64) -> Result<Block, Error> {
        let Self { file, policy, .. } = *self;
        let group = Placement::new(file, previous).allocate_group(policy.width()).await?;
        let blocks = policy.blocks(&file.client, &group).await?.into_iter().enumerate();
        let used = blocks.filter(|(index, _)| policy.block_length(first_stripe, *index) > 0);
        let deadline = self.deadline();
        let opened = used.map(|(index, block)| async move {
            let unplaced = || Error::File("the cluster has too few DataNodes".into());
            let (node, access) = block.ok_or_else(unplaced)?;
            let opened = Pipeline::open(&[node], &access, Start::NEW_BLOCK, deadline).await;
            opened.map(|pipeline| (index, pipeline)).map_err(|failure| failure.error)
        });
        self.keep(join_all(opened).await)?;
        Ok(group.block)
    }

    /// Takes an action on all pipelines at once, and drops those that fail.
    async fn each<'s>(&mut self, action: impl Fn(usize) -> Action<'s>) -> Result<(), Error> {
        let deadline = self.deadline();
        let steps = self.pipelines.drain(..).map(|(index, mut pipeline)| {
            pipeline.deadline = deadline;
            let action = action(index);
            async move { action.take(&mut pipeline).await.map(|()| (index, pipeline)) }
        });
        let outcomes = join_all(steps).await;
        self.keep(outcomes.into_iter().map(|outcome| outcome.map_err(|failure| failure.error)))
    }

    /// The other nodes get nothing while one stalls, and would hang up after the whole timeout.
    fn deadline(&self) -> Deadline {
        let can_spare_node = self.lost < self.policy.parity_units;
        let timeout = self.file.client.settings.socket_timeout;
        Deadline::new(if can_spare_node { timeout / 2 } else { timeout }, can_spare_node)
    }

    fn keep(
        &mut self,
        outcomes: impl IntoIterator<Item = Result<(usize, Pipeline), Error>>,
    ) -> Result<(), Error> {
        for outcome in outcomes {
            match outcome {
                Ok(pipeline) => self.pipelines.push(pipeline),
                Err(error) if self.lost < self.policy.parity_units => {
                    self.lost += 1;
                    tracing::warn!("writing {} without one block, since {error}", self.file.path);
                }
                Err(error) => {
                    let problem = "more DataNodes failed than its parity covers";
                    return Err(Error::File(format!("{problem}; last, {error}")));
                }
            }
        }
        Ok(())
    }
}

impl Action<'_> {
    async fn take(self, pipeline: &mut Pipeline) -> Result<(), Failure> {
        match self {
            Self::Send(cell) => {
                for packet in cell.chunks(PACKET_BYTES) {
                    pipeline.send(packet).await?;
                }
                Ok(())
            }
            Self::Heartbeat => pipeline.heartbeat().await,
            Self::Close => pipeline.close().await,
        }
    }
}
