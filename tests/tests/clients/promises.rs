//! One suite of the client's promises, against the fake cluster, this machine and YARN.

use std::time::Duration;

use tempfile::TempDir;
use yarnflow_client::testing::{Behavior, FakeCluster};
use yarnflow_client::{
    Client, ErrorKind, Job, JobFilter, JobHandle, JobResult, JobStatus, Result, Start, Target,
    TriggerOutcome, Upgrade,
};
use yarnflow_testbed::binary;

use crate::clients::scene::{Scene, running};

/// A backend, with jobs that suit it.
struct Subject {
    client: Client,
    /// Runs until it is ended, with frequent checkpoints.
    endless: Job,
    finishes: Job,
    /// Fails before its first checkpoint.
    fails: Job,
    /// Makes `endless` fail so.
    breaks: Upgrade,
    savepoints: String,
    /// A job key that is this test's alone.
    key: String,
}

impl Subject {
    fn real(client: Client, target: Target, root: &str, key: &str) -> Self {
        let args = |build: &str, count: &str, name: &str| {
            [build, count, "200", &format!("{root}/{name}")].map(String::from)
        };
        let job = |args| {
            let job = Job::new(binary("test-jobs")).select("evolving").args(args).target(target);
            job.set("execution.checkpointing.interval", "300ms")
        };
        Self {
            client,
            endless: job(args("first", "1000000", "endless")),
            finishes: job(args("first", "3", "finishes")),
            fails: job(args("broken", "1000000", "fails")).set("restart-strategy.type", "none"),
            breaks: Upgrade::new().args(args("broken", "1000000", "endless")),
            savepoints: format!("{root}/savepoints"),
            key: key.into(),
        }
    }

    async fn keeps_every_promise(&self) -> Result<()> {
        self.an_end_is_a_result().await?;
        self.a_job_is_steered_from_its_first_moment().await?;
        self.an_aborted_deployment_leaves_nothing().await
    }

    async fn keeps_the_promises_of_keys(&self) -> Result<()> {
        self.a_request_runs_once().await?;
        self.a_key_keeps_its_state().await
    }

    async fn an_end_is_a_result(&self) -> Result<()> {
        let finished = self.client.deploy(self.finishes.clone()).await?;
        let result = finished.wait().await?;
        assert_eq!((result.status(), result.savepoint()), (JobStatus::Finished, None));
        assert_eq!(finished.cancel().await?.status(), JobStatus::Finished);
        assert_eq!(finished.metrics().await.unwrap_err().kind(), ErrorKind::Ended);
        assert_eq!(
            finished.savepoint(Some(&self.savepoints)).await.unwrap_err().kind(),
            ErrorKind::Ended
        );

        let failed = self.client.deploy(self.fails.clone()).await?;
        let result = failed.wait().await?;
        assert!(result.diagnostics().unwrap().contains("this build is broken"), "{result}");
        assert!(failed.failures().await?[0].message.contains("this build is broken"));
        let stored = serde_json::to_string(&result).unwrap();
        assert_eq!(serde_json::from_str::<JobResult>(&stored).unwrap(), result);
        Ok(())
    }

    async fn a_job_is_steered_from_its_first_moment(&self) -> Result<()> {
        let (job, directory) = (self.endless.clone().parallelism(2), Some(&*self.savepoints));
        let job = self.client.submit(elsewhere(job, "steered")).await?;
        assert!(job.savepoint(directory).await?.contains("savepoints"));
        assert_eq!(job.savepoint(None).await.unwrap_err().kind(), ErrorKind::Refused);

        let trigger = job.trigger_savepoint(directory).await?;
        let outcome = poll(async || {
            Ok(Some(job.trigger_outcome(trigger).await?)
                .filter(|it| *it != TriggerOutcome::InProgress))
        });
        assert!(matches!(outcome.await?, TriggerOutcome::Completed { .. }));
        let unknown = job.trigger_outcome("0".repeat(32).parse()?).await;
        assert_eq!(unknown.unwrap_err().kind(), ErrorKind::NotFound);

        checkpointed(&job).await?;
        assert!(
            job.checkpoints().await?.history.iter().any(|it| it.path.is_some() && !it.is_savepoint)
        );
        let metrics = job.metrics().await?;
        assert_eq!((metrics.restarts, metrics.vertices.last().unwrap().parallelism), (0, 2));
        assert_eq!(job.failures().await?, []);

        job.trigger_stop(directory).await?;
        let savepoint = job.stop(directory).await?;
        assert!(savepoint.is_some());
        assert_eq!(job.stop(directory).await?, savepoint);
        assert_eq!(job.wait().await?.savepoint(), savepoint.as_deref());
        Ok(())
    }

    async fn an_aborted_deployment_leaves_nothing(&self) -> Result<()> {
        let mut deployment = self.client.deploy(elsewhere(self.endless.clone(), "aborted"));
        while deployment.next_event().await.is_some() {}
        deployment.abort().await?;
        self.client.settled().await
    }

    async fn a_request_runs_once(&self) -> Result<()> {
        let job = elsewhere(self.finishes.clone(), "once").request_id(&self.key);
        let first = self.client.deploy(job.clone()).await?;
        assert!(first.wait().await?.is_success());
        let second = self.client.deploy(job).await?;
        assert_eq!(second.application_id(), first.application_id());
        assert!(second.wait().await?.is_success());
        Ok(())
    }

    async fn a_key_keeps_its_state(&self) -> Result<()> {
        let job =
            |start| self.endless.clone().key(&self.key).set("yarn.tags", "Team-A").start(start);
        let refusal = async |start| self.client.deploy(job(start)).await.unwrap_err().kind();
        assert_eq!(refusal(Start::Resume).await, ErrorKind::NotFound);
        let first = self.client.deploy(job(Start::ResumeOrNew)).await?;
        checkpointed(&first).await?;
        let listed = self
            .client
            .list_with(&JobFilter::new().all_users().tag("team-a").key(&self.key))
            .await?;
        assert!(
            matches!(&listed[..], [it] if it.tags == ["team-a"] && it.containers == 2),
            "{listed:?}"
        );

        let rolled_back =
            first.upgrade(self.breaks.clone().savepoint_directory(&self.savepoints)).await?;
        assert!(format!("{:#}", rolled_back.rolled_back.unwrap()).contains("this build is broken"));
        let second = self.client.attach_key(&self.key).await?;
        assert_eq!(second.application_id(), rolled_back.job.application_id());
        let cancelled = second.cancel().await?;

        assert_eq!(refusal(Start::New).await, ErrorKind::Conflict);
        let third = self.client.deploy(job(Start::ResumeOrNew)).await?;
        running(&third).await;
        assert_eq!(third.checkpoints().await?.restored.as_deref(), cancelled.checkpoint());
        let savepoint = third.stop(Some(&self.savepoints)).await?.unwrap();
        assert!(third.summary().await?.ended.is_some());

        self.client.dispose_savepoint(&savepoint).await?;
        for start in [Start::New, Start::Resume, Start::ResumeOrNew] {
            assert_eq!(refusal(start).await, ErrorKind::StateLost);
        }
        let fourth = self.client.deploy(elsewhere(job(Start::Discard), "afresh")).await?;
        checkpointed(&fourth).await?;
        assert_eq!(fourth.checkpoints().await?.restored, None);
        fourth.cancel().await.map(drop)
    }
}

/// The job with another output, which is its last argument. This also passes it through serde.
fn elsewhere(job: Job, suffix: &str) -> Job {
    let mut stored = serde_json::to_value(job).unwrap();
    if let Some(output) = stored["args"].as_array_mut().unwrap().last_mut() {
        *output = format!("{}-{suffix}", output.as_str().unwrap()).into();
    }
    serde_json::from_value(stored).unwrap()
}

async fn poll<T>(probe: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    loop {
        if let Some(found) = probe().await? {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub(crate) async fn checkpointed(job: &JobHandle) -> Result<String> {
    poll(async || Ok(job.checkpoints().await?.latest)).await
}

#[tokio::test]
async fn the_fake_cluster_keeps_the_promises() -> Result<()> {
    let cluster = FakeCluster::new();
    cluster.set_behavior("finishes", Behavior::Finishes);
    cluster.set_behavior("fails", Behavior::Fails("this build is broken".into()));
    let subject = Subject {
        client: cluster.client(),
        endless: Job::new("endless"),
        finishes: Job::new("finishes"),
        fails: Job::new("fails"),
        breaks: Upgrade::new().executable("fails"),
        savepoints: "hdfs:///savepoints".into(),
        key: "key".into(),
    };
    subject.keeps_every_promise().await?;
    subject.keeps_the_promises_of_keys().await?;
    assert_eq!(subject.client.list().await?, []);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the built executables"]
async fn this_machine_keeps_the_promises() -> Result<()> {
    let root = TempDir::new().unwrap();
    let subject =
        Subject::real(Client::builder().build()?, Target::Local, root.path().to_str().unwrap(), "");
    subject.keeps_every_promise().await
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn yarn_keeps_the_promises() -> Result<()> {
    let scene = Scene::with_own_user("promises");
    let subject =
        Subject::real(scene.client(), Target::YarnPerJob, &scene.url("jobs"), &scene.name);
    subject.keeps_every_promise().await?;
    subject.keeps_the_promises_of_keys().await?;
    assert_eq!(subject.client.list().await?, []);
    Ok(())
}
