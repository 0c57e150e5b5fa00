//! The names of jobs, applications and requests.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::{Error, ErrorKind};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(de::Error::custom)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                text.parse().map(Self).map_err(|error| Error::wrap(ErrorKind::Configuration, error))
            }
        }
    };
}

id! {
    /// Names one submission of a job. It is written as 32 hexadecimal digits.
    JobId(yarnflow_core::JobId)
}

id! {
    /// Names a YARN application. Store its text to attach to the job later.
    ///
    /// ```
    /// let id: yarnflow_client::ApplicationId = "application_1700000000000_0042".parse()?;
    /// assert_eq!(id.to_string(), "application_1700000000000_0042");
    /// # Ok::<(), yarnflow_client::Error>(())
    /// ```
    ApplicationId(yarnflow_hadoop::ApplicationId)
}

id! {
    /// Names a request for a savepoint.
    TriggerId(yarnflow_core::TriggerId)
}
