//! What YARN's report of an application that has ended says about its job.

use yarnflow_core::Epilogue;
use yarnflow_hadoop::{ApplicationReport, ApplicationState, FinalStatus};

/// What a ResourceManager puts before an attempt's diagnostics, each time that it restarts.
const RECOVERED: &str = "Attempt recovered after RM restart";

/// The parts of the diagnostics with which a master has unregistered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ending<'a> {
    /// Why the job has failed or was killed.
    pub cause: &'a str,
    /// What it has lost and left.
    pub epilogue: Epilogue,
    /// Whether there may be state to resume from. A master that was killed could not say.
    pub may_have_state: bool,
}

impl<'a> Ending<'a> {
    /// Reads the report of an application that has ended.
    pub fn of(report: &'a ApplicationReport) -> Self {
        let mut cause = report.diagnostics.trim_start_matches(RECOVERED);
        let epilogue =
            Epilogue::split_off(&mut cause, report.final_status == FinalStatus::Succeeded);
        let is_untold = report.state != ApplicationState::Finished && report.attempt.is_some();
        let may_have_state =
            is_untold || epilogue.savepoint.is_some() || epilogue.checkpoint.is_some();
        Self { cause, epilogue, may_have_state }
    }
}
