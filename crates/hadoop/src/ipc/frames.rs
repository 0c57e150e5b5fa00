//! Length-prefixed frames of length-delimited messages.

use std::io;

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::proto::rpc_response_header::Status;
use crate::{Address, Error, RemoteError, proto};

/// The lowest default of `ipc.maximum.data.length`. Past it a server hangs up without a word.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// The default of `ipc.maximum.response.length`.
const MAX_RESPONSE_BYTES: u32 = 128 << 20;

const VERSION: u8 = 9;
const KIND_PROTOBUF: i32 = 2;
const OP_FINAL_PACKET: i32 = 0;

#[derive(Clone, Copy)]
pub(super) enum AuthProtocol {
    None = 0,
    Sasl = 0xdf,
}

pub(super) struct Frames {
    stream: BufReader<TcpStream>,
    client_id: [u8; 16],
}

impl Frames {
    pub(super) async fn open(address: &Address, auth: AuthProtocol) -> io::Result<Self> {
        let mut client_id = [0; 16];
        getrandom::fill(&mut client_id).map_err(io::Error::other)?;
        let mut stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&[b'h', b'r', b'p', b'c', VERSION, 0, auth as u8]).await?;
        Ok(Self { stream: BufReader::new(stream), client_id })
    }

    /// Sends one frame. `body` is a run of length-delimited messages.
    pub(super) async fn send(&mut self, call_id: i32, body: &[u8]) -> Result<(), Error> {
        let header = proto::RpcRequestHeader {
            rpc_kind: KIND_PROTOBUF,
            rpc_op: OP_FINAL_PACKET,
            call_id,
            client_id: self.client_id.to_vec(),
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
        let frame = [&(length as u32).to_be_bytes(), &header[..], body].concat();
        Ok(self.stream.write_all(&frame).await?)
    }

    /// Reads the reply to the only call in flight.
    pub(super) async fn receive<R: Message + Default>(&mut self, call_id: i32) -> Result<R, Error> {
        let frame = self.read_frame().await?;
        let mut rest = &frame[..];
        let header: proto::RpcResponseHeader = decode(&mut rest)?;
        // A fatal error may carry any id.
        if header.status != Status::Success as i32 {
            let class = header.exception_class().to_owned();
            return Err(RemoteError::new(class, header.message()).into());
        }
        if header.call_id != call_id.cast_unsigned() {
            return Err(Error::Protocol("the server answered a call that was not made".into()));
        }
        decode(&mut rest)
    }

    async fn read_frame(&mut self) -> Result<Vec<u8>, Error> {
        let length = self.stream.read_u32().await?;
        if length > MAX_RESPONSE_BYTES {
            return Err(Error::Protocol(format!(
                "the server announced a reply of {length} bytes, over the limit of \
                 {MAX_RESPONSE_BYTES}; check that the configured port is not a web port"
            )));
        }
        // Memory grows with what arrives, not with what was announced.
        let mut frame = Vec::new();
        (&mut self.stream).take(length.into()).read_to_end(&mut frame).await?;
        if frame.len() < length as usize {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(frame)
    }
}

fn decode<M: Message + Default>(rest: &mut &[u8]) -> Result<M, Error> {
    M::decode_length_delimited(rest).map_err(|error| Error::Protocol(error.to_string()))
}
