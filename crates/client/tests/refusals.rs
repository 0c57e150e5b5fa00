//! What a caller sees of jobs that never reach a cluster.

use std::path::Path;

use futures::StreamExt;
use yarnflow_client::{
    Client, Deployment, Error, ErrorKind, Event, Job, JobHandle, Target, Upgrade, Upgrading,
};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/job.sh");

fn client() -> Client {
    Client::builder().build().expect("there are no settings to refuse")
}

fn script(behaviour: &str) -> Job {
    Job::new(SCRIPT).set("pipeline.name", behaviour)
}

async fn refusal(job: Job) -> (Error, Vec<Event>) {
    let mut deployment = client().deploy(job);
    let mut events = Vec::new();
    while let Some(event) = deployment.next_event().await {
        events.push(event);
    }
    let error = deployment.await.expect_err("the job is refused");
    assert!(!error.is_retryable(), "{error:?}");
    (error, events)
}

#[tokio::test]
async fn what_is_no_job_is_refused_with_the_reason() {
    for (job, reason) in [
        (Job::new("/no/such/job"), "cannot read the executable `/no/such/job`: No such file"),
        (Job::new("true"), "cannot read the executable `true`"),
        (Job::new("/"), "is not a file"),
        (Job::new("/usr/bin/true"), "is not a Yarnflow job"),
        (Job::named(SCRIPT, "wordcount"), "fixtures/entrypoint"),
        (script("help").target(Target::YarnPerJob), "is a script"),
        (script("garbage"), "cannot use the plan"),
    ] {
        let (error, _) = refusal(job).await;
        assert_eq!(error.kind(), ErrorKind::Executable, "{error:?}");
        assert!(format!("{error:#}").contains(reason), "{error:?}");
    }
}

#[tokio::test]
async fn a_usage_error_reaches_the_caller() {
    let (error, _) = refusal(script("usage")).await;
    assert_eq!((error.kind(), error.exit_code()), (ErrorKind::Planning, Some(2)));
    assert!(error.to_string().ends_with("unexpected argument"), "{error}");
}

#[tokio::test]
async fn help_is_an_event_and_an_exit_code_of_zero() {
    let (error, events) = refusal(script("help")).await;
    assert_eq!(error.exit_code(), Some(0));
    assert!(matches!(&events[..], [Event::Printed { stdout, .. }] if stdout == b"Usage: job\n"));
}

#[tokio::test]
async fn a_planner_gets_only_the_environment_that_it_is_given() {
    // Cargo sets this for the test's process.
    let own = "CARGO_MANIFEST_DIR=";
    let builder = Client::builder().env("GIVEN", "yes");
    for inherits in [false, true] {
        let client = builder.clone().inherit_environment(inherits).build().unwrap();
        let printed = format!("{:?}", client.deploy(script("env")).next_event().await.map(stdout));
        assert!(printed.contains("GIVEN=yes") && printed.contains("PATH="));
        assert_eq!(printed.contains(own), inherits);
    }
}

fn stdout(event: Event) -> String {
    let Event::Printed { stdout, .. } = event else { panic!("{event:?}") };
    String::from_utf8_lossy(&stdout).into_owned()
}

#[tokio::test]
async fn a_planner_cannot_have_its_client_read_another_file() {
    let (error, _) = refusal(script("link")).await;
    assert!(format!("{error:#}").contains("symbolic links"), "{error:?}");
}

#[tokio::test]
async fn planning_has_a_deadline() {
    let (error, _) = refusal(script("hang").set("client.timeout", "1s")).await;
    assert!(error.to_string().contains("did not plan within 1s"), "{error}");
}

#[tokio::test]
async fn a_deployment_can_be_aborted_or_dropped_while_it_plans() {
    let client = client();
    let [aborted, dropped] = [(); 2].map(|()| client.deploy(script("hang")));
    aborted.abort().await.unwrap();
    assert!(futures::poll!(Box::pin(client.settled())).is_pending());
    drop(dropped);
    client.settled().await.unwrap();
}

#[tokio::test]
async fn a_directory_that_is_no_savepoint_is_not_disposed_of() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().to_str().unwrap();
    assert_eq!(client().dispose_savepoint(path).await.unwrap_err().kind(), ErrorKind::NotFound);
    std::fs::write(directory.path().join("_metadata"), "a table's own").unwrap();
    assert_eq!(client().dispose_savepoint(path).await.unwrap_err().kind(), ErrorKind::Refused);
    assert!(Path::new(path).join("_metadata").exists());
}

/// Compiles only if a service can spawn each call, and share each handle.
fn _all_is_send(client: Client, job: JobHandle, deployment: Deployment) {
    fn shared<T: Send + Sync + 'static>() {}
    shared::<(Client, Job, Deployment, JobHandle, Event, Error, Upgrade, Upgrading)>();
    tokio::spawn(async move {
        client.attach("".parse()?).await?;
        client.attach_local("".parse()?).await?;
        client.dispose_savepoint("").await?;
        let _ = (client.plan(&Job::new("")).await, client.check(&Job::new("")).await);
        let _ = (client.list().await, client.attach_key("").await, job.summary().await);
        let _ = (job.diagnose().await, job.logs().next().await, job.statuses().next().await);
        let _ = (job.upgrade(Upgrade::new()).await, job.upgrade(Upgrade::new()).abort().await);
        client.settled().await?;
        client.deploy(Job::new("")).await?;
        deployment.abort().await?;
        let _ = (job.status().await, job.wait().await, job.cancel().await);
        let _ = (job.savepoint(None).await, job.stop(None).await, job.drain(None).await);
        Ok::<(), Error>(())
    });
}

#[tokio::test]
async fn hadoops_keys_can_be_set_through_flinks_prefixes() {
    let site = tempfile::tempdir().unwrap();
    let xml = "<configuration><property><name>fs.defaultFS</name>\
               <value>hdfs://localhost:1</value></property></configuration>";
    std::fs::write(site.path().join("core-site.xml"), xml).unwrap();
    let client = Client::builder()
        .hadoop_conf_dir(site.path())
        .set("flink.hadoop.fs.defaultFS", "file:///")
        .set("flink.yarn.resourcemanager.address", "localhost:no-port");
    let attached = client.build().unwrap().attach("application_1_0001".parse().unwrap()).await;
    let error = format!("{:#}", attached.unwrap_err());
    assert!(error.contains("yarn.resourcemanager.address") && error.contains("no-port"), "{error}");
}

#[tokio::test]
async fn a_wrapper_that_is_missing_or_broken_is_named() {
    for (wrapper, kind) in [("/no/such/sandbox", ErrorKind::Io), ("false", ErrorKind::Executable)] {
        let client = Client::builder().planner_wrapper([wrapper]).build().unwrap();
        let error = client.plan(&Job::new(SCRIPT)).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(wrapper), "{error:?}");
    }
}
