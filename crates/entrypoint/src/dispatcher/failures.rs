//! The failures of the job's attempts, pieced together from its reports.

use std::collections::VecDeque;
use std::time::SystemTime;

use yarnflow_core::{Failure, JobStatus};
use yarnflow_jobmaster::JobReport;

/// As many as Flink keeps.
const CAPACITY: usize = 16;

/// One entry for each failed attempt, newest first.
#[derive(Debug, Default, Clone)]
pub(crate) struct Failures {
    entries: VecDeque<(SystemTime, Failure)>,
    pub(crate) truncated: bool,
    /// Whether the newest entry's attempt is still winding down, and may find a better cause.
    open: bool,
    running: bool,
    restarts: u32,
}

impl Failures {
    pub(super) fn observe(&mut self, report: &JobReport) {
        use JobStatus::{Failed, Failing, Restarting, Running};
        let restarted = report.restarts > self.restarts;
        let fell = self.running && matches!(report.status, Restarting | Failing | Failed);
        (self.running, self.restarts) = (report.status == Running, report.restarts);
        let Some(cause) = &report.failure else { return };
        match self.entries.front_mut() {
            Some((_, known)) if self.open => known.clone_from(cause),
            Some((_, known)) if known == cause && !restarted && !fell => return,
            _ => {
                self.entries.push_front((SystemTime::now(), cause.clone()));
                self.truncated |= self.entries.len() > CAPACITY;
                self.entries.truncate(CAPACITY);
            }
        }
        self.open = !restarted;
    }

    pub(crate) fn newest(&self) -> Option<&(SystemTime, Failure)> {
        self.entries.front()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(SystemTime, Failure)> {
        self.entries.iter()
    }
}

#[cfg(test)]
mod tests {
    use yarnflow_core::FailureKind;
    use yarnflow_core::JobStatus::{Restarting, Running};
    use yarnflow_jobmaster::CheckpointStats;

    use super::*;

    fn history(reports: &[(JobStatus, u32, &str)]) -> Vec<String> {
        let mut failures = Failures::default();
        for &(status, restarts, cause) in reports {
            failures.observe(&JobReport {
                status,
                restarts,
                failure: Some(Failure::new(FailureKind::Operator, cause)),
                first_failure: None,
                vertices: Vec::new(),
                checkpoints: CheckpointStats::default(),
                result: None,
            });
        }
        failures.iter().map(|(_, cause)| cause.message.clone()).collect()
    }

    #[test]
    fn an_attempt_has_one_entry_with_its_best_cause() {
        let reports = [(Restarting, 0, "echo"), (Restarting, 1, "lost"), (Running, 1, "lost")];
        assert_eq!(history(&reports), ["lost"]);
    }

    #[test]
    fn the_same_cause_counts_again_even_if_reports_were_skipped() {
        let (first, second) = ((Running, 1, "no"), (Restarting, 1, "no"));
        assert_eq!(history(&[first, second, (Running, 2, "no"), (Running, 3, "no")]), ["no"; 3]);
    }
}
