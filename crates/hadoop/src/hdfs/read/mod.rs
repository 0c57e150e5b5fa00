//! Reads a range of a file.

mod open_block;
mod replica;
mod replicated;
mod striped;

use std::ops::Range;
use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use bytes::Bytes;

use self::replicated::ReplicatedBlock;
use self::striped::StripedBlock;
use super::HdfsClient;
use super::cipher::Cipher;
use super::erasure::Policy;
use super::retry::Retry;
use crate::proto::hdfs::{LocatedBlock, LocatedBlocks, LocationsRequest, LocationsResponse};
use crate::{Error, RemoteError};

/// An open file. When every copy of a block fails, it asks the NameNode again for the block's
/// places and its token, for a minute.
pub struct FileReader {
    client: Arc<HdfsClient>,
    path: String,
    unread: Range<u64>,
    blocks: Vec<LocatedBlock>,
    policy: Option<Policy>,
    cipher: Option<Cipher>,
    current: Option<BlockReader>,
}

enum BlockReader {
    Replicated(Box<ReplicatedBlock>),
    Striped(StripedBlock),
}

impl HdfsClient {
    /// Opens as much of `range` as the file has, or as its writer has flushed.
    #[boxed]
    pub async fn open(self: Arc<Self>, path: &str, range: Range<u64>) -> Result<FileReader, Error> {
        let file = self.locate(path, &range).await?;
        let mut cipher = self.file_cipher(file.encryption.as_ref()).await?;
        cipher.iter_mut().for_each(|cipher| cipher.seek(range.start));
        Ok(FileReader {
            client: self,
            path: path.to_owned(),
            unread: range.start..range.end.min(file.length),
            policy: file.policy.as_ref().map(Policy::of).transpose()?,
            blocks: file.blocks,
            cipher,
            current: None,
        })
    }

    /// How many bytes of a file can be read, also while it is being written.
    #[boxed]
    pub async fn readable_length(&self, path: &str) -> Result<u64, Error> {
        // The reply always has the last block.
        Ok(self.locate(path, &(u64::MAX..u64::MAX)).await?.length)
    }

    async fn locate(&self, path: &str, range: &Range<u64>) -> Result<LocatedBlocks, Error> {
        let mut retry = Retry::default();
        loop {
            match self.try_locate(path, range).await {
                Err(error @ Error::DataNode { .. }) => retry.pause(path, error).await?,
                outcome => return outcome,
            }
        }
    }

    async fn try_locate(&self, path: &str, range: &Range<u64>) -> Result<LocatedBlocks, Error> {
        // Java's numbers are signed, and the NameNode adds these two.
        let [offset, end] = [range.start, range.end].map(|it| it.min(i64::MAX.cast_unsigned()));
        let request =
            LocationsRequest { path: path.into(), offset, length: end.saturating_sub(offset) };
        let LocationsResponse { blocks } = self.call("getBlockLocations", &request).await?;
        let missing = || RemoteError::new("FileNotFoundException".into(), "no such file");
        let mut file = blocks.ok_or_else(missing)?;
        if let Some(mut last) = file.last.take() {
            // A striped file cannot be flushed, so its last group shows only when it is complete.
            let is_flushable = !file.is_last_complete && file.policy.is_none();
            if is_flushable && range.end > last.offset.saturating_add(last.block.length()) {
                last.block.length = Some(open_block::visible_length(self, &last).await?);
            }
            file.length = file.length.max(last.offset.saturating_add(last.block.length()));
            file.blocks.retain(|block| block.offset < last.offset);
            file.blocks.push(last);
        }
        Ok(file)
    }
}

impl FileReader {
    /// The next bytes, of which there is at least one. Dropping the future is safe.
    #[boxed]
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let mut retry = Retry::default();
        let bytes = loop {
            match self.read_block().await {
                Err(error @ (Error::DataNode { .. } | Error::File(_))) => {
                    retry.pause(&self.path, error).await?;
                    self.locate_again().await?;
                }
                outcome => break outcome?,
            }
        };
        self.unread.start += bytes.len() as u64;
        let Some(cipher) = &mut self.cipher else { return Ok(Some(bytes)) };
        let mut bytes = Vec::from(bytes);
        cipher.apply(&mut bytes);
        Ok(Some(bytes.into()))
    }

    async fn read_block(&mut self) -> Result<Bytes, Error> {
        let current = self.current.take();
        let block = block_at(&self.blocks, self.unread.start)?;
        let end = block.block.length().min(self.unread.end - block.offset);
        let range = self.unread.start - block.offset..end;
        let mut reader = match (current, &self.policy) {
            (Some(reader), _) => reader,
            (None, Some(policy)) => BlockReader::Striped(StripedBlock::new(policy.clone())),
            (None, None) => {
                BlockReader::Replicated(ReplicatedBlock::new(&self.client, block).await.into())
            }
        };
        let bytes = match &mut reader {
            BlockReader::Replicated(it) => it.read(&self.client, block, range.clone()).await?,
            BlockReader::Striped(it) => it.read(&self.client, block, range.clone()).await?,
        };
        self.current = (range.start + (bytes.len() as u64) < end).then_some(reader);
        Ok(bytes)
    }

    async fn locate_again(&mut self) -> Result<(), Error> {
        let blocks = self.client.locate(&self.path, &self.unread).await?.blocks;
        let id = |blocks| block_at(blocks, self.unread.start).map(|found| found.block.id).ok();
        if id(&blocks) != id(&self.blocks) {
            return Err(Error::File("it was replaced while it was read".into()));
        }
        self.blocks = blocks;
        Ok(())
    }
}

/// The one of `blocks`, which are in their order, that holds the byte at `offset`.
fn block_at(blocks: &[LocatedBlock], offset: u64) -> Result<&LocatedBlock, Error> {
    let earlier = &blocks[..blocks.partition_point(|block| block.offset <= offset)];
    let holds =
        |it: &&LocatedBlock| offset.checked_sub(it.offset).is_some_and(|at| at < it.block.length());
    let none = || Error::Protocol(format!("the NameNode names no block for byte {offset}"));
    earlier.last().filter(holds).ok_or_else(none)
}
