//! One authenticated connection, with one call in flight at a time.

use prost::Message;

use super::frames::{AuthProtocol, Frames};
use super::{Protocol, sasl};
use crate::proto::connection_context::User;
use crate::{Address, Error, Identity, proto};

const CONTEXT_CALL_ID: i32 = -3;

pub(super) struct Connection {
    frames: Frames,
    next_call_id: i32,
}

impl Connection {
    pub(super) async fn open(
        address: &Address,
        protocol: Protocol,
        identity: &Identity,
    ) -> Result<Self, Error> {
        let (mut frames, user) = match identity {
            Identity::Simple(user) => {
                let frames = Frames::open(address, AuthProtocol::None).await?;
                (frames, Some(User { effective_user: user.clone() }))
            }
            Identity::Token(token) => {
                let mut frames = Frames::open(address, AuthProtocol::Sasl).await?;
                sasl::authenticate(&mut frames, token).await?;
                // The token names the user, and a name that differs from it is fatal.
                (frames, None)
            }
        };
        let context = proto::ConnectionContext { user, protocol: protocol.name.to_owned() };
        frames.send(CONTEXT_CALL_ID, &context.encode_length_delimited_to_vec()).await?;
        Ok(Self { frames, next_call_id: 0 })
    }

    pub(super) async fn call<R: Message + Default>(&mut self, call: &Call) -> Result<R, Error> {
        let id = self.next_call_id;
        self.next_call_id = id.checked_add(1).unwrap_or(0);
        self.frames.send(id, &call.0).await?;
        self.frames.receive(id).await
    }
}

/// A method and its argument, encoded once so that every retry is identical.
pub(super) struct Call(Vec<u8>);

impl Call {
    pub(super) fn new(protocol: Protocol, method: &str, request: &impl Message) -> Self {
        let header = proto::RequestHeader {
            method: method.to_owned(),
            protocol: protocol.name.to_owned(),
            protocol_version: 1,
        };
        let mut body = header.encode_length_delimited_to_vec();
        body.extend(request.encode_length_delimited_to_vec());
        Self(body)
    }
}
