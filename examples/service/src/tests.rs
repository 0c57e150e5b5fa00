//! The service against the client's fake cluster.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use tempfile::TempDir;
use yarnflow_client::testing::{FakeCluster, Operation};
use yarnflow_client::{Client, ClientBuilder, ErrorKind};

use crate::journal::Journal;
use crate::operation::Changes;
use crate::routes::{Caller, Key, Launch, Reply, deploy, show, upgrade};
use crate::tenant::Tenant;

fn settings(user: &str) -> ClientBuilder {
    Client::builder().user(user).set("execution.checkpointing.savepoint-dir", "hdfs:///savepoints")
}

fn tenant(client: Client, journal: &TempDir) -> Arc<Tenant> {
    let journal = Journal::open(journal.path().into()).unwrap();
    Arc::new(Tenant::new("tenant".into(), "token".into(), client, "jobs".into(), journal))
}

fn key() -> Path<Key> {
    Path(Key("orders".into()))
}

async fn launch(tenant: &Arc<Tenant>) -> Reply {
    let launch = Launch { request_id: "first".into(), name: "orders".into(), args: Vec::new() };
    deploy(Caller(tenant.clone()), key(), Json(launch)).await
}

#[tokio::test(start_paused = true)]
async fn a_tenant_sees_only_its_own_jobs() {
    let (cluster, journal) = (FakeCluster::new(), TempDir::new().unwrap());
    let [ann, bob] =
        ["ann", "bob"].map(|user| tenant(cluster.connect(settings(user)).unwrap(), &journal));
    let started = launch(&ann).await.unwrap();
    assert_eq!(
        show(Caller(ann), key()).await.unwrap()["application_id"],
        started["application_id"]
    );
    assert_eq!(show(Caller(bob), key()).await.unwrap_err().status, StatusCode::NOT_FOUND);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_passes_is_retried_and_one_that_lasts_gets_its_status() {
    let (cluster, journal) = (FakeCluster::new(), TempDir::new().unwrap());
    let ann = tenant(cluster.connect(settings("ann")).unwrap(), &journal);
    cluster.fail_next(Operation::Submit, ErrorKind::Busy);
    cluster.fail_next(Operation::Submit, ErrorKind::PermissionDenied);
    assert_eq!(launch(&ann).await.unwrap_err().status, StatusCode::FORBIDDEN);
    assert_eq!(cluster.pending_failures(), 0);
    assert!(launch(&ann).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_operation_outlasts_a_long_silence_of_the_cluster() {
    let (cluster, journal) = (FakeCluster::new(), TempDir::new().unwrap());
    let ann = tenant(cluster.connect(settings("ann")).unwrap(), &journal);
    (0..20).for_each(|_| cluster.fail_next(Operation::Submit, ErrorKind::Unreachable));
    assert!(launch(&ann).await.is_ok());
    assert_eq!(cluster.pending_failures(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_operation_holds_up_only_its_own_key() {
    let (cluster, journal) = (FakeCluster::new(), TempDir::new().unwrap());
    std::fs::write(journal.path().join("other"), "{").unwrap();
    let ann = tenant(cluster.connect(settings("ann")).unwrap(), &journal);
    ann.recover().unwrap();
    assert!(launch(&ann).await.is_ok() && ann.journal.has("other"));
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_is_made_once_wherever_the_service_crashes() {
    for operations in 5.. {
        let (cluster, journal) = (FakeCluster::new(), TempDir::new().unwrap());
        let restarted = tenant(cluster.connect(settings("ann")).unwrap(), &journal);
        let first = launch(&restarted).await.unwrap();
        let (client, crash) = cluster.connect_until(settings("ann"), operations).unwrap();
        let changes = Json(Changes { args: None, parallelism: Some(3) });
        tokio::select! {
            () = crash => restarted.recover().unwrap(),
            reply = upgrade(Caller(tenant(client, &journal)), key(), changes) => {
                assert!(reply.is_ok() && operations > 50);
                break;
            }
        }
        tokio::time::sleep(Duration::from_secs(60)).await;

        let job = restarted.client.attach_key("orders").await.unwrap();
        assert_eq!(job.metrics().await.unwrap().vertices[0].parallelism, 3, "{operations}");
        let commits = cluster.commits().into_iter().map(|it| it.application_id.to_string());
        let applications = std::collections::BTreeSet::from_iter(commits);
        assert_eq!(applications.len(), 2, "{operations}: after {first:?}");
        assert!(!restarted.journal.has("orders"));
    }
}
