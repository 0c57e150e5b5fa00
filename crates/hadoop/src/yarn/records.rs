//! Records that more than one protocol uses.

use std::fmt;

use crate::{Address, ContainerId, RequestId, Token, proto};

/// The priority with which YARN asks for a master's container.
const MASTER_PRIORITY: i32 = 0;

/// The size of a container or a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    /// In MiB, which YARN calls MB.
    pub memory_mb: u64,
    /// Virtual cores.
    pub vcores: u32,
}

impl Resource {
    pub(super) fn decode(resource: proto::Resource) -> Self {
        Self {
            memory_mb: resource.memory_mb.try_into().unwrap_or(0),
            vcores: resource.vcores.try_into().unwrap_or(0),
        }
    }

    pub(super) fn encode(self) -> proto::Resource {
        proto::Resource {
            memory_mb: self.memory_mb.try_into().unwrap_or(i64::MAX),
            vcores: self.vcores.try_into().unwrap_or(i32::MAX),
        }
    }
}

/// A container that the scheduler has granted.
#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    /// The container's id.
    pub id: ContainerId,
    /// Its NodeManager.
    pub node: Address,
    /// What was granted, which the scheduler may have rounded, or stripped of its cores.
    pub resource: Resource,
    /// The request that it answers.
    pub request: RequestId,
    /// Whether it is a master's. YARN lists a replaced master that still runs among the inherited.
    pub is_master: bool,
    /// Lets its holder start the container, once.
    pub token: Token,
}

impl Container {
    pub(crate) fn decode(container: proto::Container) -> Self {
        Self {
            id: ContainerId::decode(container.id),
            node: decode_node(container.node),
            resource: Resource::decode(container.resource),
            request: RequestId(container.request_id),
            is_master: container.priority.priority == MASTER_PRIORITY,
            token: Token(container.token),
        }
    }
}

pub(super) fn decode_node(node: proto::NodeId) -> Address {
    Address { host: node.host, port: node.port.try_into().unwrap_or(0) }
}

/// Why a node loses its containers, now or soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeDeparture {
    /// It is being drained, and keeps its containers until a timeout.
    Decommissioning,
    /// An operator has excluded it.
    Decommissioned,
    /// Its disks or its health script have failed.
    Unhealthy,
    /// It has sent no heartbeat for too long.
    Lost,
    /// Its NodeManager has stopped, or started afresh.
    Stopped,
}

impl NodeDeparture {
    /// Reads YARN's `NodeState`. A new or running node does not depart.
    pub(super) fn decode(state: i32) -> Option<Self> {
        match state {
            3 => Some(Self::Unhealthy),
            4 => Some(Self::Decommissioned),
            5 => Some(Self::Lost),
            6 | 8 => Some(Self::Stopped),
            7 => Some(Self::Decommissioning),
            _ => None,
        }
    }
}

impl fmt::Display for NodeDeparture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decommissioning => "being drained",
            Self::Decommissioned => "decommissioned",
            Self::Unhealthy => "unhealthy",
            Self::Lost => "lost",
            Self::Stopped => "stopped",
        })
    }
}

/// How a container ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerStatus {
    /// The container.
    pub id: ContainerId,
    /// The exit code of its process or, when negative, YARN's reason for ending it.
    pub exit_status: i32,
    /// YARN's account, with the end of the container's standard error.
    pub diagnostics: String,
}

impl ContainerStatus {
    pub(crate) fn decode(status: proto::ContainerStatus) -> Self {
        let proto::ContainerStatus { id, exit_status, diagnostics } = status;
        Self { id: ContainerId::decode(id), exit_status, diagnostics }
    }
}

/// How an application ended, in its master's words or else in YARN's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinalStatus {
    /// It has not ended, or did not say how.
    Undefined,
    /// It did its work.
    Succeeded,
    /// The application could not do its work.
    Failed,
    /// Someone stopped it.
    Killed,
}

impl FinalStatus {
    pub(super) fn decode(status: proto::FinalStatus) -> Self {
        match status {
            proto::FinalStatus::Undefined | proto::FinalStatus::Ended => Self::Undefined,
            proto::FinalStatus::Succeeded => Self::Succeeded,
            proto::FinalStatus::Failed => Self::Failed,
            proto::FinalStatus::Killed => Self::Killed,
        }
    }

    pub(super) fn encode(self) -> proto::FinalStatus {
        match self {
            Self::Undefined => proto::FinalStatus::Undefined,
            Self::Succeeded => proto::FinalStatus::Succeeded,
            Self::Failed => proto::FinalStatus::Failed,
            Self::Killed => proto::FinalStatus::Killed,
        }
    }
}

impl fmt::Display for FinalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.encode().as_str_name())
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MB and {} vcore(s)", self.memory_mb, self.vcores)
    }
}
