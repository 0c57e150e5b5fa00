//! Deploys, watches and stops Yarnflow jobs, on YARN or on this machine.
//!
//! The `yarnflow` command is a thin layer over this crate, which is made to be embedded:
//!
//! - It runs on your tokio runtime, with I/O and time enabled. Its futures are `Send`, and safe to
//!   drop.
//! - [`Client`] and [`JobHandle`] are cheap to clone. There is no global state, so one process can
//!   act for many users and clusters.
//! - An [`Error`] has a [kind](Error::kind), and says whether a [retry](Error::is_retryable) is
//!   safe. A job that cannot be reached is never reported as failed.
//! - It links neither the engine nor a job's code: it runs the job's executable to get its plan.
//!
//! ```no_run
//! use yarnflow_client::{Client, Job, Target};
//!
//! # async fn example() -> yarnflow_client::Result<()> {
//! let client = Client::builder().hadoop_conf_dir("/etc/hadoop/conf").user("etl").build()?;
//! let job = Job::named("/opt/yarnflow/taskexecutor", "wordcount")
//!     .args(["--input", "hdfs:///in", "--output", "hdfs:///out"])
//!     .target(Target::YarnPerJob)
//!     .parallelism(4);
//!
//! let handle = client.deploy(job).await?;
//! let result = handle.wait().await?;
//! println!("the job {result}");
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "testing")]
pub mod testing;

mod access;
mod backend;
mod background;
mod client;
mod config_file;
mod context;
mod credentials;
mod deployment;
mod diagnosis;
mod error;
mod event;
mod executable;
mod executables;
mod gc;
mod handle;
mod ids;
mod job;
mod job_client;
mod key;
mod launch;
mod listing;
mod logs;
mod monitoring;
mod pace;
mod plan;
mod planner;
mod preflight;
mod preparation;
mod rest;
mod sandbox;
mod savepoint;
mod scratch;
mod status;
mod submission;
mod upgrade;
mod upgrading;

pub use client::{Client, ClientBuilder};
pub use credentials::RestCredentials;
pub use deployment::Deployment;
pub use diagnosis::{Diagnosis, Finding, FindingKind};
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use gc::{Garbage, GarbageKind};
pub use handle::JobHandle;
pub use ids::{ApplicationId, JobId, TriggerId};
pub use job::{Job, Start, Target};
pub use listing::{JobFilter, JobSummary};
pub use logs::LogLines;
pub use monitoring::{Checkpoint, Checkpoints, Failure, Metrics, TriggerOutcome, VertexMetrics};
pub use plan::Plan;
pub use status::{JobResult, JobStatus};
pub use upgrading::{Upgrade, UpgradeResult, Upgrading};
