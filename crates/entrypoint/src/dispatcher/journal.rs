//! What one Dispatcher leaves for the next: the job's first failure, and a stop or cancellation
//! under way.

use std::fs;

use tokio::sync::watch;
use yarnflow_core::launch::FIRST_FAILURE_FILE;
use yarnflow_core::rest::{OperationFailure, OperationFailureKind};
use yarnflow_core::{Failure, FailureKind, describe};
use yarnflow_jobmaster::{JobReport, SavepointError};
use yarnflow_storage::{EpochDirectory, Error, StopOrder, retry_with_backoff};

use super::Outcome;
use super::savepoints::{Savepoints, in_storage};

/// The default is for a master that can have no successor, and records nothing.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    directory: Option<EpochDirectory>,
    inherited_failure: Option<Failure>,
    inherited_stop: Option<StopOrder>,
    inherited_cancellation: bool,
    has_failure: bool,
    /// The last stop that was asked for.
    stop: Option<Stop>,
}

#[derive(Debug)]
struct Stop {
    drain: bool,
    outcome: watch::Receiver<Option<Outcome>>,
}

impl Journal {
    /// A journal with nothing in it yet.
    pub(crate) fn new(directory: EpochDirectory) -> Self {
        Self { directory: Some(directory), ..Self::default() }
    }

    /// Continues an earlier master's journal. If that shows no failure, `loss` is the first.
    pub(crate) async fn resume(
        directory: EpochDirectory,
        loss: impl Future<Output = String>,
    ) -> Result<Self, Error> {
        let (failure, inherited_stop, inherited_cancellation) = tokio::try_join!(
            retry_with_backoff(|| directory.first_failure()),
            retry_with_backoff(|| directory.stop_order()),
            retry_with_backoff(|| directory.is_cancelled())
        )?;
        let failure = match failure {
            Some(failure) => failure,
            None => {
                let failure = Failure::new(FailureKind::WorkerLost, loss.await);
                tokio::spawn(record(directory.clone(), failure.clone()));
                failure
            }
        };
        // Should this master crash too, its shell hands this to YARN.
        let _ = fs::write(FIRST_FAILURE_FILE, format!("{}\n", failure.as_first()));
        tracing::info!("the job's first failure was: {failure}");
        let inherited_failure = Some(failure);
        Ok(Self {
            inherited_failure,
            inherited_stop,
            inherited_cancellation,
            has_failure: true,
            ..Self::new(directory)
        })
    }

    /// Whether another master may take the job over.
    pub(super) fn is_fenced(&self) -> bool {
        self.directory.is_some()
    }

    /// The first failure under an earlier master.
    pub(crate) fn inherited_failure(&self) -> Option<Failure> {
        self.inherited_failure.clone()
    }

    /// Records the job's first failure when it turns up.
    pub(super) fn observe(&mut self, report: &JobReport) {
        if let (Some(directory), Some(failure)) = (&self.directory, &report.first_failure)
            && !std::mem::replace(&mut self.has_failure, true)
        {
            tokio::spawn(record(directory.clone(), failure.clone()));
        }
    }

    /// Whether an earlier master has accepted a cancellation.
    pub(super) fn inherited_cancellation(&self) -> bool {
        self.inherited_cancellation
    }

    /// Has any later master cancel the job too.
    pub(super) fn record_cancellation(&self) -> impl Future<Output = Result<(), String>> + use<> {
        let directory = self.directory.clone();
        async move {
            let Some(directory) = directory else { return Ok(()) };
            directory.order_cancellation().await.map_err(|error| describe(&error))
        }
    }

    /// Stops the job, and has any later master do so unless the stop is refused. A request that
    /// comes while the same kind of stop is under way shares that one's outcome.
    pub(super) fn stop(
        &mut self,
        savepoints: Savepoints,
        order: StopOrder,
    ) -> impl Future<Output = Outcome> + use<> {
        let drain = order.drain;
        let under_way =
            self.stop.take().filter(|stop| !matches!(*stop.outcome.borrow(), Some(Err(_))));
        let stop = self.stop.insert(under_way.unwrap_or_else(|| {
            let (report, outcome) = watch::channel(None);
            let stop = carry_out(savepoints, order, self.directory.clone());
            tokio::spawn(async move { report.send_replace(Some(stop.await)) });
            Stop { drain, outcome }
        }));
        let (is_same, mut outcome) = (stop.drain == drain, stop.outcome.clone());
        async move {
            let conflict = OperationFailure::new(
                OperationFailureKind::Conflict,
                SavepointError::Stopping.to_string(),
            );
            if !is_same {
                return Err(conflict);
            }
            let outcome = outcome.wait_for(Option::is_some).await.ok();
            outcome.and_then(|outcome| outcome.clone()).unwrap_or(Err(conflict))
        }
    }

    /// Carries out the stop that an earlier master accepted.
    pub(super) fn inherited_stop(
        &mut self,
        savepoints: Savepoints,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let order = self.inherited_stop.take()?;
        tracing::info!("going on with the stop that an earlier master accepted");
        let stop = self.stop(savepoints, order);
        Some(async move {
            if let Err(refusal) = stop.await {
                tracing::warn!("the inherited stop was refused: {}", refusal.message);
            }
        })
    }
}

async fn carry_out(
    savepoints: Savepoints,
    order: StopOrder,
    directory: Option<EpochDirectory>,
) -> Outcome {
    let stopped = async {
        if let Some(directory) = &directory {
            directory.publish_stop_order(&order).await.map_err(|error| in_storage(&error))?;
        }
        savepoints.request(|| savepoints.job.stop(&order.directory, order.drain)).await
    };
    match (stopped.await, &directory) {
        // The JobMaster has found the stop's savepoint, and is already committing it.
        (Err(refusal), _) if refusal.kind == OperationFailureKind::Conflict => Ok(None),
        (Err(mut refusal), Some(directory)) => {
            if let Err(error) = retry_with_backoff(|| directory.withdraw_stop_order()).await {
                refusal.message +=
                    &format!("; a later master may still stop: {}", describe(&error));
            }
            Err(refusal)
        }
        (outcome, _) => outcome,
    }
}

async fn record(directory: EpochDirectory, failure: Failure) {
    if let Err(error) = retry_with_backoff(|| directory.publish_first_failure(&failure)).await {
        tracing::warn!("the job's first failure is not on record: {}", describe(&error));
    }
}
