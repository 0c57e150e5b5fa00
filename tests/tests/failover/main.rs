//! A job on YARN loses workers, masters and Hadoop's daemons, and its output stays exact.

#![allow(clippy::unwrap_used)]

mod masters;
mod workers;
