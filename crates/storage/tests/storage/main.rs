//! The crate as its callers see it, on local files and on a real HDFS.

#![allow(clippy::unwrap_used)]

mod contract;
mod fence;
mod formats;
mod hdfs;
mod samples;
