//! Hands the calls that a gateway receives to the task that owns their endpoint.

use prost::Message;
use tokio::sync::{mpsc, oneshot};
use yarnflow_core::Epoch;
use yarnflow_core::protocol::{MAX_MESSAGE_BYTES, Reply, RpcError};

use crate::wire::{EPOCH_HEADER, Wire, pb};

/// How many requests an inbox queues. Further callers wait, until their deadlines.
const INBOX_CAPACITY: usize = 1024;

/// The authenticated requests of one gateway, for an [`Endpoint`](crate::Endpoint) to answer.
#[derive(Debug)]
pub struct Inbox<R>(pub(crate) mpsc::Receiver<Incoming<R>>);

#[derive(Debug)]
pub(crate) struct Incoming<R> {
    pub(crate) epoch: Epoch,
    pub(crate) request: R,
    pub(crate) reply: oneshot::Sender<Result<Reply, RpcError>>,
}

/// The sending side of an [`Inbox`].
pub(crate) struct Gateway<R>(mpsc::Sender<Incoming<R>>);

impl<R> Gateway<R> {
    pub(crate) fn open() -> (Self, Inbox<R>) {
        let (sender, receiver) = mpsc::channel(INBOX_CAPACITY);
        (Self(sender), Inbox(receiver))
    }

    pub(crate) async fn answer<T: Wire>(
        &self,
        request: tonic::Request<T::Pb>,
        variant: fn(T) -> R,
    ) -> pb::Reply {
        let reply = self.forward(request, variant).await.encode();
        if reply.encoded_len() > MAX_MESSAGE_BYTES {
            Err(RpcError::TooLarge).encode()
        } else {
            reply
        }
    }

    async fn forward<T: Wire>(
        &self,
        request: tonic::Request<T::Pb>,
        variant: fn(T) -> R,
    ) -> Result<Reply, RpcError> {
        let header = request.metadata().get(EPOCH_HEADER);
        let epoch = header.and_then(|value| value.to_str().ok()?.parse().ok());
        let epoch = epoch.ok_or_else(|| RpcError::Malformed("the call has no epoch".into()))?;
        let request = variant(T::decode(request.into_inner())?);
        let (reply, replied) = oneshot::channel();
        let closed = || RpcError::NotReady("its gateway is not running".into());
        self.0.send(Incoming { epoch, request, reply }).await.map_err(|_| closed())?;
        replied.await.map_err(|_| closed())?
    }
}
