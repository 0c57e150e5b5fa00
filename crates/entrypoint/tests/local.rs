//! The `entrypoint` binary as a local master, with a worker that never registers.

#![cfg(test)]

mod support;

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use yarnflow_core::launch::{self, Role, exit};
use yarnflow_core::{JobId, JobOutcome, JobResult, Secret, VERSION};
use yarnflow_storage::{ADDRESS_FILE, MasterAddress, RESULT_FILE, Record};

const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_WORKER: &str = "exec cat";

/// A staged job's directory.
struct Job {
    root: TempDir,
    directory: PathBuf,
    id: JobId,
    secret: Secret,
}

impl Job {
    fn stage(worker: &str, settings: &[(&str, &str)]) -> Self {
        let (root, graph, secret) = (TempDir::new().unwrap(), support::graph(), Secret::random());
        let directory = root.path().join("job");
        let config = serde_json::to_vec(&support::config(worker, settings)).unwrap();
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join(launch::JOB_GRAPH_FILE), graph.encode()).unwrap();
        fs::write(directory.join(launch::CONFIG_FILE), config).unwrap();
        fs::write(directory.join(launch::SECRET_FILE), secret.expose()).unwrap();
        symlink(support::WORKER, directory.join(launch::TASKEXECUTOR_FILE)).unwrap();
        Self { root, directory, id: graph.id, secret }
    }

    fn start(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_entrypoint"));
        command.arg(Role::LocalEntrypoint.argument()).arg(&self.directory).args(arguments);
        command.env(launch::CLIENT_STEPS_VAR, "1001,2002,3003");
        command.stdin(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    }

    async fn address(&self) -> String {
        let file = self.directory.join(ADDRESS_FILE);
        until(async || file.exists()).await;
        MasterAddress::decode(&fs::read(file).unwrap()).unwrap().rest
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let path = path.replace("JOB", &self.id.to_string());
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = http.request(method, format!("http://{}/v1{path}", self.address().await));
        let response = request.bearer_auth(self.secret.expose()).json(&body).send().await.unwrap();
        response.json().await.unwrap()
    }

    async fn status(&self) -> Value {
        self.call(Method::GET, "/jobs/JOB/status", json!({})).await["status"].take()
    }

    async fn cancel(&self) {
        assert_eq!(self.call(Method::PATCH, "/jobs/JOB?mode=cancel", json!({})).await, json!({}));
    }

    fn outcome(&self) -> JobOutcome {
        JobResult::decode(&fs::read(self.directory.join(RESULT_FILE)).unwrap()).unwrap().outcome
    }
}

async fn until(condition: impl AsyncFn() -> bool) {
    let poll = async {
        while !condition().await {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(WAIT_TIMEOUT, poll).await.expect("the condition comes true");
}

/// The master's exit code and standard error. Its standard input stays as it is.
async fn ended(mut master: Child) -> (u8, String) {
    let _held = master.stdin.take();
    let output = timeout(WAIT_TIMEOUT, master.wait_with_output()).await.unwrap().unwrap();
    (output.status.code().unwrap().try_into().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn a_cancelled_job_leaves_its_result_and_a_log_of_its_steps() {
    let job = Job::stage(r#": > "$2/started"; exec cat"#, &[("env.log.level", "info")]);
    let master = job.start(&[]);
    until(async || job.directory.join("started").exists()).await;
    assert_eq!(job.status().await, "CREATED");
    job.cancel().await;
    let (code, log) = ended(master).await;
    assert_eq!((code, job.outcome()), (exit::OK, JobOutcome::Canceled));
    assert!(log.lines().next().unwrap().contains(VERSION), "{log}");
    assert!(log.contains("step 2/13: at 1970-01-01T00:00:02.002Z"), "{log}");
    assert!((1..=10).all(|step| log.contains(&format!("step {step}/13"))), "{log}");
    assert!(!log.contains(&job.secret.expose()));
}

#[tokio::test]
async fn a_job_whose_workers_cannot_start_fails_with_their_error() {
    let settings = [("yarnflow.start-worker.max-attempts", "1")];
    let job = Job::stage("echo 'no libfoo.so' >&2; exit 127", &settings);
    assert_eq!(ended(job.start(&[])).await.0, exit::JOB_FAILED);
    let JobOutcome::Failed(failure) = job.outcome() else { panic!("the job did not fail") };
    assert!(failure.message.contains("no libfoo.so"), "{failure}");
}

#[tokio::test]
async fn the_death_of_an_attached_client_ends_the_job_and_removes_its_directory() {
    let job = Job::stage(IDLE_WORKER, &[]);
    let mut master = job.start(&[]);
    job.address().await;
    drop(master.stdin.take());
    assert_eq!(ended(master).await, (exit::OK, String::new()));
    assert_eq!(fs::read_dir(job.root.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_detached_master_outlives_its_client_and_leaves_only_its_result() {
    let job = Job::stage(IDLE_WORKER, &[]);
    let mut master = job.start(&[launch::DETACHED_ARGUMENT]);
    drop(master.stdin.take());
    until(async || job.status().await == "CREATED").await;
    job.cancel().await;
    assert_eq!(ended(master).await.0, exit::OK);
    assert!(!job.directory.exists());
    let result = JobResult::decode(&fs::read(job.root.path().join("job.result")).unwrap()).unwrap();
    assert_eq!((result.job, result.outcome), (job.id, JobOutcome::Canceled));
}

#[tokio::test]
async fn sigterm_is_logged_and_cancels_the_job() {
    let job = Job::stage(IDLE_WORKER, &[]);
    let master = job.start(&[]);
    job.address().await;
    let pid = Pid::from_raw(master.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
    let (code, log) = ended(master).await;
    assert_eq!((code, job.outcome()), (exit::OK, JobOutcome::Canceled));
    assert!(log.contains("received SIGTERM"), "{log}");
}

#[tokio::test]
async fn a_stop_that_waits_in_vain_for_the_job_to_run_leaves_it_as_it_was() {
    let job = Job::stage(IDLE_WORKER, &[("execution.checkpointing.timeout", "100ms")]);
    let master = job.start(&[]);
    let body = json!({"targetDirectory": job.root.path()});
    let triggered = job.call(Method::POST, "/jobs/JOB/stop", body).await;
    let poll =
        format!("/jobs/JOB/savepoints/{}?wait=60000", triggered["request-id"].as_str().unwrap());
    let polled = job.call(Method::GET, &poll, json!({})).await;
    assert_eq!(polled["operation"]["failure-cause"]["kind"], "transient", "{polled}");
    until(async || job.status().await == "CREATED").await;
    job.cancel().await;
    assert_eq!(ended(master).await.0, exit::OK);
}

#[tokio::test]
async fn a_taken_port_stops_the_master_with_its_key_as_the_last_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for key in ["rest.bind-port", "jobmanager.rpc.port"] {
        let job = Job::stage(IDLE_WORKER, &[(key, &port)]);
        let (code, log) = ended(job.start(&[])).await;
        let cause = log.lines().last().unwrap();
        assert_eq!(code, exit::STARTUP_FAILED);
        assert!(cause.contains(key) && cause.contains(&port), "{log}");
    }
}

#[tokio::test]
async fn a_taken_port_is_skipped_for_the_next_one_listed() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!("{},0", taken.local_addr().unwrap().port());
    let job = Job::stage(IDLE_WORKER, &[("rest.bind-port", &ports)]);
    let master = job.start(&[]);
    job.cancel().await;
    assert_eq!(ended(master).await.0, exit::OK);
}

#[tokio::test]
async fn a_damaged_graph_stops_the_master_and_is_named() {
    let job = Job::stage(IDLE_WORKER, &[]);
    let file = job.directory.join(launch::JOB_GRAPH_FILE);
    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..bytes.len() - 1]).unwrap();
    let (code, log) = ended(job.start(&[])).await;
    assert_eq!(code, exit::STARTUP_FAILED);
    assert!(log.lines().last().unwrap().contains(launch::JOB_GRAPH_FILE), "{log}");
}
