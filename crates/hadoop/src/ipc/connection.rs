//! One authenticated connection, with one call in flight at a time.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use prost::Message;
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::frames::{AuthProtocol, ClientId, Frames, Reply};
use super::{Protection, Protocol, sasl};
use crate::kerberos::names::ServerPrincipal;
use crate::proto::connection_context::User;
use crate::{Address, Credentials, Error, Kerberos, Token, proto};

const CONTEXT_CALL_ID: i32 = -3;
/// For each stage of a handshake: a dead host must not hide the next address for long.
const STAGE_TIMEOUT: Duration = Duration::from_secs(4);

/// What a client shows one service.
#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// A user name, which a cluster with simple authentication takes on trust.
    Simple(String),
    Token(Token),
    /// A token, or whichever has since taken its place in this file.
    TokenIn(PathBuf, Token),
    /// `user` is the client's principal, or someone whom it acts for.
    Kerberos {
        user: String,
        client: Kerberos,
        server: ServerPrincipal,
    },
}

pub(super) struct Connection {
    frames: Frames<TcpStream>,
}

impl Connection {
    pub(super) async fn open(
        address: &Address,
        protocol: Protocol,
        client_id: ClientId,
        identity: &Identity,
        protections: &[Protection],
    ) -> Result<Self, Error> {
        let stream = promptly(TcpStream::connect((address.host.as_str(), address.port))).await?;
        stream.set_nodelay(true)?;
        let peer = (address.host.as_str(), stream.peer_addr()?.ip());
        let is_simple = matches!(identity, Identity::Simple(_));
        let auth = if is_simple { AuthProtocol::None } else { AuthProtocol::Sasl };
        let mut frames = promptly(Frames::open(stream, auth, client_id)).await?;
        let user = match identity {
            Identity::Simple(user) => Some(user),
            Identity::Token(token) => {
                promptly(sasl::with_token(&mut frames, token, protections)).await?;
                // The token names the user, and a name that differs from it is fatal.
                None
            }
            Identity::TokenIn(file, token) => {
                let token = Credentials::select(file, token.kind(), &[token.service().into()])?;
                promptly(sasl::with_token(&mut frames, &token, protections)).await?;
                None
            }
            Identity::Kerberos { user, client, server } => {
                let (offer, server) =
                    promptly(sasl::kerberos_offer(&mut frames, server, peer)).await?;
                // The KDC has a deadline of its own, so that this server is not blamed for it.
                let client = client.clone();
                let ticket = spawn_blocking(move || match server.split_once('/') {
                    Some((service, host)) if !host.contains('@') => {
                        client.initiate_at(service, host)
                    }
                    _ => client.initiate(server),
                });
                let ticket = ticket.await.map_err(io::Error::other)??;
                promptly(sasl::with_kerberos(&mut frames, offer, ticket, protections)).await?;
                Some(user)
            }
        };
        let user = user.map(|user| User { effective_user: user.clone() });
        let context = proto::ConnectionContext { user, protocol: protocol.name.to_owned() };
        promptly(frames.send(CONTEXT_CALL_ID, &context.encode_length_delimited_to_vec())).await?;
        Ok(Self { frames })
    }

    pub(super) async fn call(&mut self, call: &Call) -> Result<Reply, Error> {
        self.frames.send(call.id, &call.body).await?;
        self.frames.receive(call.id).await
    }
}

async fn promptly<T>(stage: impl Future<Output = Result<T, impl Into<Error>>>) -> Result<T, Error> {
    timeout(STAGE_TIMEOUT, stage).await.map_err(io::Error::from)?.map_err(Into::into)
}

/// A method and its argument, encoded once so that every retry is identical.
pub(super) struct Call {
    id: i32,
    body: Vec<u8>,
}

impl Call {
    pub(super) fn new(id: i32, protocol: Protocol, method: &str, request: &impl Message) -> Self {
        let header = proto::RequestHeader {
            method: method.to_owned(),
            protocol: protocol.name.to_owned(),
            protocol_version: 1,
        };
        let mut body = header.encode_length_delimited_to_vec();
        body.extend(request.encode_length_delimited_to_vec());
        Self { id, body }
    }
}
