//! Remembers when the start-up steps were logged, whatever the log's level.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use yarnflow_core::StartupStep;

/// One for the process, as the subscriber that fills it is.
static TAKEN: Mutex<Vec<StepTaken>> = Mutex::new(Vec::new());

/// When a step of the first start was taken. Some are taken once for each worker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepTaken {
    /// Which of the 13 steps this is.
    pub step: StartupStep,
    /// When the step was first taken.
    pub first: SystemTime,
    /// When the step was last taken.
    pub last: SystemTime,
    /// What was logged the first time.
    pub detail: String,
}

/// The steps so far, in the order in which they were taken.
pub fn steps_taken() -> Vec<StepTaken> {
    taken().clone()
}

/// Logs a step that another process took at `time`.
pub fn log_earlier_step(step: StartupStep, time: jiff::Timestamp, detail: &str) {
    step.log(format_args!("at {time:.3} {detail}"));
    let time = UNIX_EPOCH + time.as_duration().unsigned_abs();
    if let Some(known) = taken().iter_mut().find(|known| known.step == step) {
        *known = StepTaken { step, first: time, last: time, detail: detail.into() };
    }
}

fn taken() -> MutexGuard<'static, Vec<StepTaken>> {
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the events of [`StartupStep::RECORD_TARGET`].
pub(super) struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        if let Some(step) = fields.step {
            record(&mut taken(), step, SystemTime::now(), &fields.detail);
        }
    }
}

#[derive(Default)]
struct Fields {
    step: Option<StartupStep>,
    detail: String,
}

impl Visit for Fields {
    fn record_u64(&mut self, _: &Field, number: u64) {
        self.step = StartupStep::from_number(number);
    }

    fn record_debug(&mut self, _: &Field, detail: &dyn fmt::Debug) {
        self.detail = format!("{detail:?}");
    }
}

fn record(taken: &mut Vec<StepTaken>, step: StartupStep, now: SystemTime, detail: &str) {
    if taken.last().is_some_and(|last| last.step == StartupStep::DeployTasks) {
        return;
    }
    match taken.iter_mut().find(|known| known.step == step) {
        Some(known) => known.last = now,
        None => taken.push(StepTaken { step, first: now, last: now, detail: detail.into() }),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn a_logged_step_is_recorded_with_its_detail() {
        let subscriber = tracing_subscriber::registry().with(Recorder);
        tracing::subscriber::with_default(subscriber, || {
            StartupStep::DeclareSlots.log("two slots")
        });
        let [taken] = steps_taken().try_into().unwrap();
        assert_eq!((taken.step, &*taken.detail), (StartupStep::DeclareSlots, "two slots"));
    }

    #[test]
    fn a_repeated_step_spans_its_times_until_the_first_deployment() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let (launch, mut taken) = (StartupStep::LaunchWorker, Vec::new());
        for (step, seconds) in
            [(launch, 1), (launch, 2), (StartupStep::DeployTasks, 3), (launch, 4)]
        {
            record(&mut taken, step, at(seconds), "");
        }
        let spans: Vec<_> = taken.iter().map(|it| (it.first, it.last)).collect();
        assert_eq!(spans, [(at(1), at(2)), (at(3), at(3))]);
    }
}
