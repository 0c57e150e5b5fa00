//! The block of ports that one testbed owns, and the addresses of its servers.

use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::place::Place;
use crate::{Error, unique};

const COUNT: u16 = 100;
/// Each DataNode has three ports in the second half of the block.
pub(crate) const MOST_DATA_NODES: u8 = 16;
/// Below Linux's ephemeral range, so no outgoing connection takes a port before its daemon does.
const CANDIDATES: Range<u16> = 24_000..32_000;

/// A port's place in the block.
#[derive(Clone, Copy)]
pub(crate) enum Port {
    NameNode = 0,
    NameNodeWeb = 1,
    ResourceManager = 10,
    Scheduler = 11,
    ResourceTracker = 12,
    ResourceManagerAdmin = 13,
    ResourceManagerWeb = 14,
    NodeManager = 20,
    Localizer = 21,
    NodeManagerWeb = 22,
    ZooKeeper = 30,
    Kdc = 31,
    Kafka = 32,
    KafkaController = 33,
    KafkaTls = 34,
    KafkaSasl = 35,
    KafkaSaslTls = 36,
    Kms = 37,
    OtherNameNode = 38,
    OtherNameNodeWeb = 39,
    OtherDataNode = 40,
    OtherDataNodeIpc = 41,
    OtherDataNodeWeb = 42,
    OtherKdc = 29,
    DataNode = 50,
    DataNodeIpc = 51,
    DataNodeWeb = 52,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ports {
    first: u16,
    on_hosts: bool,
    /// Which of the masters' hosts has the NameNode and the ResourceManager.
    master: u8,
}

impl Ports {
    /// Hosts have all ports to themselves.
    pub(crate) fn on_hosts() -> Self {
        Self { first: CANDIDATES.start, on_hosts: true, master: 1 }
    }

    /// The block from `first`, if all of it is free. Checking up front keeps a testbed from
    /// mistaking another one's daemons for its own.
    pub(crate) fn starting_at(first: u16, nodes: u8) -> Result<Self, Error> {
        let end = first.checked_add(COUNT).filter(|_| first > 0);
        let end = end.ok_or(Error::PortRange { first, count: COUNT })?;
        for host in (1..=nodes).map(Place::Node).chain([Place::Edge]).map(Place::loopback_address) {
            for address in (first..end).map(|port| SocketAddr::from((host, port))) {
                TcpListener::bind(address)
                    .map_err(|source| Error::PortTaken { address, source })?;
            }
        }
        Ok(Self { first, on_hosts: false, master: 1 })
    }

    /// A free block. A testbed binds its ports only later, so a process takes the blocks in turn. It
    /// starts at random, to keep apart from other processes.
    pub(crate) fn free(nodes: u8) -> Result<Self, Error> {
        static NEXT: LazyLock<AtomicUsize> =
            LazyLock::new(|| usize::from(unique::random() as u16).into());
        let blocks: Vec<u16> = CANDIDATES.step_by(COUNT.into()).collect();
        let next = |_| blocks[NEXT.fetch_add(1, Ordering::Relaxed) % blocks.len()];
        let mut candidates = (0..blocks.len()).map(next);
        candidates.find_map(|first| Self::starting_at(first, nodes).ok()).ok_or(Error::NoFreePorts)
    }

    /// The ports of a second daemon of each kind.
    pub(crate) fn shifted(self, by: u16) -> Self {
        Self { first: self.first + by, ..self }
    }

    /// The ports of the second NameNode and ResourceManager of an HA cluster.
    pub(crate) fn of_second_master(self) -> Self {
        Self { master: 2, ..self.shifted(5) }
    }

    /// The ports of a DataNode, counted from 1.
    pub(crate) fn of_data_node(self, number: u8) -> Self {
        self.shifted(3 * u16::from(number - 1))
    }

    pub(crate) fn number(self, port: Port) -> u16 {
        self.first + port as u16
    }

    /// The `host:port` of a master's port, or of a server at [`Place::Services`].
    pub(crate) fn address(self, port: Port) -> String {
        let place = match port {
            Port::NameNode
            | Port::NameNodeWeb
            | Port::ResourceManager
            | Port::Scheduler
            | Port::ResourceTracker
            | Port::ResourceManagerAdmin
            | Port::ResourceManagerWeb => Place::Master(self.master),
            _ => Place::Services,
        };
        self.address_at(place, port)
    }

    pub(crate) fn address_at(self, place: Place, port: Port) -> String {
        format!("{}:{}", place.host(self.on_hosts), self.number(port))
    }

    /// As [`Self::address`], in numbers, for a server at [`Place::Services`].
    pub(crate) fn socket_address(self, port: Port) -> SocketAddr {
        let place = Place::Services;
        let host = if self.on_hosts { place.host_address() } else { place.loopback_address() };
        SocketAddr::from((host, self.number(port)))
    }

    pub(crate) fn master_host(self) -> String {
        Place::Master(self.master).host(self.on_hosts)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn a_block_with_a_port_in_use_is_refused() {
        let ports = Ports::free(0).unwrap();
        let taken = SocketAddr::from((Ipv4Addr::LOCALHOST, ports.number(Port::Scheduler)));
        let _listener = TcpListener::bind(taken).unwrap();
        let error = Ports::starting_at(ports.first, 0).unwrap_err();
        assert!(matches!(error, Error::PortTaken { address, .. } if address == taken), "{error}");
    }

    #[test]
    fn a_block_outside_the_range_of_ports_is_refused() {
        for first in [0, 65_500] {
            assert!(matches!(Ports::starting_at(first, 0), Err(Error::PortRange { .. })));
        }
    }
}
