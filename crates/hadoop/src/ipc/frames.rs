//! Length-prefixed frames of length-delimited messages.
//!
//! Under a SASL layer the bytes of those frames travel as a stream, in the tokens of other frames.

use std::io;

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::protection::Layer;
use crate::proto::rpc_response_header::Status;
use crate::proto::sasl::State;
use crate::{Error, RemoteError, proto};

pub(super) const SASL_CALL_ID: i32 = -33;

/// The lowest default of `ipc.maximum.data.length`. Past it a server hangs up without a word.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// The default of `ipc.maximum.response.length`.
const MAX_RESPONSE_BYTES: usize = 128 << 20;
/// For the replies of a server that has not yet proven anything.
const MAX_SASL_BYTES: usize = 1 << 20;
/// Fits Java's SASL buffer of 64 KiB once it is wrapped.
const WRAP_BYTES: usize = 60 << 10;

const VERSION: u8 = 9;
const KIND_PROTOBUF: i32 = 2;
const OP_FINAL_PACKET: i32 = 0;

#[derive(Clone, Copy)]
pub(super) enum AuthProtocol {
    None = 0,
    Sasl = 0xdf,
}

/// What a server knows a client by, across its connections.
#[derive(Clone, Copy)]
pub(super) struct ClientId([u8; 16]);

impl ClientId {
    pub(super) fn random() -> Self {
        let mut id = [0; 16];
        getrandom::fill(&mut id).expect("the operating system supplies random bytes");
        Self(id)
    }
}

pub(super) trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Transport for T {}

pub(super) struct Frames<T> {
    stream: BufReader<T>,
    client_id: ClientId,
    layer: Option<Box<dyn Layer>>,
    /// What the layer has opened, and no frame has yet taken.
    unwrapped: Vec<u8>,
}

impl<T: Transport> Frames<T> {
    pub(super) async fn open(
        mut stream: T,
        auth: AuthProtocol,
        client_id: ClientId,
    ) -> io::Result<Self> {
        stream.write_all(&[b'h', b'r', b'p', b'c', VERSION, 0, auth as u8]).await?;
        Ok(Self { stream: BufReader::new(stream), client_id, layer: None, unwrapped: Vec::new() })
    }

    /// Passes all later frames through `layer`.
    pub(super) fn protect(&mut self, layer: impl Layer + 'static) {
        self.layer = Some(Box::new(layer));
    }

    /// Sends one frame. `body` is a run of length-delimited messages.
    pub(super) async fn send(&mut self, call_id: i32, body: &[u8]) -> Result<(), Error> {
        let frame = encode(self.client_id, call_id, body)?;
        let Some(layer) = &mut self.layer else { return Ok(self.stream.write_all(&frame).await?) };
        for piece in frame.chunks(WRAP_BYTES) {
            let token = Some(layer.wrap(piece)?);
            let wrap = proto::Sasl { state: State::Wrap.into(), token, auths: Vec::new() };
            let body = wrap.encode_length_delimited_to_vec();
            self.stream.write_all(&encode(self.client_id, SASL_CALL_ID, &body)?).await?;
        }
        Ok(())
    }

    /// Reads the reply to the only call in flight.
    pub(super) async fn receive(&mut self, call_id: i32) -> Result<Reply, Error> {
        let limit = if call_id == SASL_CALL_ID { MAX_SASL_BYTES } else { MAX_RESPONSE_BYTES };
        let Some(layer) = &mut self.layer else {
            return Reply::of(&read_frame(&mut self.stream, limit).await?, call_id);
        };
        loop {
            if let Some((prefix, rest)) = self.unwrapped.split_first_chunk()
                && let Some(frame) = rest.get(..checked_length(*prefix, limit)?)
            {
                let (reply, used) = (Reply::of(frame, call_id), prefix.len() + frame.len());
                self.unwrapped.drain(..used);
                return reply;
            }
            let frame = read_frame(&mut self.stream, limit).await?;
            // Anyone could have sent an exception that is not wrapped, so no caller may act on it.
            let wrap: proto::Sasl = Reply::of(&frame, SASL_CALL_ID)
                .and_then(Reply::decode)
                .map_err(|error| Error::Protocol(format!("a reply is unprotected: {error}")))?;
            self.unwrapped.extend(layer.unwrap(wrap.token())?);
        }
    }
}

fn encode(client_id: ClientId, call_id: i32, body: &[u8]) -> Result<Vec<u8>, Error> {
    let header = proto::RpcRequestHeader {
        rpc_kind: KIND_PROTOBUF,
        rpc_op: OP_FINAL_PACKET,
        call_id,
        client_id: client_id.0.to_vec(),
        // Negative ids belong to the handshake, which has no retries to count.
        retry_count: if call_id < 0 { -1 } else { 0 },
    }
    .encode_length_delimited_to_vec();
    let length = header.len() + body.len();
    if length > MAX_REQUEST_BYTES {
        return Err(Error::Protocol(format!(
            "a request of {length} bytes is over the limit of {MAX_REQUEST_BYTES}"
        )));
    }
    Ok([&(length as u32).to_be_bytes(), &header[..], body].concat())
}

async fn read_frame(stream: &mut impl Transport, limit: usize) -> Result<Vec<u8>, Error> {
    let length = checked_length(stream.read_u32().await?.to_be_bytes(), limit)?;
    // Memory grows with what arrives, not with what was announced.
    let mut frame = Vec::new();
    stream.take(length as u64).read_to_end(&mut frame).await?;
    if frame.len() < length {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(frame)
}

fn checked_length(prefix: [u8; 4], limit: usize) -> Result<usize, Error> {
    match u32::from_be_bytes(prefix) as usize {
        length if length <= limit => Ok(length),
        length => Err(Error::Protocol(format!(
            "the server announced a reply of {length} bytes, over the limit of {limit}; check that \
             the configured port is not a web port"
        ))),
    }
}

/// The message with which a call has succeeded, still encoded.
pub(super) struct Reply(Vec<u8>);

impl Reply {
    fn of(mut frame: &[u8], call_id: i32) -> Result<Self, Error> {
        let header: proto::RpcResponseHeader = decode(&mut frame)?;
        // A fatal error may carry any id.
        if header.status != Status::Success as i32 {
            let class = header.exception_class().to_owned();
            return Err(RemoteError::new(class, header.message()).into());
        }
        if header.call_id != call_id.cast_unsigned() {
            return Err(Error::Protocol("the server answered a call that was not made".into()));
        }
        Ok(Self(frame.to_vec()))
    }

    pub(super) fn decode<M: Message + Default>(self) -> Result<M, Error> {
        decode(&mut &self.0[..])
    }
}

fn decode<M: Message + Default>(rest: &mut &[u8]) -> Result<M, Error> {
    M::decode_length_delimited(rest).map_err(|error| Error::Protocol(error.to_string()))
}
