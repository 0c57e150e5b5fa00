//! The stock binary in each of its roles.

#![allow(clippy::unwrap_used, reason = "a test's fixtures fail it by panicking")]

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use yarnflow_core::graph::Program;
use yarnflow_core::launch::{self, PlanRequest, Role, exit};
use yarnflow_core::{Config, JobGraph, Secret, VERSION};
use yarnflow_storage::Record;

const BINARY: &str = env!("CARGO_BIN_EXE_taskexecutor");

/// A job's directory, and a master that never answers.
struct Job {
    directory: TempDir,
    master: TcpListener,
}

impl Job {
    fn plan(name: &str, args: &[&str]) -> (Self, Output) {
        let master = TcpListener::bind("127.0.0.1:0").unwrap();
        let job = Self { directory: TempDir::new().unwrap(), master };
        let program =
            Program { job: Some(name.into()), args: args.iter().map(Into::into).collect() };
        let request = PlanRequest { program, config: Config::default() };
        job.write("request", serde_json::to_vec(&request).unwrap());
        let output = job.command(Role::Plan).args(["request", launch::JOB_GRAPH_FILE]).output();
        (job, output.unwrap())
    }

    fn wordcount(settings: &[(&str, &str)]) -> Self {
        let (job, output) = Self::plan("wordcount", &["--input", "in", "--output", "out"]);
        assert!(output.status.success(), "{output:?}");
        let mut config = Config::default();
        settings.iter().for_each(|(key, value)| config.set(key, *value).unwrap());
        job.write(launch::CONFIG_FILE, serde_json::to_vec(&config).unwrap());
        job.write(launch::SECRET_FILE, Secret::random().expose());
        job
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.directory.path().join(name), bytes).unwrap();
    }

    fn graph(&self) -> Vec<u8> {
        fs::read(self.directory.path().join(launch::JOB_GRAPH_FILE)).unwrap()
    }

    fn command(&self, role: Role) -> Command {
        let mut command = Command::new(BINARY);
        command.arg(role.argument()).current_dir(&self.directory);
        command.env(launch::MASTER_VAR, self.master.local_addr().unwrap().to_string());
        command.env(launch::EPOCH_VAR, "1-1-1").env(launch::WORKER_ID_VAR, "worker-1");
        command.env(launch::NODE_HOST_VAR, "localhost");
        command
    }

    /// The exit code and last line of a worker on YARN that ends by itself.
    fn end_on_yarn(&self) -> (u8, String) {
        let output = self.command(Role::YarnTaskExecutor).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        (output.status.code().unwrap() as u8, log.lines().last().unwrap().to_owned())
    }

    /// Starts a worker, and waits until it calls its master.
    fn start(&self, command: &mut Command) -> Child {
        let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        self.master.accept().unwrap();
        child
    }
}

#[test]
fn a_named_job_is_planned_under_its_name() {
    assert_eq!(JobGraph::decode(&Job::wordcount(&[]).graph()).unwrap().name, "wordcount");
}

#[test]
fn help_and_usage_errors_read_as_claps_and_leave_the_graph_empty() {
    let (job, help) = Job::plan("wordcount", &["--help"]);
    assert_eq!((help.status.code(), job.graph()), (Some(0), vec![]));
    assert!(String::from_utf8(help.stdout).unwrap().contains("--input"));
    let (job, usage) = Job::plan("wordcount", &["--nope"]);
    assert_eq!((usage.status.code(), job.graph()), (Some(2), vec![]));
    assert!(usage.stderr.starts_with(b"error: unexpected argument '--nope'"));
}

#[test]
fn an_unknown_job_is_refused_with_those_that_there_are() {
    let (_, output) = Job::plan("nope", &[]);
    assert_eq!(output.status.code(), Some(1));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("`-c NAME`") && message.contains("`wordcount`"), "{message}");
}

#[test]
fn a_graph_of_another_build_is_refused_by_its_operator() {
    let job = Job::wordcount(&[]);
    let mut graph = JobGraph::decode(&job.graph()).unwrap();
    let operator = &mut graph.vertices[1].operators[0];
    (operator.name, operator.fingerprint) = ("stranger".into(), !operator.fingerprint);
    job.write(launch::JOB_GRAPH_FILE, graph.encode());
    let (code, cause) = job.end_on_yarn();
    assert_eq!(code, exit::WRONG_PLAN);
    assert!(cause.contains("`stranger`"), "{cause}");
}

#[test]
fn a_worker_whose_data_port_is_taken_cannot_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let job = Job::wordcount(&[("taskmanager.data.port", &port)]);
    let mut command = job.command(Role::LocalTaskExecutor);
    let mut child = command.arg(".").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let cause = BufReader::new(child.stderr.take().unwrap()).lines().last().unwrap().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(exit::STARTUP_FAILED.into()));
    assert!(cause.contains(&port), "{cause}");
}

#[test]
fn a_worker_that_cannot_register_gives_up() {
    let job = Job::wordcount(&[("taskmanager.registration.timeout", "10ms")]);
    let (code, cause) = job.end_on_yarn();
    assert_eq!(code, exit::FATAL);
    assert!(cause.contains("regist"), "{cause}");
}

#[test]
fn a_container_logs_its_version_its_nodes_name_and_sigterm() {
    let job = Job::wordcount(&[]);
    let mut worker = job.start(&mut job.command(Role::YarnTaskExecutor));
    kill_process(Pid::from_child(&worker), Signal::TERM).unwrap();
    let mut log = String::new();
    worker.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert_eq!(worker.wait().unwrap().code(), Some(exit::TERMINATED.into()));
    for expected in [VERSION, "data port at localhost:", "received SIGTERM"] {
        assert!(log.contains(expected), "{log}");
    }
    assert!(!log.contains("error:"), "{log}");
}

#[test]
fn a_local_worker_ends_quietly_with_its_standard_input() {
    let job = Job::wordcount(&[]);
    let output =
        job.start(job.command(Role::LocalTaskExecutor).arg(".")).wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert!(!String::from_utf8(output.stderr).unwrap().contains("error:"));
}
