//! `ContainerManagementProtocol`: what a master asks of a NodeManager.

use std::time::Duration;

use async_recursion::async_recursion as boxed;

use crate::ipc::{Channel, Identity, Protection, Protocol};
use crate::proto::start_request::Start;
use crate::proto::start_response::{Exception, Failure};
use crate::{Address, ContainerId, Error, LaunchContext, RemoteError, Token, proto};

const PROTOCOL: Protocol = Protocol {
    name: "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
    service: "YARN NodeManager",
};

/// Short, since another node can take the container's place.
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts containers on one node.
#[derive(Debug)]
pub struct NodeManagerClient {
    channel: Channel,
}

impl NodeManagerClient {
    pub(super) fn new(node: Address, node_token: Token, protections: Vec<Protection>) -> Self {
        let identity = Identity::Token(node_token);
        Self { channel: Channel::new(PROTOCOL, vec![node], identity, protections, RETRY_TIMEOUT) }
    }

    /// Starts the container that `container_token` grants. Success means accepted, not running.
    ///
    /// If a reply was lost, the container may run despite an error. So release it after any.
    #[boxed]
    pub async fn start(
        &self,
        container_token: &Token,
        context: &LaunchContext,
    ) -> Result<(), Error> {
        let start = Start { context: context.encode(), token: container_token.0.clone() };
        let request = proto::StartRequest { containers: vec![start] };
        let proto::StartResponse { failed } =
            self.channel.call("startContainers", &request).await?;
        match failed.into_iter().next() {
            Some(Failure { exception: Exception { class, message } }) => {
                Err(RemoteError::new(class, &message).into())
            }
            None => Ok(()),
        }
    }

    /// Asks about a container, only to learn whether its NodeManager answers.
    #[boxed]
    pub async fn probe(&self, container: ContainerId) -> Result<(), Error> {
        let request = proto::StatusRequest { ids: vec![container.encode()] };
        let proto::Empty {} = self.channel.call("getContainerStatuses", &request).await?;
        Ok(())
    }
}
