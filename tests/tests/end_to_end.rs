//! The end-to-end tests. They are one program, so that the libraries are compiled and linked once,
//! and no thread idles while the last test of a subject runs.

#![cfg(test)]
#![allow(clippy::unwrap_used, reason = "tests")]

mod clients;
mod commands;
mod failover;
mod formats;
mod hdfs;
#[cfg(feature = "kafka")]
mod hosts;
#[cfg(feature = "kafka")]
mod kafka;
mod kerberos;
mod memory;
mod monitoring;
mod streaming;
mod submission;
