//! `ApplicationMasterProtocol`: what a master asks of the scheduler.

use async_recursion::async_recursion as boxed;

use super::addresses;
use super::records::decode_node;
use crate::ipc::{Channel, Identity, Protection, Protocol};
use crate::proto::allocate_response::{NodeReport, Preemption};
use crate::proto::resource_request::{Execution, execution};
use crate::{
    Address, Configuration, Container, ContainerId, ContainerStatus, Error, FinalStatus,
    NodeDeparture, NodeManagerClient, RemoteErrorKind, Resource, Token, proto,
};

const PROTOCOL: Protocol = Protocol {
    name: "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
    service: "YARN scheduler",
};

/// The master's own container has priority 0.
const PRIORITY: proto::Priority = proto::Priority { priority: 1 };

/// One attempt's line to the scheduler. It follows failovers and the roll of its token.
#[derive(Debug)]
pub struct SchedulerClient {
    channel: Channel,
}

/// Ties a grant to the request that it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub i64);

/// Orders the `allocate` calls of one registration, which starts at the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResponseId(pub i32);

/// How many containers are still wanted under one request id, on any node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ask {
    /// Each id has one size.
    pub id: RequestId,
    /// The size of each container.
    pub resource: Resource,
    /// Replaces the earlier count, so zero cancels.
    pub count: u16,
    /// Which nodes qualify.
    pub node_label: Option<String>,
}

/// What has changed since the last `allocate`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocateRequest {
    /// That of the last reply. The one before it replays that reply and ignores the rest here.
    pub response_id: ResponseId,
    /// New and changed requests.
    pub asks: Vec<Ask>,
    /// Containers to give back, running or not.
    pub releases: Vec<ContainerId>,
    /// Hosts on which to grant nothing from now on, also to later attempts.
    pub blacklist_additions: Vec<String>,
    /// Hosts on which to grant again.
    pub blacklist_removals: Vec<String>,
}

/// The scheduler's news. Each item is told only once.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// For the next request.
    pub response_id: ResponseId,
    /// New containers.
    pub allocated: Vec<Container>,
    /// Containers that have ended.
    pub completed: Vec<ContainerStatus>,
    /// Containers that the scheduler means to preempt. It may name them again.
    pub to_be_preempted: Vec<ContainerId>,
    /// The cluster's nodes that have left it, or are about to.
    pub departures: Vec<(Address, NodeDeparture)>,
    /// What the queue and its limits still leave for this application.
    pub headroom: Option<Resource>,
    /// How many nodes the cluster has.
    pub cluster_nodes: usize,
    /// Running containers of earlier attempts that were found after registration.
    pub inherited: Vec<Container>,
    /// Keep these: a node's token comes with its first container, and again only when it changes.
    pub node_tokens: Vec<(Address, Token)>,
}

/// What a master takes over.
#[derive(Clone, Debug, Default)]
pub struct Registration {
    /// Running containers of earlier attempts and, on registering again, maybe its own.
    pub inherited: Vec<Container>,
    /// For the nodes of those containers.
    pub node_tokens: Vec<(Address, Token)>,
}

impl SchedulerClient {
    /// Finds the ResourceManagers in `site`. `token` is of [`Token::MASTER_KIND`].
    pub fn new(site: &Configuration, token: Token) -> Result<Self, Error> {
        let addresses = addresses::SCHEDULER.addresses(site)?;
        let retry_timeout = addresses::retry_timeout(site)?;
        let (identity, protections) = (Identity::Token(token), Protection::accepted_by(site)?);
        Ok(Self {
            channel: Channel::new(PROTOCOL, addresses, identity, protections, retry_timeout),
        })
    }

    /// A client of one node. `node_token` is the latest that the scheduler sent for it.
    pub fn node_manager(&self, node: Address, node_token: Token) -> NodeManagerClient {
        NodeManagerClient::new(node, node_token, self.channel.protections().to_vec())
    }

    /// Fails if [`new`](Self::new) would, so that a client can tell before it submits.
    pub fn check_site(site: &Configuration) -> Result<(), Error> {
        addresses::SCHEDULER.addresses(site)?;
        Ok(())
    }

    /// Announces the master, which makes the application `RUNNING`. Call it again after
    /// [`RemoteErrorKind::NotRegistered`].
    #[boxed]
    pub async fn register(&self, at: &Address, tracking_url: &str) -> Result<Registration, Error> {
        let request = proto::RegisterRequest {
            host: at.host.clone(),
            port: at.port.into(),
            tracking_url: tracking_url.to_owned(),
        };
        match self.channel.call("registerApplicationMaster", &request).await {
            Ok(proto::RegisterResponse { inherited, node_tokens }) => Ok(Registration {
                inherited: inherited.into_iter().map(Container::decode).collect(),
                node_tokens: node_tokens.into_iter().map(decode_node_token).collect(),
            }),
            // Our own retry, after a lost reply. YARN says this only where no container is kept
            // across attempts, so that reply listed none.
            Err(error) if error.remote_kind() == Some(RemoteErrorKind::AlreadyRegistered) => {
                Ok(Registration::default())
            }
            Err(error) => Err(error),
        }
    }

    /// The master's heartbeat. After an error, send the same request again or register again.
    #[boxed]
    pub async fn allocate(&mut self, request: &AllocateRequest) -> Result<Allocation, Error> {
        let request = proto::AllocateRequest {
            response_id: request.response_id.0,
            asks: request.asks.iter().map(Ask::encode).collect(),
            releases: request.releases.iter().map(|id| id.encode()).collect(),
            blacklist: proto::allocate_request::Blacklist {
                additions: request.blacklist_additions.clone(),
                removals: request.blacklist_removals.clone(),
            },
        };
        let response: proto::AllocateResponse = self.channel.call("allocate", &request).await?;
        if let Some(token) = response.master_token {
            self.channel.set_identity(Identity::Token(Token(token)));
        }
        let Preemption { strict, negotiable } = response.preemption;
        let doomed = strict.containers.into_iter().chain(negotiable.containers);
        Ok(Allocation {
            response_id: ResponseId(response.response_id),
            allocated: response.allocated.into_iter().map(Container::decode).collect(),
            completed: response.completed.into_iter().map(ContainerStatus::decode).collect(),
            to_be_preempted: doomed.map(|container| ContainerId::decode(container.id)).collect(),
            departures: response.updated_nodes.into_iter().filter_map(decode_departure).collect(),
            headroom: response.headroom.map(Resource::decode),
            cluster_nodes: response.cluster_nodes.try_into().unwrap_or(0),
            inherited: response.inherited.into_iter().map(Container::decode).collect(),
            node_tokens: response.node_tokens.into_iter().map(decode_node_token).collect(),
        })
    }

    /// Ends the application. Repeat it until it returns true: only then has YARN stored the outcome.
    #[boxed]
    pub async fn finish(&self, status: FinalStatus, diagnostics: &str) -> Result<bool, Error> {
        let request = proto::FinishRequest {
            diagnostics: diagnostics.to_owned(),
            status: status.encode().into(),
        };
        let proto::FinishResponse { unregistered } =
            self.channel.call("finishApplicationMaster", &request).await?;
        Ok(unregistered)
    }
}

impl Ask {
    fn encode(&self) -> proto::ResourceRequest {
        proto::ResourceRequest {
            priority: PRIORITY,
            location: "*".to_owned(),
            resource: self.resource.encode(),
            count: self.count.into(),
            node_label: self.node_label.clone(),
            // The opportunistic allocator reads this without checking that it is there.
            execution: Execution { r#type: execution::Type::Guaranteed.into() },
            request_id: self.id.0,
        }
    }
}

fn decode_departure(node: NodeReport) -> Option<(Address, NodeDeparture)> {
    Some((decode_node(node.id), NodeDeparture::decode(node.state)?))
}

fn decode_node_token(token: proto::NodeToken) -> (Address, Token) {
    (decode_node(token.node), Token(token.token))
}
