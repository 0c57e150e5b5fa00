//! Writes a new file.
//!
//! The caller's bytes are cut into packets, which a task of the file's own sends to DataNodes. That
//! task also keeps the pipeline and the lease alive while the caller has nothing to write.

mod lease;
mod pipeline;
mod placement;
mod replicated;
mod striped;

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use async_recursion::async_recursion as boxed;
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use self::lease::OpenFile;
use super::HdfsClient;
use super::cipher::Cipher;
use super::erasure::Policy;
use super::packet::PACKET_BYTES;
use crate::Error;

const QUEUED_PACKETS: usize = 4;
/// A DataNode drops a pipeline that is silent for a minute.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// How to create a file.
#[derive(Clone, Copy, Debug)]
pub struct FileOptions {
    /// The permission bits, before the umask or the directory's default ACL.
    pub mode: u32,
    /// How many copies to keep, if not the configured number.
    pub replication: Option<u32>,
    /// Whether missing directories are created.
    pub parents: bool,
}

/// A new file. If it is dropped, the file stays open and keeps any part of what was written.
pub struct FileWriter {
    cipher: Option<Cipher>,
    packet: Vec<u8>,
    packets: mpsc::Sender<Bytes>,
    streamer: JoinSet<Result<(), Error>>,
}

impl HdfsClient {
    /// Creates a file, unless the name is taken.
    #[boxed]
    pub async fn create(
        self: Arc<Self>,
        path: &str,
        options: FileOptions,
    ) -> Result<FileWriter, Error> {
        let (file, status) = OpenFile::create(self.clone(), path, options).await?;
        let layout = async {
            let policy = status.policy.as_ref().map(Policy::of).transpose()?;
            policy.iter().try_for_each(Policy::check_codec)?;
            Ok((policy, self.file_cipher(status.encryption.as_ref()).await?))
        };
        let (policy, cipher) = match layout.await {
            Ok(layout) => layout,
            Err(error) => {
                file.discard().await;
                return Err(error);
            }
        };
        let (packets, receiver) = mpsc::channel(QUEUED_PACKETS);
        let mut streamer = JoinSet::new();
        streamer.spawn(async move {
            tokio::select! {
                outcome = stream(&file, policy, Input { receiver, rest: Bytes::new() }) => outcome,
                never = file.keep_lease() => match never {},
            }
        });
        Ok(FileWriter { cipher, packet: Vec::new(), packets, streamer })
    }
}

impl FileWriter {
    /// Appends `bytes`. A failure may only show at a later call.
    #[boxed]
    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(PACKET_BYTES - self.packet.len()));
            self.packet.extend_from_slice(fitting);
            bytes = rest;
            if self.packet.len() == PACKET_BYTES {
                self.send().await?;
            }
        }
        Ok(())
    }

    /// Returns once the DataNodes have every byte, and the NameNode has closed the file.
    #[boxed]
    pub async fn close(mut self) -> Result<(), Error> {
        if !self.packet.is_empty() {
            self.send().await?;
        }
        drop(self.packets);
        outcome(&mut self.streamer).await
    }

    async fn send(&mut self) -> Result<(), Error> {
        let mut packet = mem::take(&mut self.packet);
        self.cipher.iter_mut().for_each(|cipher| cipher.apply(&mut packet));
        match self.packets.send(packet.into()).await {
            Ok(()) => Ok(()),
            Err(_) => outcome(&mut self.streamer).await,
        }
    }
}

async fn outcome(streamer: &mut JoinSet<Result<(), Error>>) -> Result<(), Error> {
    let failed_before = || Error::File("an earlier write to it has failed".into());
    streamer.join_next().await.ok_or_else(failed_before)?.map_err(io::Error::from)?
}

async fn stream(file: &OpenFile, policy: Option<Policy>, mut input: Input) -> Result<(), Error> {
    let mut last = None;
    while input.has_more().await {
        last = Some(match &policy {
            Some(policy) => striped::write_group(file, policy, last, &mut input).await?,
            None => replicated::write_block(file, last, &mut input).await?,
        });
    }
    file.complete(last).await
}

/// The file's bytes, as the streamer gets them.
struct Input {
    receiver: mpsc::Receiver<Bytes>,
    rest: Bytes,
}

enum Next {
    Bytes(Bytes),
    /// Nothing has been sent for so long that open pipelines need a heartbeat.
    Idle,
    End,
}

impl Input {
    async fn has_more(&mut self) -> bool {
        if self.rest.is_empty() {
            self.rest = self.receiver.recv().await.unwrap_or_default();
        }
        !self.rest.is_empty()
    }

    /// At most `limit` bytes, and at most a packet.
    async fn next(&mut self, limit: u64, last_sent: Instant) -> Next {
        if limit == 0 {
            return Next::End;
        }
        match timeout_at(last_sent + HEARTBEAT_INTERVAL, self.has_more()).await {
            Ok(true) => Next::Bytes(self.rest.split_to(limit.min(self.rest.len() as u64) as usize)),
            Ok(false) => Next::End,
            Err(_) => Next::Idle,
        }
    }
}
