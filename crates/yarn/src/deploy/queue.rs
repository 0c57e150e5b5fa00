//! Whether a job's queue takes the job, and can ever hold it.
//!
//! Placement rules may put an application into another queue than it asks for, and no client can
//! read them. So a job is refused only for what is known of the queue that YARN has chosen.

use tracing::Instrument;
use yarnflow_core::config::keys;
use yarnflow_core::describe;
use yarnflow_hadoop::{LaunchContext, Queue, Resource, Submission};

use super::{YarnClusterDescriptor, submission};
use crate::{ClusterSpecification, Error};

/// The type of an application that only asks whether a queue would take a job.
const TRIAL_TYPE: &str = "Yarnflow queue check";
const ROOT_QUEUE: &str = "root";
const MINIMUM_MEMORY_KEY: &str = "yarn.scheduler.minimum-allocation-mb";
/// What YARN's scheduler gives a container at least, unless the site says otherwise.
const DEFAULT_MINIMUM: Resource = Resource { memory_mb: 1024, vcores: 1 };

/// The memory that a job needs of its queue. No scheduler tells a client how it limits cores.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    /// That of all of the job's containers.
    job_mb: u64,
    /// That of all running nodes.
    cluster_mb: u64,
}

impl Demand {
    /// Only a limit below the cluster's size counts, since a cluster may grow for a job that waits.
    fn exceeds(self, limit_mb: u64) -> bool {
        limit_mb < self.job_mb && limit_mb < self.cluster_mb
    }
}

impl YarnClusterDescriptor {
    pub(super) fn demand(
        &self,
        specification: &ClusterSpecification,
        slots: u32,
        nodes: &[Resource],
    ) -> Result<Demand, Error> {
        // A guess at a minimum that the site files leave out could refuse a job that fits.
        let minimum_mb = self.account.site.integer(MINIMUM_MEMORY_KEY)?.unwrap_or(0);
        Ok(Demand {
            job_mb: specification.total_memory_mb(slots, minimum_mb),
            cluster_mb: nodes.iter().map(|node| node.memory_mb).fold(0, u64::saturating_add),
        })
    }

    /// Refuses containers that are larger than the job's queue allows.
    pub(super) async fn check_container_sizes(
        &self,
        specification: &ClusterSpecification,
        job_name: &str,
    ) -> Result<(), Error> {
        // YARN logs the question as a failed submission, so it is not asked about the smallest size.
        let memory_mb = self.account.site.integer(MINIMUM_MEMORY_KEY)?;
        let memory_mb = memory_mb.unwrap_or(DEFAULT_MINIMUM.memory_mb);
        if specification.fits(Resource { memory_mb, ..DEFAULT_MINIMUM }) {
            return Ok(());
        }
        let trial = self.trial_submission(job_name).await?;
        match self.yarn.largest_container(&trial).await? {
            Some(maximum) => specification.check_limit(maximum, "the job's queue"),
            None => Ok(()),
        }
    }

    /// Refuses a job that would wait for ever in the queue where YARN has placed it.
    pub(super) async fn check_capacity(&self, name: &str, demand: Demand) -> Result<(), Error> {
        let Some(queue) = self.look_up(name).await else { return Ok(()) };
        self.exceeded_limit(&queue, demand).await.map_or(Ok(()), |limit_mb| {
            Err(Error::QueueTooSmall { queue: name.to_owned(), needed_mb: demand.job_mb, limit_mb })
        })
    }

    /// Fails as a deployment would in the job's queue, and starts nothing. It also refuses a job that
    /// could only wait for the cluster to grow.
    pub(super) async fn check_queue(&self, job_name: &str, demand: Demand) -> Result<(), Error> {
        // A ResourceManager that has just started knows no node yet.
        if (1..demand.job_mb).contains(&demand.cluster_mb) {
            let Demand { job_mb: needed_mb, cluster_mb } = demand;
            return Err(Error::ClusterTooSmall { needed_mb, cluster_mb });
        }
        let trial = self.trial_submission(job_name).await?;
        let application = self.application(trial.id);
        // A task of its own ends the trial even if the caller is dropped.
        let tried = async move {
            let verdict = submission::submit(&application, &trial).await;
            let mut killed = application.kill("It only tried the queue.").await;
            if verdict.is_ok() && killed.is_ok() {
                // YARN calls an unmanaged application killed while it still has a place in the queue.
                killed = application.wait_for(|report| report.state.is_terminal()).await.map(drop);
            }
            (verdict, killed)
        };
        let tried = tokio::spawn(tried.in_current_span());
        let (verdict, killed) = tried.await.map_err(|_| Error::Stalled("try the queue"))?;
        let report = match verdict {
            // That passes, as when an upgrade stops the old job.
            Err(Error::QueueFull { .. }) => return killed,
            verdict => verdict?,
        };
        killed?;
        self.check_capacity(&report.queue, demand).await
    }

    /// A cluster that does not describe a queue may still run the job in it.
    async fn look_up(&self, name: &str) -> Option<Queue> {
        let unknown = |error: &yarnflow_hadoop::Error| {
            tracing::warn!("cannot look up queue {name}: {}", describe(error))
        };
        self.yarn.queue(name).await.inspect_err(unknown).ok()?
    }

    async fn exceeded_limit(&self, queue: &Queue, demand: Demand) -> Option<u64> {
        // Labelled nodes have limits of their own.
        let labels = [&keys::YARN_NODE_LABEL, &keys::YARN_WORKER_NODE_LABEL];
        let has_label = labels.into_iter().any(|key| self.config.is_set(key));
        let limit_mb = queue.limit_mb.filter(|&limit_mb| !has_label && demand.exceeds(limit_mb))?;
        // Where some nodes have labels, the whole that a queue can have is less than the cluster.
        let whole_mb = self.look_up(ROOT_QUEUE).await?.limit_mb;
        whole_mb.is_none_or(|whole_mb| limit_mb < whole_mb).then_some(limit_mb)
    }

    /// An application that is placed as the job would be, and that takes no container and no job key.
    async fn trial_submission(&self, job_name: &str) -> Result<Submission, Error> {
        let id = self.yarn.new_application().await?.id;
        let mut config = self.config.clone();
        config.unset(&keys::JOB_KEY);
        config.unset(&keys::REQUEST_ID);
        Ok(Submission {
            application_type: TRIAL_TYPE.into(),
            is_unmanaged: true,
            max_attempts: 1,
            ..submission::build(&config, id, job_name, DEFAULT_MINIMUM, LaunchContext::default())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_queues_own_limit_refuses_a_job() {
        let exceeds = |job_mb, limit_mb| Demand { job_mb, cluster_mb: 100 }.exceeds(limit_mb);
        assert_eq!([exceeds(50, 50), exceeds(51, 50), exceeds(500, 100)], [false, true, false]);
    }
}
