//! YARN's ids, as it prints them and as it sends them.

use std::fmt;
use std::str::FromStr;

use crate::proto;

/// A container's number takes the low bits of its id, and the ResourceManager's epoch the rest.
const CONTAINER_NUMBER_BITS: u32 = 40;

/// Names an application, such as `application_1700000000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    /// When the ResourceManager started, in milliseconds since 1970.
    pub cluster_timestamp: u64,
    /// Counts applications since then, from 1.
    pub sequence: u32,
}

/// Names one run of an application's master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    /// The application.
    pub application: ApplicationId,
    /// Counts its attempts, from 1.
    pub number: u32,
}

/// Names a container, such as `container_e02_1700000000000_0001_01_000003`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    /// The attempt that the container was granted to.
    pub attempt: AttemptId,
    id: u64,
}

/// Text that is not the id that it should be.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a YARN id like {example}")]
pub struct ParseIdError {
    text: String,
    example: &'static str,
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.sequence)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AttemptId { application, number: attempt } = self.attempt;
        let ApplicationId { cluster_timestamp, sequence } = application;
        let number = self.id % (1 << CONTAINER_NUMBER_BITS);
        match self.id >> CONTAINER_NUMBER_BITS {
            0 => f.write_str("container")?,
            epoch => write!(f, "container_e{epoch:02}")?,
        }
        write!(f, "_{cluster_timestamp}_{sequence:04}_{attempt:02}_{number:06}")
    }
}

impl FromStr for ApplicationId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = match text.split('_').collect::<Vec<_>>()[..] {
            ["application", timestamp, sequence] => application(timestamp, sequence),
            _ => None,
        };
        id.ok_or_else(|| ParseIdError {
            text: text.into(),
            example: "application_1700000000000_0001",
        })
    }
}

impl FromStr for ContainerId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let example = "container_1700000000000_0001_01_000001";
        container(text).ok_or_else(|| ParseIdError { text: text.into(), example })
    }
}

fn application(timestamp: &str, sequence: &str) -> Option<ApplicationId> {
    Some(ApplicationId {
        cluster_timestamp: timestamp.parse().ok()?,
        sequence: sequence.parse().ok()?,
    })
}

fn container(text: &str) -> Option<ContainerId> {
    let rest = text.strip_prefix("container_")?;
    let (epoch, rest) = rest.strip_prefix('e').map_or(Some(("0", rest)), |r| r.split_once('_'))?;
    let [timestamp, sequence, attempt, number] = rest.split('_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let number = number.parse::<u64>().ok().filter(|n| n >> CONTAINER_NUMBER_BITS == 0)?;
    let application = application(timestamp, sequence)?;
    Some(ContainerId {
        attempt: AttemptId { application, number: attempt.parse().ok()? },
        id: epoch.parse::<u64>().ok()?.checked_mul(1 << CONTAINER_NUMBER_BITS)? | number,
    })
}

impl ApplicationId {
    pub(super) fn decode(id: proto::ApplicationId) -> Self {
        Self {
            cluster_timestamp: id.cluster_timestamp.cast_unsigned(),
            sequence: id.id.cast_unsigned(),
        }
    }

    pub(super) fn encode(self) -> proto::ApplicationId {
        proto::ApplicationId {
            id: self.sequence.cast_signed(),
            cluster_timestamp: self.cluster_timestamp.cast_signed(),
        }
    }
}

impl AttemptId {
    pub(super) fn decode(id: proto::AttemptId) -> Self {
        Self {
            application: ApplicationId::decode(id.application),
            number: id.attempt.cast_unsigned(),
        }
    }

    pub(super) fn encode(self) -> proto::AttemptId {
        proto::AttemptId {
            application: self.application.encode(),
            attempt: self.number.cast_signed(),
        }
    }
}

impl ContainerId {
    pub(super) fn decode(id: proto::ContainerId) -> Self {
        Self { attempt: AttemptId::decode(id.attempt), id: id.id.cast_unsigned() }
    }

    pub(super) fn encode(self) -> proto::ContainerId {
        proto::ContainerId { attempt: self.attempt.encode(), id: self.id.cast_signed() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_print_as_they_were_parsed() {
        for text in ["application_17_0001", "application_1700000000000_12345"] {
            assert_eq!(text.parse::<ApplicationId>().unwrap().to_string(), text);
        }
        for text in ["container_17_0001_01_000001", "container_e117_17_12345_100_1234567"] {
            assert_eq!(text.parse::<ContainerId>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn the_epoch_takes_the_high_bits() {
        let id: ContainerId = "container_e02_17_0001_03_000004".parse().unwrap();
        assert_eq!((id.encode().id, id.attempt.number), (2 << 40 | 4, 3));
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in ["", "application_1", "application_1_x", "application_1_2_3", "job_1_2"] {
            assert!(text.parse::<ApplicationId>().is_err(), "{text}");
        }
        for text in ["container_e1", "container_1_1_1", "container_e99999999_1_1_1_1"] {
            assert!(text.parse::<ContainerId>().is_err(), "{text}");
        }
    }
}
