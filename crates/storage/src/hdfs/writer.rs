//! A file that is being written to HDFS.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::Client;
use hdfs_native::file::FileWriter;

use super::{DATANODE_DEADLINE, within};
use crate::error::Fault;
use crate::file_system::OpenFile;

/// A large write is cut into pieces, so that the deadline bounds silence and not size.
const PIECE_BYTES: usize = 1 << 20;
/// The pauses, in milliseconds, before each look at a file that is slow to close.
const CLOSE_CHECKS: [u64; 8] = [4, 4, 8, 16, 32, 64, 128, 128];

pub(super) struct HdfsFile {
    client: Client,
    path: String,
    writer: FileWriter,
    length: u64,
}

impl HdfsFile {
    pub(super) fn new(client: Client, path: &str, writer: FileWriter) -> Self {
        Self { client, path: path.to_owned(), writer, length: 0 }
    }
}

#[async_trait]
impl OpenFile for HdfsFile {
    async fn write(&mut self, mut bytes: Bytes) -> Result<(), Fault> {
        while !bytes.is_empty() {
            let piece = bytes.split_to(bytes.len().min(PIECE_BYTES));
            self.length += within(DATANODE_DEADLINE, self.writer.write_bytes(piece)).await? as u64;
        }
        Ok(())
    }

    /// The NameNode declines to close a file until a DataNode has reported its last block. That
    /// takes milliseconds, but hdfs-native sleeps 500 ms before it asks again, and its `close`
    /// cannot be abandoned and repeated. So we ask too, by another call, while it sleeps.
    async fn close(mut self: Box<Self>) -> Result<(), Fault> {
        let Self { client, path, writer, length } = &mut *self;
        tokio::select! {
            biased;
            result = within(DATANODE_DEADLINE, writer.close()) => result,
            true = close_early(client, path, *length) => Ok(()),
        }
    }
}

/// Tries to close a file whose writer is closing it. Returns whether it is now closed.
///
/// Recovering the lease closes a file at once if all its blocks are complete: reported by a
/// DataNode, and committed by the writer's first request to close. Any earlier, it would take the
/// file from its writer. The file's length does not tell, since the report alone sets it. The space
/// that it consumes does: an incomplete block counts as a full one.
async fn close_early(client: &Client, path: &str, length: u64) -> bool {
    let attempts = async {
        let file = client.get_file_info(path).await?;
        if length.is_multiple_of(file.blocksize.unwrap_or(1)) {
            return Ok(false);
        }
        let complete = length * u64::from(file.replication.unwrap_or(1));
        for pause in CLOSE_CHECKS {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            if client.get_content_summary(path).await?.space_consumed == complete {
                return client.recover_lease(path).await;
            }
        }
        Ok(false)
    };
    within(DATANODE_DEADLINE, attempts).await.unwrap_or(false)
}
