//! The names of jobs, operators, workers, slots and checkpoints.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Text that is not the id that it should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct ParseIdError {
    text: String,
    expected: &'static str,
}

impl ParseIdError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

/// Defines a 128-bit id that is written as 32 hexadecimal digits, as Flink's are.
macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(u128);

        impl $name {
            /// The id with these bits.
            pub const fn from_bits(bits: u128) -> Self {
                Self(bits)
            }

            /// The bits of this id.
            pub const fn to_bits(self) -> u128 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:032x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                let mut bytes = [0; 16];
                hex::decode_to_slice(text, &mut bytes)
                    .map_err(|_| ParseIdError::new(text, $expected))?;
                Ok(Self(u128::from_be_bytes(bytes)))
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = ParseIdError;

            fn try_from(text: String) -> Result<Self, ParseIdError> {
                text.parse()
            }
        }
    };
}

/// Defines an id that its owner counts upwards.
macro_rules! counted_id {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(
            Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $int);

        impl $name {
            /// The id after this one.
            #[must_use]
            pub const fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

hex_id! {
    /// Names one submission of a job.
    JobId, "a job id (32 hexadecimal digits)"
}

impl JobId {
    /// An id that no other job has.
    pub fn random() -> Self {
        Self(u128::from_be_bytes(random_bytes()))
    }
}

hex_id! {
    /// Names a savepoint, stop or disposal that was asked for over REST.
    TriggerId, "a trigger id (32 hexadecimal digits)"
}

impl TriggerId {
    /// An id that no other operation has.
    pub fn random() -> Self {
        Self(u128::from_be_bytes(random_bytes()))
    }
}

hex_id! {
    /// Names an operator across versions of a job. State is filed under it.
    OperatorId, "an operator id (32 hexadecimal digits)"
}

hex_id! {
    /// Names one lease of a slot. The SlotManager builds it from its epoch and a counter.
    AllocationId, "an allocation id (32 hexadecimal digits)"
}

counted_id! {
    /// Names a checkpoint or savepoint. Later ones have higher ids, also after a restore.
    CheckpointId(u64)
}

counted_id! {
    /// Counts the times that one master has deployed the job. A failure restarts every task, so
    /// all tasks share it.
    Attempt(u32)
}

/// Names a worker process. On YARN it is the container id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(pub String);

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_id_is_32_digits_and_reads_back() {
        let id = JobId::from_bits(0xab);
        assert_eq!(id.to_string(), "000000000000000000000000000000ab");
        assert_eq!(id.to_string().parse(), Ok(id));
    }

    #[test]
    fn a_short_job_id_is_refused() {
        let error = "ab".parse::<JobId>().unwrap_err();
        assert_eq!(error.to_string(), "`ab` is not a job id (32 hexadecimal digits)");
    }
}
