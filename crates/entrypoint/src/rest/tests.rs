//! The routes over loopback, with the test in the Dispatcher's place.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use yarnflow_core::rest::OperationFailure;
use yarnflow_core::{Failure, FailureKind, JobId, JobOutcome, JobResult, TriggerId};
use yarnflow_process::LogFiles;

use super::operations::{MAX_IN_PROGRESS, MAX_STORED};
use super::*;
use crate::dispatcher::{Command, Mailbox, Operation, Outcome};
use crate::support;

#[derive(Clone)]
struct Caller {
    http: reqwest::Client,
    base: String,
    job: JobId,
    secret: Secret,
}

fn end(mailbox: &Mailbox, outcome: JobOutcome) {
    let runtime = Duration::from_millis(42);
    mailbox.view.send_modify(|view| {
        view.end(JobResult { job: view.id, outcome, runtime, epilogue: <_>::default() })
    });
}

async fn start(settings: &[(&str, &str)]) -> (RestEndpoint, Mailbox, Caller) {
    let (graph, secret) = (support::graph(), Secret::random());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let (dispatcher, mailbox) = dispatcher::Handle::new(&graph);
    let (_, workers) = watch::channel(Counts { workers: 2, slots: 4, free_slots: 1 });
    let config = support::config("", settings);
    let monitor =
        Arc::new(Monitor::new(&graph, &config, secret.clone().into(), LogFiles::default()));
    let endpoint =
        RestEndpoint::start(listener, secret.clone(), dispatcher, workers, monitor, None, None)
            .unwrap();
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    (endpoint, mailbox, Caller { http, base, job: graph.id, secret })
}

async fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn next_operation(mailbox: &mut Mailbox) -> (Operation, oneshot::Sender<Outcome>) {
    match mailbox.commands.recv().await {
        Some(Command::Perform(operation, reply)) => (operation, reply),
        other => panic!("expected an operation, got {other:?}"),
    }
}

impl Caller {
    /// `JOB` in `path` stands for the job's id.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.base.clone() + &path.replace("JOB", &self.job.to_string()))
    }

    async fn get(&self, path: &str) -> (u16, Value) {
        send(self.request(Method::GET, path)).await
    }

    async fn change(&self, method: Method, path: &str, body: Value) -> (u16, Value) {
        send(self.request(method, path).bearer_auth(self.secret.expose()).json(&body)).await
    }

    async fn trigger(&self, path: &str, body: Value) -> String {
        let (status, reply) = self.change(Method::POST, path, body).await;
        assert_eq!(status, 202, "{reply}");
        reply["request-id"].as_str().unwrap().to_owned()
    }

    async fn poll(&self, trigger: &str) -> (u16, Value) {
        self.get(&format!("/v1/jobs/JOB/savepoints/{trigger}?wait=60000")).await
    }
}

#[tokio::test]
async fn reads_need_no_secret_and_answer_with_and_without_the_version() {
    let (_endpoint, _mailbox, caller) = start(&[]).await;
    for prefix in ["", "/v1"] {
        let get = async |path: &str| caller.get(&format!("{prefix}{path}")).await.1;
        let cluster = get("/overview").await;
        assert_eq!([&cluster["slots-total"], &cluster["jobs-running"]], [4, 1]);
        assert_eq!(get("/jobs/JOB/status").await, json!({"status": "INITIALIZING"}));
        assert_eq!(get("/jobs/JOB/checkpoints").await["counts"]["in_progress"], 0);
        assert_eq!(get("/jobs/JOB").await["jid"], caller.job.to_string());
        let job = &get("/jobs/overview").await["jobs"][0];
        assert_eq!([&job["end-time"], &job["tasks"]["total"]], [-1, 2]);
        assert_eq!(job["last-modification"], job["start-time"]);
    }
}

#[tokio::test]
async fn a_job_that_is_not_deployed_yet_shows_its_plan_and_its_vertices() {
    let (_endpoint, _mailbox, caller) = start(&[]).await;
    let job = caller.get("/v1/jobs/JOB").await.1;
    assert_eq!(job["plan"], caller.get("/v1/jobs/JOB/plan").await.1["plan"]);
    assert_eq!(job["plan"]["nodes"][0]["id"], job["vertices"][0]["id"]);
    let path = format!("/v1/jobs/JOB/vertices/{}", job["vertices"][0]["id"].as_str().unwrap());
    assert_eq!(caller.get(&path).await.1["subtasks"][1]["status"], "CREATED");
    assert_eq!(caller.get(&format!("{path}/watermarks")).await.1, json!([]));
    assert_eq!(caller.get(&format!("{path}/backpressure")).await.1["status"], "deprecated");
}

#[tokio::test]
async fn values_that_sound_secret_are_hidden() {
    let keys = ["DB_PASSWORD", "my_Secret", "TOKEN", "CREDENTIALS", "API_KEY"]
        .map(|name| format!("containerized.master.env.{name}"));
    let mut settings: Vec<_> = keys.iter().map(|key| (key.as_str(), "hunter2")).collect();
    settings.push(("yarn.application.queue", "etl"));
    let (_endpoint, _mailbox, caller) = start(&settings).await;
    for path in ["/v1/jobmanager/config", "/v1/jobs/JOB/config"] {
        let shown = caller.get(path).await.1.to_string();
        assert!(shown.contains("etl") && shown.contains("DB_PASSWORD"), "{shown}");
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn without_authentication_changes_are_open_and_logs_are_not() {
    let (_endpoint, mut mailbox, caller) = start(&[("rest.authentication", "none")]).await;
    // The request gets as far as the Dispatcher, which has gone.
    mailbox.commands.close();
    assert_eq!(send(caller.request(Method::PATCH, "/v1/jobs/JOB?mode=cancel")).await.0, 503);
    assert_eq!(caller.get("/v1/logs").await.0, 401);
    assert_eq!(caller.get("/v1/logs/master/jobmanager.stderr").await.0, 401);
    assert_eq!(caller.change(Method::GET, "/v1/logs", json!({})).await, (200, json!({"logs": []})));
}

#[tokio::test]
async fn the_page_may_load_nothing_from_elsewhere() {
    let (_endpoint, _mailbox, caller) = start(&[]).await;
    let response = caller.request(Method::GET, "/").send().await.unwrap();
    let policy = response.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'"), "{policy}");
    assert!(!response.text().await.unwrap().contains(&caller.secret.expose()));
}

#[tokio::test]
async fn no_change_is_made_without_the_secret() {
    let (_endpoint, mailbox, caller) = start(&[("state.savepoints.dir", "file:///s")]).await;
    for (method, path) in [
        (Method::PATCH, "/v1/jobs/JOB?mode=cancel"),
        (Method::POST, "/v1/jobs/JOB/savepoints"),
        (Method::POST, "/jobs/JOB/stop"),
        (Method::POST, "/savepoint-disposal"),
    ] {
        let request =
            || caller.request(method.clone(), path).json(&json!({"savepoint-path": "/s"}));
        assert_eq!(send(request()).await.0, 401);
        assert_eq!(send(request().bearer_auth(Secret::random().expose())).await.0, 401);
    }
    assert!(mailbox.commands.is_empty());
}

#[tokio::test]
async fn a_relayed_change_is_made_once_and_only_with_the_secret() {
    use yarnflow_yarn::relay::{self, CHALLENGED, Call, ROUTE, Reply};

    let (_endpoint, _mailbox, caller) = start(&[("state.savepoints.dir", "file:///s")]).await;
    let seal = |secret, challenge| {
        let (id, path) = (TriggerId::random(), format!("/v1/jobs/{}/savepoints", caller.job));
        relay::seal(secret, &Call { id, method: "POST".into(), path, challenge }, b"{}")
    };
    let put = async |sealed: &String| {
        let response = caller.request(Method::PUT, ROUTE).body(sealed.clone()).send().await;
        let body = response.unwrap().bytes().await.unwrap();
        relay::open::<Reply>(&caller.secret, &body).map(|(reply, _)| reply)
    };
    let first = put(&seal(&caller.secret, None)).await.unwrap();
    assert_eq!(first.status, CHALLENGED);
    let another_jobs = Secret::random();
    assert!(put(&seal(&another_jobs, Some(first.challenge))).await.is_none());

    let change = seal(&caller.secret, Some(first.challenge));
    assert_eq!(put(&change).await.unwrap().status, 202);
    assert_eq!(put(&change).await.unwrap().status, CHALLENGED);
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_reason() {
    let (_endpoint, mailbox, caller) = start(&[]).await;
    let other_job = format!("/jobs/{}/status", JobId::random());
    let other_trigger = format!("/savepoint-disposal/{}", TriggerId::random());
    let other_vertex = format!("/jobs/JOB/vertices/{}", JobId::random());
    let huge = json!({"targetDirectory": "x".repeat(MAX_BODY_BYTES)});
    for (method, path, body, status, reason) in [
        (Method::GET, "/v1/nope", json!({}), 404, "no such route"),
        (Method::DELETE, "/v1/overview", json!({}), 405, "another method"),
        (Method::GET, &other_job, json!({}), 404, "does not run the job"),
        (Method::GET, "/jobs/abc/status", json!({}), 400, "32 hexadecimal digits"),
        (Method::GET, &other_vertex, json!({}), 404, "no vertex"),
        (Method::GET, "/v1/taskmanagers/nope", json!({}), 404, "no worker `nope`"),
        (Method::GET, "/jobs/JOB/checkpoints/details/9", json!({}), 404, "checkpoint 9"),
        (Method::GET, "/v1/logs/master/..%2Fsecret", json!({}), 404, "no log `../secret`"),
        (Method::GET, "/v1/logs/master/a?offset=-1", json!({}), 400, "offset"),
        (Method::GET, &other_trigger, json!({}), 404, "no operation"),
        (Method::GET, "/jobs/JOB/execution-result?wait=long", json!({}), 400, "wait"),
        (Method::PATCH, "/jobs/JOB?mode=stop", json!({}), 400, "expected `cancel`"),
        (Method::POST, "/jobs/JOB/stop", json!({}), 400, "savepoint-dir"),
        (Method::POST, "/jobs/JOB/stop", json!({"drain": 1}), 422, "drain"),
        (Method::POST, "/jobs/JOB/stop", huge, 413, "limit"),
    ] {
        let (answered, reply) = caller.change(method, path, body).await;
        assert_eq!(answered, status, "{path}: {reply}");
        assert!(reply["errors"][0].as_str().unwrap().contains(reason), "{path}: {reply}");
    }
    assert!(mailbox.commands.is_empty());
}

#[tokio::test]
async fn a_job_can_be_cancelled_until_it_has_ended_otherwise() {
    let (_endpoint, mut mailbox, caller) = start(&[]).await;
    let cancel = || caller.change(Method::PATCH, "/v1/jobs/JOB?mode=cancel", json!({}));
    for (recorded, status) in [(Ok(()), 202), (Err("HDFS is down".into()), 503)] {
        let dispatcher = async {
            let Some(Command::Cancel(reply)) = mailbox.commands.recv().await else { panic!() };
            reply.send(recorded).unwrap();
        };
        assert_eq!(tokio::join!(cancel(), dispatcher).0.0, status);
    }
    end(&mailbox, JobOutcome::Finished);
    assert_eq!(cancel().await, (409, json!({"errors": ["the job has ended as FINISHED"]})));
    assert_eq!(caller.change(Method::POST, "/jobs/JOB/stop", json!({})).await.0, 409);
}

#[tokio::test]
async fn a_held_request_gets_the_result_when_the_job_ends() {
    let (_endpoint, mailbox, caller) = start(&[]).await;
    let (waiting, path) = (caller.clone(), "/jobs/JOB/execution-result");
    let held = tokio::spawn(async move { waiting.get(&format!("{path}?wait=60000")).await });
    assert_eq!(caller.get(path).await.1, json!({"status": {"id": "IN_PROGRESS"}}));
    end(&mailbox, JobOutcome::Failed(Failure::new(FailureKind::Operator, "no").in_operator("map")));
    let expected = json!({
        "status": {"id": "COMPLETED"},
        "job-execution-result": {
            "id": caller.job,
            "application-status": "FAILED",
            "net-runtime": 42,
            "checkpoint": null,
            "dropped-records": 0,
            "savepoint": null,
            "failure-cause": {"kind": "Operator", "operator": "map", "message": "no"},
        },
    });
    assert_eq!(held.await.unwrap(), (200, expected));
}

#[tokio::test]
async fn a_savepoint_is_polled_until_it_has_a_location() {
    let (_endpoint, mut mailbox, caller) = start(&[("state.savepoints.dir", "file:///s")]).await;
    let body = json!({"target-directory": null, "cancel-job": true, "formatType": "CANONICAL"});
    let trigger = caller.trigger("/v1/jobs/JOB/savepoints", body).await;
    let (operation, reply) = next_operation(&mut mailbox).await;
    assert_eq!(
        operation,
        Operation::Savepoint { directory: "file:///s".into(), then_cancel: true }
    );
    let early = caller.get(&format!("/jobs/JOB/savepoints/{trigger}")).await.1;
    assert_eq!(early, json!({"status": {"id": "IN_PROGRESS"}}));
    reply.send(Ok(Some("file:///s/1".into()))).unwrap();
    let expected = json!({"status": {"id": "COMPLETED"}, "operation": {"location": "file:///s/1"}});
    assert_eq!(caller.poll(&trigger).await, (200, expected));
}

#[tokio::test]
async fn a_failed_disposal_reports_its_cause() {
    let (_endpoint, mut mailbox, caller) = start(&[]).await;
    let trigger = caller.trigger("/savepoint-disposal", json!({"savepoint-path": "/s"})).await;
    let (operation, reply) = next_operation(&mut mailbox).await;
    assert_eq!(operation, Operation::Dispose { path: "/s".into() });
    reply.send(Err(OperationFailure::new(<_>::default(), "no manifest"))).unwrap();
    let (_, polled) = caller.get(&format!("/savepoint-disposal/{trigger}?wait=60000")).await;
    assert_eq!(polled["operation"]["failure-cause"]["message"], "no manifest");
}

#[tokio::test]
async fn a_repeated_stop_starts_nothing_new_even_after_the_job_has_ended() {
    let (_endpoint, mut mailbox, caller) = start(&[]).await;
    let id = TriggerId::random();
    let body = |drain| json!({"targetDirectory": "/s", "drain": drain, "triggerId": id});
    caller.trigger("/jobs/JOB/stop", body(true)).await;
    let (operation, _reply) = next_operation(&mut mailbox).await;
    assert_eq!(operation, Operation::Stop { directory: "/s".into(), drain: true });
    assert_eq!(caller.change(Method::POST, "/jobs/JOB/stop", body(false)).await.0, 409);
    end(&mailbox, JobOutcome::Finished);
    assert_eq!(caller.trigger("/jobs/JOB/stop", body(true)).await, id.to_string());
    assert!(mailbox.commands.is_empty());
}

#[tokio::test]
async fn operations_in_progress_are_limited() {
    let (_endpoint, _mailbox, caller) = start(&[("state.savepoints.dir", "/s")]).await;
    for _ in 0..MAX_IN_PROGRESS {
        caller.trigger("/jobs/JOB/savepoints", json!({})).await;
    }
    assert_eq!(caller.change(Method::POST, "/jobs/JOB/savepoints", json!({})).await.0, 429);
}

#[tokio::test]
async fn the_oldest_completed_operation_is_forgotten() {
    let (_endpoint, mut mailbox, caller) = start(&[("state.savepoints.dir", "/s")]).await;
    let mut triggers = Vec::new();
    for _ in 0..=MAX_STORED {
        triggers.push(caller.trigger("/jobs/JOB/savepoints", json!({})).await);
        next_operation(&mut mailbox).await.1.send(Ok(None)).unwrap();
    }
    assert_eq!([caller.poll(&triggers[0]).await.0, caller.poll(&triggers[1]).await.0], [404, 200]);
}

#[tokio::test]
async fn the_endpoint_stays_until_a_stop_is_collected() {
    let (endpoint, mut mailbox, caller) = start(&[]).await;
    let trigger = caller.trigger("/jobs/JOB/stop", json!({"targetDirectory": "/s"})).await;
    next_operation(&mut mailbox).await.1.send(Ok(Some("/s/1".into()))).unwrap();
    end(&mailbox, JobOutcome::Finished);
    let closing = tokio::spawn(endpoint.close());
    assert_eq!(caller.get("/jobs/JOB/status").await.1["status"], "FINISHED");
    assert_eq!(caller.poll(&trigger).await.1["operation"]["location"], "/s/1");
    closing.await.unwrap();
    assert!(caller.request(Method::GET, "/").send().await.is_err());
}

#[tokio::test]
async fn a_savepoint_that_nobody_collects_does_not_keep_the_endpoint() {
    let (endpoint, mut mailbox, caller) = start(&[]).await;
    caller.trigger("/jobs/JOB/stop", json!({"targetDirectory": "/s"})).await;
    next_operation(&mut mailbox).await.1.send(Ok(Some("/s/1".into()))).unwrap();
    endpoint.close().await;
    assert!(caller.request(Method::GET, "/").send().await.is_err());
}
