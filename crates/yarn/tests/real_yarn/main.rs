//! Deploys on real HDFS and YARN.
//!
//! Shell scripts stand in for the executables. The testbed's nodes share this machine, so a test
//! plays the master itself, with the context of the container that YARN started for it.

#![cfg(test)]

mod deploy;
mod fixture;
mod full;
mod refusals;
mod workers;
