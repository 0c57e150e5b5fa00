//! Jobs on a cluster of several hosts, of which some fail.

mod chaos;
mod lost_host;
