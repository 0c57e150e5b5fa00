//! The fencing token.

use std::fmt;
use std::str::FromStr;

use crate::ParseIdError;

/// Names one master of a job, and orders it among the others: receivers refuse a lower epoch.
///
/// On YARN it is the application attempt. A local cluster uses its start time as `cluster`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch {
    /// When the cluster started, in milliseconds since 1970.
    pub cluster: u64,
    /// The application's number on that cluster.
    pub application: u32,
    /// The application's attempt, from 1.
    pub attempt: u32,
}

impl Epoch {
    /// Whether this is a later attempt of the same application as `earlier`.
    pub fn succeeds(self, earlier: Self) -> bool {
        (Self { attempt: 0, ..self }..self).contains(&earlier)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.cluster, self.application, self.attempt)
    }
}

impl FromStr for Epoch {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let parse = || {
            let (cluster, rest) = text.split_once('-')?;
            let (application, attempt) = rest.split_once('-')?;
            Some(Self {
                cluster: cluster.parse().ok()?,
                application: application.parse().ok()?,
                attempt: attempt.parse().ok()?,
            })
        };
        parse().ok_or_else(|| ParseIdError::new(text, "an epoch (CLUSTER-APPLICATION-ATTEMPT)"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_application_outranks_every_attempt_of_an_earlier_one() {
        let [first, retried, next] =
            ["5-9-1", "5-9-10", "5-10-1"].map(|text| text.parse::<Epoch>().unwrap());
        assert!(first < retried && retried < next);
        assert_eq!(retried.to_string(), "5-9-10");
    }
}
