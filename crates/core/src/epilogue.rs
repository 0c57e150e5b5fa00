//! What a job's user must hear at its end, however it ended.

use serde::{Deserialize, Serialize};

const STOPPED_AT: &str = "Stopped with the savepoint ";
const DROPPED: &str = "\nLate records that were dropped: ";
const CHECKPOINT: &str = "\nThe checkpoint to resume from: ";

/// What a job has lost and what it has left.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Epilogue {
    /// How many late records it dropped up to its last checkpoint.
    pub dropped_records: u64,
    /// The URL of the checkpoint or savepoint from which a job that did not finish can resume.
    pub checkpoint: Option<String>,
    /// The URL of the savepoint at which it was stopped.
    pub savepoint: Option<String>,
}

impl Epilogue {
    /// Adds lines to YARN's diagnostics, which are all that a client finds once the master is gone.
    pub fn append_to(&self, diagnostics: &mut String) {
        if let Some(savepoint) = &self.savepoint {
            *diagnostics += &format!("{STOPPED_AT}{savepoint}");
        }
        if self.dropped_records > 0 {
            *diagnostics += &format!("{DROPPED}{}", self.dropped_records);
        }
        if let Some(checkpoint) = &self.checkpoint {
            *diagnostics += &format!("{CHECKPOINT}{checkpoint}");
        }
    }

    /// Takes those lines off the end of `diagnostics` again. YARN may have put text of its own first.
    pub fn split_off(diagnostics: &mut &str, has_succeeded: bool) -> Self {
        let mut last_line = |label| {
            let (rest, value) = diagnostics.rsplit_once(label)?;
            (!value.contains('\n')).then(|| {
                *diagnostics = rest;
                value
            })
        };
        let checkpoint = last_line(CHECKPOINT).map(String::from);
        let dropped_records = last_line(DROPPED).and_then(|count| count.parse().ok()).unwrap_or(0);
        // The message of a failure may quote anything.
        let savepoint = has_succeeded.then(|| last_line(STOPPED_AT)).flatten().map(String::from);
        Self { dropped_records, checkpoint, savepoint }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epilogue_comes_off_the_diagnostics_as_it_went_on() {
        for (dropped_records, checkpoint) in
            [(0, None), (7, None), (0, Some("/a b")), (7, Some("/c"))]
        {
            let epilogue = Epilogue {
                dropped_records,
                checkpoint: checkpoint.map(String::from),
                savepoint: None,
            };
            for cause in ["", "it failed\nbadly"] {
                let mut diagnostics = cause.to_owned();
                epilogue.append_to(&mut diagnostics);
                let mut rest = diagnostics.as_str();
                assert_eq!((&Epilogue::split_off(&mut rest, false), rest), (&epilogue, cause));
            }
        }
    }

    #[test]
    fn a_savepoint_is_found_after_any_text_but_not_in_a_failure() {
        let stopped =
            Epilogue { savepoint: Some("/s".into()), dropped_records: 7, checkpoint: None };
        let mut diagnostics = "Attempt recovered after RM restart".to_owned();
        stopped.append_to(&mut diagnostics);
        assert_eq!(Epilogue::split_off(&mut diagnostics.as_str(), true), stopped);
        assert_eq!(Epilogue::split_off(&mut diagnostics.as_str(), false).savepoint, None);
    }
}
