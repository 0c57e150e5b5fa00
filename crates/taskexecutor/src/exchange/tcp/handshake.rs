//! Both ends of a connection prove that they know the job's secret, which is never sent.
//!
//! 1. The producer sends its [`Hello`], a nonce, and a tag over both. Without a valid tag, a
//!    caller gets no byte back.
//! 2. The consumer sends a nonce of its own, and a tag over all so far.
//! 3. The producer answers with another such tag, which a recorded connection cannot supply.
//!
//! Tags are HMAC-SHA-256. Every message has a fixed size, so an unauthenticated peer makes us allocate nothing.

use std::io;

use bytes::{Buf, BufMut};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use yarnflow_core::{Attempt, Epoch, Secret};
use yarnflow_rpc::Stream;

use super::{Error, Session};
use crate::exchange::Peer;

/// Names the protocol and its version.
const MAGIC: [u8; 4] = *b"YFX1";
const HELLO_BYTES: usize = 32;
const NONCE_BYTES: usize = 16;
const TAG_BYTES: usize = 32;

/// What a connection is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Hello {
    pub(super) session: Session,
    pub(super) from: Peer,
    pub(super) to: Peer,
}

impl Hello {
    fn encode(self) -> Vec<u8> {
        let Session { epoch, attempt } = self.session;
        let mut bytes = MAGIC.to_vec();
        bytes.put_u64(epoch.cluster);
        for field in [epoch.application, epoch.attempt, attempt.0, self.from.0, self.to.0] {
            bytes.put_u32(field);
        }
        bytes
    }

    fn decode(bytes: &[u8; HELLO_BYTES]) -> Option<Self> {
        let mut fields = bytes.strip_prefix(&MAGIC)?;
        let cluster = fields.get_u64();
        let [application, attempt, restart, from, to] = [(); 5].map(|()| fields.get_u32());
        let epoch = Epoch { cluster, application, attempt };
        let session = Session { epoch, attempt: Attempt(restart) };
        Some(Self { session, from: Peer(from), to: Peer(to) })
    }
}

/// The producer's side.
pub(super) async fn initiate(
    stream: &mut Stream,
    secret: &Secret,
    hello: Hello,
) -> Result<(), Error> {
    let mut transcript = Transcript::new(secret);
    transcript.send(stream, [&hello.encode()[..], &nonce()?].concat()).await?;
    transcript.receive(stream, &mut [0; NONCE_BYTES]).await?;
    transcript.send(stream, Vec::new()).await
}

/// The consumer's side.
pub(super) async fn accept(stream: &mut Stream, secret: &Secret) -> Result<Hello, Error> {
    let mut transcript = Transcript::new(secret);
    let mut opening = [0; HELLO_BYTES + NONCE_BYTES];
    transcript.receive(stream, &mut opening).await?;
    let hello = opening.first_chunk().and_then(Hello::decode);
    let hello = hello.ok_or(Error::Protocol("another version of the protocol"))?;
    transcript.send(stream, nonce()?.to_vec()).await?;
    transcript.receive(stream, &mut []).await?;
    Ok(hello)
}

fn nonce() -> io::Result<[u8; NONCE_BYTES]> {
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce).map_err(io::Error::other)?;
    Ok(nonce)
}

/// A running HMAC over all messages and their tags, so that no tag is valid in another place.
struct Transcript(Hmac<Sha256>);

impl Transcript {
    fn new(secret: &Secret) -> Self {
        Self(Hmac::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes any key"))
    }

    async fn send(&mut self, stream: &mut Stream, mut message: Vec<u8>) -> Result<(), Error> {
        self.0.update(&message);
        let tag = self.0.clone().finalize().into_bytes();
        self.0.update(&tag);
        message.extend_from_slice(&tag);
        stream.write_all(&message).await?;
        Ok(stream.flush().await?)
    }

    async fn receive(&mut self, stream: &mut Stream, message: &mut [u8]) -> Result<(), Error> {
        let mut tag = [0; TAG_BYTES];
        stream.read_exact(message).await?;
        stream.read_exact(&mut tag).await?;
        self.0.update(message);
        self.0.clone().verify_slice(&tag).map_err(|_| Error::Unauthenticated)?;
        self.0.update(&tag);
        Ok(())
    }
}
