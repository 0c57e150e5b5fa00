//! The changes to a job. Performing one again has the effect of performing it once.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yarnflow_client::{
    ApplicationId, Client, ErrorKind, Job, Result, Upgrade, UpgradeResult, Upgrading,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operation {
    /// The job has a key and a request id.
    Deploy(Box<Job>),
    /// Each of these names an application, so that a repetition does not strike the key's next one.
    Stop(ApplicationId),
    Upgrade(ApplicationId, Changes),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Changes {
    pub(crate) args: Option<Vec<String>>,
    pub(crate) parallelism: Option<u32>,
}

impl Operation {
    /// Gives the reply to the tenant, and shows each step to `log`.
    pub(crate) async fn perform(
        &self,
        client: &Client,
        log: &(impl Fn(Value) + Sync),
    ) -> Result<Value> {
        match self {
            Self::Deploy(job) => {
                let mut deployment = client.deploy(Job::clone(job));
                while let Some(event) = deployment.next_event().await {
                    log(json!(event));
                }
                Ok(json!({"application_id": deployment.await?.application_id()}))
            }
            Self::Stop(application) => {
                let job = client.attach(*application).await?;
                log(json!({"event": "stopping", "trigger": job.trigger_stop(None).await?}));
                Ok(json!({"savepoint": job.stop(None).await?}))
            }
            Self::Upgrade(application, Changes { args, parallelism }) => {
                let job = client.attach(*application).await?;
                let upgrade = args.iter().fold(Upgrade::new(), Upgrade::args);
                let upgrade = parallelism.iter().copied().fold(upgrade, Upgrade::parallelism);
                let result = match follow(job.upgrade(upgrade), log).await {
                    // An earlier attempt may have put the upgrade on record.
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Ended) =>
                    {
                        let finished = follow(job.finish_upgrade(), log).await;
                        match finished {
                            Ok(result) if result.job.application_id() > Some(*application) => {
                                result
                            }
                            Err(other) if other.kind() != ErrorKind::NotFound => return Err(other),
                            _ => return Err(error),
                        }
                    }
                    result => result?,
                };
                let rolled_back = result.rolled_back.map(|cause| format!("{cause:#}"));
                Ok(
                    json!({"application_id": result.job.application_id(), "rolled_back": rolled_back}),
                )
            }
        }
    }
}

async fn follow(mut upgrading: Upgrading, log: &(impl Fn(Value) + Sync)) -> Result<UpgradeResult> {
    while let Some(event) = upgrading.next_event().await {
        log(json!(event));
    }
    upgrading.await
}
