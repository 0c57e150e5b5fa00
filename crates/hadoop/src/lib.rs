//! Hadoop's own wire: site configuration, credentials, IPC, SASL, HDFS's blocks and YARN's
//! three protocols.
//!
//! This crate is internal to Yarnflow and promises no stable API. It knows nothing of jobs.
//!
//! - Every client acts as an explicit [`Login`], so one process can serve many users.
//! - A site that asks for Kerberos or for protection never gets less.
//! - Every call has a deadline, and its retries a bound. Dropping a call's future is safe.
//! - Wire messages stay inside: callers see plain records.
//! - No password or token appears in a `Debug` print or an error.

mod address;
mod configuration;
mod credentials;
mod error;
mod failover;
mod hdfs;
mod ipc;
mod kerberos;
mod kerberos_error;
mod login;
mod token_service;
mod web;
mod yarn;

#[allow(unreachable_pub, reason = "generated")]
mod proto {
    include!("../proto/generated/hadoop.rs");

    pub mod hdfs {
        include!("../proto/generated/hadoop.hdfs.rs");
    }
}

pub use address::Address;
pub use configuration::{ConfigError, Configuration};
pub use credentials::{Credentials, Terms, Token};
pub use error::{Error, RemoteError, RemoteErrorKind};
pub use hdfs::{
    Entry, FileOptions, FileReader, FileWriter, HdfsClient, HdfsOptions, Kms, NameNodes, Page,
};
pub use ipc::Protection;
#[cfg(any(test, feature = "fuzzing"))]
pub use ipc::fuzzing;
pub use kerberos::{AuthToLocal, Context as KerberosContext, Kerberos};
pub use kerberos_error::KerberosError;
pub use login::{Login, LoginOptions, Proof, current_user};
pub use web::{KeyStore, WebClient, negotiate};
pub use yarn::attempts::AttemptReport;
pub use yarn::client::{
    ApplicationFilter, ApplicationReport, ApplicationState, NewApplication, Node,
    ResourceManagerClient, Submission,
};
pub use yarn::ids::{ApplicationId, AttemptId, ContainerId, ParseIdError};
pub use yarn::launch::{Acls, LaunchContext, LocalResource, ResourceKind, ResourceUrl, Visibility};
pub use yarn::node_manager::NodeManagerClient;
pub use yarn::proxy::{MasterStores, WebProxy};
pub use yarn::queues::Queue;
pub use yarn::records::{Container, ContainerStatus, FinalStatus, NodeDeparture, Resource};
pub use yarn::scheduler::{
    AllocateRequest, Allocation, Ask, Registration, RequestId, ResponseId, SchedulerClient,
};
