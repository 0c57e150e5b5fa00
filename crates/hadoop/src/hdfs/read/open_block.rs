//! The length of a block that is still being written, which only its DataNodes know.

use std::time::Duration;

use crate::hdfs::data_node::DataNode;
use crate::hdfs::{HdfsClient, health};
use crate::ipc::{Channel, Identity, Protocol};
use crate::proto::hdfs::{LocatedBlock, VisibleLengthRequest, VisibleLengthResponse};
use crate::{Address, Error, Token};

const PROTOCOL: Protocol = Protocol {
    name: "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol",
    service: "HDFS DataNode",
};

/// How many bytes of `block` its whole pipeline has acknowledged.
pub(super) async fn visible_length(
    client: &HdfsClient,
    block: &LocatedBlock,
) -> Result<u64, Error> {
    let (mut nodes, suspects) = (DataNode::all_of(client, block), health::suspects().await);
    nodes.sort_by_key(|node| suspects.iter().any(|suspect| node.is(suspect)));
    let mut failure = None;
    for node in nodes {
        match ask(client, &node, block).await {
            // After its DataNode has restarted, a replica waits for recovery and answers -1.
            Ok(length) if length.cast_signed() < 0 => {}
            Ok(length) => return Ok(length),
            // The writer has not yet reached this node.
            Err(Error::Remote(error)) if error.simple_class() == "ReplicaNotFoundException" => {}
            Err(error) => failure = Some(node.failed(error)),
        }
    }
    failure.map_or(Ok(block.block.length()), Err)
}

async fn ask(client: &HdfsClient, node: &DataNode, block: &LocatedBlock) -> Result<u64, Error> {
    let identity = match block.token.identifier.is_empty() {
        true => Identity::Simple(client.login.effective_user().into()),
        false => Identity::Token(Token(block.token.clone())),
    };
    let address = Address { port: node.info.id.ipc_port as u16, ..node.address.clone() };
    let protections = client.channel.protections().to_vec();
    let channel = Channel::new(PROTOCOL, vec![address], identity, protections, Duration::ZERO);
    let request = VisibleLengthRequest { block: block.block.clone() };
    let VisibleLengthResponse { length } =
        channel.call("getReplicaVisibleLength", &request).await?;
    Ok(length)
}
