//! What a submitter can learn about the scheduler's queues.

use async_recursion::async_recursion as boxed;

use super::client::ResourceManagerClient;
use crate::proto::queue::State;
use crate::{Error, LaunchContext, Resource, Submission, proto};

/// The partition of the nodes that have no label.
const DEFAULT_PARTITION: &str = "";

/// One queue, as it is now.
#[derive(Clone, Debug)]
pub struct Queue {
    /// Whether it is a leaf that is neither stopped nor draining.
    pub takes_applications: bool,
    /// The most memory that its containers may hold together, on the nodes without a label. `None`
    /// if the scheduler does not tell, or the queue's containers go to other nodes.
    pub limit_mb: Option<u64>,
}

impl ResourceManagerClient {
    /// The queue of this full or short name, if there is one.
    #[boxed]
    pub async fn queue(&self, name: &str) -> Result<Option<Queue>, Error> {
        Ok(self.queue_info(name, false).await?.map(Queue::decode))
    }

    /// The full names of the queues that have no children, sorted.
    #[boxed]
    pub async fn leaf_queues(&self) -> Result<Vec<String>, Error> {
        let root = self.queue_info("root", true).await?.unwrap_or_default();
        let (mut pending, mut leaves) = (vec![("root".to_owned(), root.children)], Vec::new());
        while let Some((path, children)) = pending.pop() {
            for child in children {
                // Some schedulers and versions give a full name, and others its last part.
                let name = child.name.rsplit('.').next().unwrap_or_default();
                let path = format!("{path}.{name}");
                if child.children.is_empty() {
                    leaves.push(path);
                } else {
                    pending.push((path, child.children));
                }
            }
        }
        leaves.sort();
        Ok(leaves)
    }

    /// The largest container of the queue in which YARN would place `submission`, if it tells.
    ///
    /// No call reports this before a master has registered. But a ResourceManager applies its
    /// placement rules and then names that size when it refuses a master for being too large, so
    /// this submits one of a size that none accepts. It creates no application.
    #[boxed]
    pub async fn largest_container(
        &self,
        submission: &Submission,
    ) -> Result<Option<Resource>, Error> {
        let impossible = Submission {
            resource: Resource { memory_mb: u64::MAX, vcores: 1 },
            master: LaunchContext::default(),
            is_unmanaged: false,
            ..submission.clone()
        };
        match self.submit(&impossible).await {
            Err(Error::Remote(refusal)) => Ok(maximum_in(&refusal.to_string())),
            Err(error) => Err(error),
            Ok(()) => Err(Error::Protocol("YARN accepted a master of impossible size".into())),
        }
    }

    async fn queue_info(&self, name: &str, recursive: bool) -> Result<Option<proto::Queue>, Error> {
        let request = proto::QueueRequest {
            name: name.to_owned(),
            include_applications: false,
            include_children: true,
            recursive,
        };
        let proto::QueueResponse { queue } = self.channel.call("getQueueInfo", &request).await?;
        Ok(queue)
    }
}

impl Queue {
    fn decode(queue: proto::Queue) -> Self {
        let of_capacity_scheduler = (queue.partitions.iter())
            .find(|it| it.name == DEFAULT_PARTITION && queue.default_node_label.is_empty())
            .and_then(|partition| Some(partition.capacities.effective_maximum?.memory_mb));
        let limit_mb = of_capacity_scheduler.or(queue.maximum_memory_mb);
        Self {
            takes_applications: queue.state() == State::Running && queue.children.is_empty(),
            limit_mb: limit_mb.and_then(|limit| limit.try_into().ok()),
        }
    }
}

/// Reads `maximum allowed allocation=<memory:1024, vCores:4>`, where other resources may follow.
fn maximum_in(refusal: &str) -> Option<Resource> {
    let (_, rest) = refusal.split_once("maximum allowed allocation=<memory:")?;
    let (memory_mb, rest) = rest.split_once(", vCores:")?;
    let vcores = rest.split([',', '>']).next()?;
    Some(Resource { memory_mb: memory_mb.parse().ok()?, vcores: vcores.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_in_other_words_tells_no_maximum() {
        let with_gpus = "maximum allowed allocation=<memory:2048, vCores:3, yarn.io/gpu: 1>, and";
        assert_eq!(maximum_in(with_gpus), Some(Resource { memory_mb: 2048, vcores: 3 }));
        assert_eq!(maximum_in("requestedMemory=-1, maxMemory=8192"), None);
    }
}
