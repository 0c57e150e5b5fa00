//! Deploys a job's cluster, and then its workers, on YARN.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! A client uses [`YarnClusterDescriptor`] to submit, and [`YarnApplication`] to watch and kill.
//! The master that YARN starts loads its [`MasterContext`] and registers an [`ApplicationMaster`],
//! which turns the ResourceManager's worker commands into containers. A worker uses an
//! [`AttemptClient`] to have a silent master replaced.
//!
//! - All that can be refused is refused before anything is written.
//! - An aborted deployment leaves only the shared executables, which others may be using.
//! - An uploaded file is never changed, so each container of a job starts with that job's build.
//! - Users' names and values reach a container byte for byte, and stay out of YARN's launch script.

pub mod relay;

mod account;
mod application;
mod attempts;
mod deploy;
mod description;
mod directories;
mod ending;
mod error;
mod launch;
mod master;
mod specification;
mod tokens;

pub use application::YarnApplication;
pub use attempts::AttemptClient;
pub use deploy::{
    JobFiles, Leftover, LeftoverKind, PreparedCluster, UploadProgress, UploadedCluster,
    YarnClusterDescriptor, is_own_tag, remote_executable,
};
pub use description::Description;
pub use ending::Ending;
pub use error::Error;
pub use master::{ApplicationMaster, MasterContext, MasterPorts, WebTerms};
pub use specification::ClusterSpecification;
pub use tokens::{SealedTokens, TokenKeeper};
pub use yarnflow_hadoop::{
    Address, ApplicationFilter, ApplicationId, ApplicationReport, ApplicationState, FinalStatus,
    Resource,
};
