//! The work that goes on after its caller has lost interest.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tracing::Instrument;

use crate::error::{Error, ErrorKind, Explain, Result};

/// The tasks of one client.
#[derive(Debug, Default)]
pub(crate) struct Background {
    /// Each task holds a receiver.
    running: watch::Sender<()>,
    /// The first failure that nobody has heard of, and how many there are.
    unreported: Arc<Mutex<Option<(Error, usize)>>>,
}

/// Gives a task's outcome. If it is dropped, a failure goes to [`Background::settled`].
#[derive(Debug)]
pub(crate) struct Task<T>(oneshot::Receiver<Outcome<T>>);

#[derive(Debug)]
struct Outcome<T> {
    result: Option<Result<T>>,
    unreported: Arc<Mutex<Option<(Error, usize)>>>,
}

impl Background {
    /// Runs `work` in the caller's span.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        let (running, unreported) = (self.running.subscribe(), self.unreported.clone());
        let (report, outcome) = oneshot::channel();
        let task = async move {
            drop(report.send(Outcome { result: Some(work.await), unreported }));
            drop(running);
        };
        tokio::spawn(task.in_current_span());
        Task(outcome)
    }

    pub(crate) async fn settled(&self) -> Result<()> {
        self.running.closed().await;
        match self.unreported.lock().take() {
            None => Ok(()),
            Some((first, 1)) => Err(first),
            Some((first, count)) => Err(first.during(format!("{count} tasks failed; the first"))),
        }
    }
}

impl<T> Task<T> {
    pub(crate) async fn join(self) -> Result<T> {
        let stopped = "the runtime has stopped the client's task";
        let mut outcome = self.0.await.context(ErrorKind::InDoubt, stopped)?;
        outcome.result.take().unwrap_or_else(|| Err(Error::new(ErrorKind::InDoubt, stopped)))
    }
}

impl<T> Drop for Outcome<T> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.result.take() {
            tracing::warn!("{error:#}");
            self.unreported.lock().get_or_insert((error, 0)).1 += 1;
        }
    }
}
