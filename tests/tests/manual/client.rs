//! The examples of the client, each as its page prints it.

use yarnflow_client::{ApplicationId, Client, ErrorKind, Job, JobHandle, JobResult, Result, Start};

async fn deploy_and_wait(remember: fn(ApplicationId)) -> Result<()> {
    use yarnflow_client::{Client, Event, Job, Target};

    let client = Client::builder().hadoop_conf_dir("/etc/hadoop/conf").user("etl").build()?;
    let job = Job::named("/opt/yarnflow/taskexecutor", "wordcount")   // or Job::new(executable)
        .args(["--input", "hdfs:///in", "--output", "hdfs:///out"])
        .target(Target::YarnPerJob)
        .parallelism(4);

    let mut deployment = client.deploy(job);
    while let Some(event) = deployment.next_event().await {           // optional
        if let Event::Created { application_id, .. } = event {
            remember(application_id);                                 // for client.attach(id)
        }
    }
    let handle = deployment.await?;
    let result = handle.wait().await?;
    println!("the job {result}");
    Ok(())
}

async fn repeatable(client: Client, job: Job, request_id: &str) -> Result<JobHandle> {
    let job = job.key("orders").start(Start::ResumeOrNew).request_id(request_id);
    let handle = client.deploy(job).await?;
    Ok(handle)
}

async fn stored_plan(build_machine: Client, job: Job, tenant: &str) -> Result<()> {
    let client = Client::builder()
        .user(tenant)
        .env("REGION", "eu")
        .planner_wrapper(["/opt/service/sandbox.sh"])
        .build()?;

    let plan = build_machine.plan(&job).await?;      // runs the job's code
    client.deploy(job.plan(plan)).await?;            // runs none
    Ok(())
}

async fn fresh_tokens(job: Job) -> Result<JobResult> {
    let client = Client::builder()
        .set("security.kerberos.login.principal", "scheduler/_HOST@EXAMPLE.COM")
        .set("security.kerberos.login.keytab", "/etc/security/scheduler.keytab")
        .user("alice")
        .build()?;
    let handle = client.deploy(job).await?;
    let ((), result) = tokio::try_join!(handle.keep_tokens_fresh(), handle.wait())?;
    Ok(result)
}

#[tokio::test]
async fn a_fake_cluster_fails_when_it_is_told_to() {
    use yarnflow_client::testing::{FakeCluster, Operation};

    let cluster = FakeCluster::new();
    let client = cluster.client();
    cluster.fail_next(Operation::Submit, ErrorKind::Busy);
    assert!(client.deploy(Job::new("orders")).await.unwrap_err().is_retryable());
}
