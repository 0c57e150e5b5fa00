//! Replaces a job by a new build of it, or by itself with other settings.
//!
//! An upgrade stages both builds, and then lives in its record: the [machine] says which phase follows
//! which, and any number of clients may work on a phase at once. Each step can be repeated. The stop
//! has the upgrade's own trigger id, and each build is deployed under a request id of its own.

mod builds;
mod driver;
mod interruption;
mod machine;
mod proposal;
mod record;
mod trial_period;

pub(crate) use self::driver::{Completion, Driver, conclude};
pub(crate) use self::interruption::{end_job, is_open};
pub(crate) use self::proposal::{Changes, Proposal};
