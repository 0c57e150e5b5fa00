//! The client's side: steps 1 to 3 of the flow.

mod descriptor;
mod executable;
pub(crate) mod job_directory;
mod ship;
mod staging;
mod submission;
mod uploader;

pub use descriptor::{JobFiles, PreparedCluster, YarnClusterDescriptor};
pub use uploader::UploadProgress;
