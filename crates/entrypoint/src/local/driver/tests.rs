use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::*;
use crate::support;

struct Running {
    directory: TempDir,
    commands: mpsc::UnboundedSender<WorkerCommand>,
    events: mpsc::UnboundedReceiver<WorkerEvent>,
    driver: JoinHandle<()>,
}

impl Running {
    fn new(script: &str) -> Self {
        let directory = TempDir::new().unwrap();
        symlink(support::WORKER, directory.path().join(launch::TASKEXECUTOR_FILE)).unwrap();
        let (commands, received) = mpsc::unbounded_channel();
        let (sent, events) = mpsc::unbounded_channel();
        let (config, epoch) = (support::config(script, &[]), "7-1-1".parse().unwrap());
        let driver = LocalDriver::new(directory.path(), &config, "127.0.0.1:9", epoch, sent);
        Self { directory, commands, events, driver: tokio::spawn(driver.run(received)) }
    }

    async fn request(&mut self) -> WorkerId {
        self.commands.send(WorkerCommand::Request(RequestId(3))).unwrap();
        match self.events.recv().await {
            Some(WorkerEvent::Granted { request: RequestId(3), worker, .. }) => worker,
            other => panic!("expected a grant, got {other:?}"),
        }
    }

    async fn exit(&mut self) -> WorkerExit {
        match self.events.recv().await {
            Some(WorkerEvent::Exited { exit, .. }) => exit,
            other => panic!("expected an exit, got {other:?}"),
        }
    }
}

#[tokio::test]
async fn a_worker_is_told_its_role_its_master_and_its_name() {
    let mut running = Running::new(
        r#"echo "$1 $YARNFLOW_MASTER $YARNFLOW_EPOCH $YARNFLOW_WORKER_ID" > "$2/told""#,
    );
    running.request().await;
    assert_eq!(running.exit().await.code, Some(0));
    let told = fs::read_to_string(running.directory.path().join("told")).unwrap();
    assert_eq!(told, "--yarnflow-role=local-taskexecutor 127.0.0.1:9 7-1-1 worker-3\n");
}

#[tokio::test]
async fn a_failed_worker_is_reported_with_the_end_of_its_standard_error() {
    let mut running = Running::new(
        "{ echo first; head -c 5000 /dev/zero | tr '\\0' '\\r'; echo last; } >&2; exit 31",
    );
    running.request().await;
    let WorkerExit { code, diagnostics } = running.exit().await;
    assert_eq!(code, Some(31));
    assert!(diagnostics.ends_with("last") && !diagnostics.contains("first"), "{diagnostics}");
}

#[tokio::test]
async fn a_missing_executable_is_an_exit_that_names_it() {
    let mut running = Running::new("");
    fs::remove_file(running.directory.path().join(launch::TASKEXECUTOR_FILE)).unwrap();
    running.request().await;
    let WorkerExit { code, diagnostics } = running.exit().await;
    assert_eq!(code, None);
    assert!(diagnostics.contains("taskexecutor: No such file"), "{diagnostics}");
}

#[tokio::test]
async fn releasing_a_worker_closes_its_standard_input() {
    let mut running = Running::new("cat; exit 5");
    let worker = running.request().await;
    running.commands.send(WorkerCommand::Release(worker)).unwrap();
    assert_eq!(running.exit().await.code, Some(5));
}

#[tokio::test]
async fn a_worker_that_ignores_its_release_is_killed() {
    let mut running = Running::new("exec sleep 600");
    let worker = running.request().await;
    running.commands.send(WorkerCommand::Release(worker)).unwrap();
    assert_eq!(running.exit().await.code, Some(137));
}

#[tokio::test]
async fn no_worker_outlives_the_driver() {
    let mut running = Running::new(r#"cat; printf $$ > "$2/pid""#);
    running.request().await;
    drop(running.commands);
    running.driver.await.unwrap();
    let pid = fs::read_to_string(running.directory.path().join("pid")).unwrap();
    assert!(test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err());
}
