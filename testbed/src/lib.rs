//! Apache's real HDFS and YARN daemons, on loopback or on several hosts, for tests and for play.
//!
//! This crate is internal. It depends on no other Yarnflow crate and looks at the cluster through
//! WebHDFS, the ResourceManager's REST interface and `/proc`, none of which the product uses, so
//! what it sees is independent evidence. It needs Linux, Java 17 and Maven.
//!
//! ```no_run
//! let bed = yarnflow_testbed::Testbed::from_env();
//! let path = bed.hdfs().unique_path("greeting");
//! bed.hdfs().put(&path, "hello");
//! assert_eq!(bed.hdfs().read(&path), b"hello");
//! ```
//!
//! Starting and stopping return errors. Looking at a cluster panics when the cluster does not
//! answer, as an assertion would. Every call blocks, and may be made from an async test.
//!
//! # What it hides
//!
//! On loopback all nodes share one file system and every container runs as the user who started
//! the testbed, so a local path or a missing permission goes unnoticed. The ResourceManager allows
//! 10 attempts, where Hadoop's default is 2. [`Options::hosts`] hides none of this but the part of
//! the file system that anyone may read. Log aggregation is off.

mod binary;
mod brokers;
mod cache;
mod clean_up;
mod container;
mod daemon;
mod error;
mod fair_scheduler;
mod flink;
mod ha;
mod hadoop;
mod hdfs;
mod hosts;
mod http;
mod java;
mod kafka;
mod kerberos;
mod kms;
mod layout;
mod options;
mod oracle;
mod place;
mod ports;
mod process;
mod pyarrow;
mod restart;
mod second_cluster;
mod sites;
mod temporary;
mod testbed;
mod unique;
mod wait;
mod web;
mod yarn;
mod zookeeper;

pub use binary::{BINARIES_VARIABLE, binary, debug_binary};
pub use cache::cache_dir;
pub use clean_up::clean_up;
pub use container::Container;
pub use error::Error;
pub use fair_scheduler::NO_SUCH_QUEUE;
pub use flink::Flink;
pub use ha::Pair;
pub use hdfs::{FileStatus, Hdfs};
pub use hosts::{Host, can_make_hosts};
pub use kafka::Broker;
pub use kerberos::{REALM, has_kerberos};
pub use options::Options;
pub use oracle::{java_with_hadoop, java_with_hive};
pub use process::Process;
pub use pyarrow::Pyarrow;
pub use rustix::process::Signal;
pub use sites::PLACED_IN_ETL;
pub use temporary::TemporaryTestbed;
pub use testbed::Testbed;
pub use unique::unique_name;
pub use wait::wait_for;
pub use yarn::{Application, Yarn};
pub use zookeeper::ZooKeeper;
