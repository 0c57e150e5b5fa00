//! The client's side: steps 1 to 3 of the flow.

mod descriptor;
mod election;
mod executable;
mod gc;
mod queue;
mod ship;
mod staging;
mod staging_tags;
mod submission;
mod uploader;

pub use descriptor::{JobFiles, PreparedCluster, UploadedCluster, YarnClusterDescriptor};
pub use executable::remote_executable;
pub use gc::{Leftover, LeftoverKind};
pub(crate) use ship::{OUR_PREFIX, is_uploaded};
pub(crate) use staging::create_private;
pub use staging_tags::is_own_tag;
pub use uploader::UploadProgress;
pub(crate) use uploader::{SHIP_DIRECTORY, USES_PREFIX};
