//! Runs the TaskExecutor between its gateway and the task threads.

use tokio::sync::mpsc;
use yarnflow_core::Epoch;
use yarnflow_core::protocol::{Coordinator, TaskExecutorRequest};
use yarnflow_core::task::{Deployment, Directive, TaskReport};
use yarnflow_rpc::{Client, Endpoint, Inbox};

use super::{Effect, Event, Exit, LeaderRetrieval, TaskExecutor, WatchIo};

/// Runs tasks. Its methods are called on the endpoint's tokio task, and must not block.
pub trait TaskRunner {
    /// Starts the tasks of `deployment`, which see `directive` before their first record.
    ///
    /// No other task is running. Each of these must end with a terminal report, even if it could
    /// not be started.
    fn start(&mut self, epoch: Epoch, deployment: Deployment, directive: Directive);

    /// Tells the running tasks all that is now wanted of them.
    fn direct(&mut self, directive: Directive);
}

/// Runs `executor` until the worker has to end. The tasks of `runner` answer on `reports`.
pub async fn run(
    executor: TaskExecutor,
    inbox: Inbox<TaskExecutorRequest>,
    client: Client,
    mut leader_retrieval: LeaderRetrieval,
    mut watch: Option<WatchIo>,
    mut reports: mpsc::UnboundedReceiver<TaskReport>,
    runner: &mut impl TaskRunner,
) -> Exit {
    let mut endpoint = Endpoint::new(executor, inbox, client);
    loop {
        tokio::select! {
            // A task that has ended must not be taken for stuck.
            biased;
            Some(report) = reports.recv() => endpoint.handle(Event::Task(report)),
            found = leader_retrieval.wake() => {
                if let Some(master) = found {
                    endpoint.handle(Event::Master(master));
                }
                leader_retrieval.start_if_due(endpoint.coordinator().heard_at(), endpoint.coordinator().epoch());
            }
            Some(news) = async { watch.as_mut()?.next().await } => endpoint.handle(Event::Watch(news)),
            effect = endpoint.next_effect() => match effect {
                Effect::Start(deployment, directive) => {
                    runner.start(endpoint.coordinator().epoch(), deployment, directive);
                }
                Effect::Direct(directive) => runner.direct(directive),
                Effect::Watch(action) => watch.iter_mut().for_each(|watch| watch.start(action)),
                Effect::Exit(exit) => return exit,
            }
        }
    }
}
