//! The NameNode's side of a file that is being written.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::FileOptions;
use crate::Error;
use crate::hdfs::data_node::DataNode;
use crate::hdfs::{HdfsClient, RETRY_TIMEOUTS};
use crate::proto::Empty;
use crate::proto::hdfs::{
    AbandonBlockRequest, AddBlockRequest, AdditionalNodeRequest, Block, BlockResponse,
    CompleteRequest, CompleteResponse, CreateRequest, CreateResponse, DataNodeInfo, DeleteRequest,
    LocatedBlock, NextGenerationRequest, Permission, RenewLeaseRequest, UpdatePipelineRequest,
    create_response,
};

const CREATE_FLAG: u32 = 1;
const ENCRYPTION_ZONES_VERSION: i32 = 2;
/// After a minute without a renewal, another client may take a file away.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(15);
/// A file closes once a DataNode has reported its last block, which takes milliseconds.
const FIRST_CLOSE_PAUSE: Duration = Duration::from_millis(2);
const MAX_CLOSE_PAUSE: Duration = Duration::from_secs(1);

/// A file that this client holds the lease on. The NameNode knows it by its id, so it may be moved.
pub(super) struct OpenFile {
    pub(super) client: Arc<HdfsClient>,
    pub(super) path: String,
    id: Option<u64>,
    pub(super) block_size: u64,
    pub(super) replication: usize,
}

impl OpenFile {
    pub(super) async fn create(
        client: Arc<HdfsClient>,
        path: &str,
        FileOptions { mode, replication, parents }: FileOptions,
    ) -> Result<(Self, create_response::File), Error> {
        let (settings, defaults) = (&client.settings, client.defaults().await?);
        let request = CreateRequest {
            path: path.to_owned(),
            masked: Permission { mode: mode & !settings.umask },
            unmasked: Some(Permission { mode }),
            client: client.name.clone(),
            flags: CREATE_FLAG,
            parents,
            replication: replication.or(settings.replication).unwrap_or(defaults.replication),
            block_size: settings.block_size.unwrap_or(defaults.block_size),
            crypto_versions: vec![ENCRYPTION_ZONES_VERSION],
        };
        let CreateResponse { file } = client.call("create", &request).await?;
        let status = file.filter(|file| file.block_size() > 0);
        let status = status.ok_or_else(|| Error::Protocol("a new file has no status".into()))?;
        let (block_size, replication) = (status.block_size(), status.replication() as usize);
        Ok((Self { client, path: request.path, id: status.id, block_size, replication }, status))
    }

    /// Removes a file that turned out not to be writable. That reason is the one to report.
    pub(super) async fn discard(self) {
        let request = DeleteRequest { path: self.path, recursive: false };
        self.client.call::<Empty>("delete", &request).await.ok();
    }

    /// One renewal covers all files of the client, so whichever finds it due makes it.
    pub(super) async fn keep_lease(&self) -> Infallible {
        let request = RenewLeaseRequest { client: self.client.name.clone() };
        loop {
            sleep(RENEWAL_INTERVAL).await;
            if self.client.lease_renewed.lock().elapsed() < RENEWAL_INTERVAL {
                continue;
            }
            *self.client.lease_renewed.lock() = Instant::now();
            if let Err(error) = self.client.call::<Empty>("renewLease", &request).await {
                tracing::warn!("cannot renew the lease on {}: {error}", self.path);
            }
        }
    }

    /// Commits `previous`, and places the next block on nodes other than `excluded`.
    pub(super) async fn add_block(
        &self,
        previous: Option<Block>,
        excluded: Vec<DataNodeInfo>,
    ) -> Result<LocatedBlock, Error> {
        let (path, client) = (self.path.clone(), self.client.name.clone());
        let request = AddBlockRequest { path, client, previous, excluded, file_id: self.id };
        let BlockResponse { block } = self.client.call("addBlock", &request).await?;
        if block.nodes.is_empty() {
            return Err(Error::Protocol("a new block has no DataNode".into()));
        }
        Ok(block)
    }

    pub(super) async fn abandon(&self, block: Block) -> Result<(), Error> {
        let (path, client) = (self.path.clone(), self.client.name.clone());
        let request = AbandonBlockRequest { block, path, client, file_id: self.id };
        self.client.call::<Empty>("abandonBlock", &request).await.map(drop)
    }

    /// `nodes` and, if the cluster has one, another for `block`, with a token to copy it there.
    pub(super) async fn additional_node(
        &self,
        block: Block,
        nodes: &[DataNode],
        excluded: Vec<DataNodeInfo>,
    ) -> Result<LocatedBlock, Error> {
        let request = AdditionalNodeRequest {
            path: self.path.clone(),
            block,
            nodes: nodes.iter().map(|node| node.info.clone()).collect(),
            excluded,
            count: 1,
            client: self.client.name.clone(),
            storage_ids: nodes.iter().map(|node| node.storage_id.clone()).collect(),
            file_id: self.id,
        };
        let BlockResponse { block } = self.client.call("getAdditionalDatanode", &request).await?;
        Ok(block)
    }

    /// A new generation stamp for `block`, and a token. Replicas with an older stamp become stale.
    pub(super) async fn next_generation(&self, block: Block) -> Result<LocatedBlock, Error> {
        let request = NextGenerationRequest { block, client: self.client.name.clone() };
        let BlockResponse { block } = self.client.call("updateBlockForPipeline", &request).await?;
        Ok(block)
    }

    pub(super) async fn update_pipeline(
        &self,
        (old, new): (Block, Block),
        nodes: &[DataNode],
    ) -> Result<(), Error> {
        let request = UpdatePipelineRequest {
            client: self.client.name.clone(),
            old,
            new,
            nodes: nodes.iter().map(|node| node.info.id.clone()).collect(),
            storage_ids: nodes.iter().map(|node| node.storage_id.clone()).collect(),
        };
        self.client.call::<Empty>("updatePipeline", &request).await.map(drop)
    }

    /// Commits `last`, and closes the file.
    pub(super) async fn complete(&self, last: Option<Block>) -> Result<(), Error> {
        let (path, client) = (self.path.clone(), self.client.name.clone());
        let request = CompleteRequest { path, client, last, file_id: self.id };
        let (started, mut pause) = (Instant::now(), FIRST_CLOSE_PAUSE);
        while let CompleteResponse { is_closed: false } =
            self.client.call("complete", &request).await?
        {
            if started.elapsed() >= RETRY_TIMEOUTS.outage {
                return Err(Error::File(format!(
                    "too few DataNodes have reported its last block in {:?}",
                    RETRY_TIMEOUTS.outage
                )));
            }
            sleep(pause).await;
            pause = MAX_CLOSE_PAUSE.min(pause * 3 / 2);
        }
        Ok(())
    }
}
