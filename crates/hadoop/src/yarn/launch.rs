//! What a NodeManager needs to start a container.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::proto::launch_context::acl::Access;
use crate::proto::launch_context::{Acl, NamedResource, Variable};
use crate::proto::local_resource;
use crate::{Credentials, proto};

/// The files, environment and command of a container.
///
/// YARN pastes names, values and the command into a shell script **without escaping them**, after
/// rewriting `{{`, `}}`, `<LOG_DIR>` and `<CPS>`. Anyone who can read the container's log
/// directory can read that script.
#[derive(Clone, Default)]
pub struct LaunchContext {
    /// By the path that each gets in the working directory.
    pub resources: BTreeMap<String, LocalResource>,
    /// Each becomes `export NAME="VALUE"`.
    pub environment: BTreeMap<String, String>,
    /// Becomes `exec /bin/bash -c "COMMAND"`.
    pub command: String,
    /// Become the file that `HADOOP_TOKEN_FILE_LOCATION` names.
    pub credentials: Credentials,
    /// Who else may see and kill the application.
    pub acls: Acls,
}

/// Access lists in Hadoop's form: `user1,user2 group1,group2`, or `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acls {
    /// Who may see the report and the logs.
    pub view: Option<String>,
    /// Who may kill.
    pub modify: Option<String>,
}

/// A file that the NodeManager downloads before the start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalResource {
    /// Where the NodeManager fetches the resource from.
    pub url: ResourceUrl,
    /// Its length in bytes.
    pub size: u64,
    /// Its modification time in milliseconds since 1970. Any other fails the download.
    pub modified_ms: u64,
    /// Whether it is unpacked.
    pub kind: ResourceKind,
    /// Who shares the node's copy.
    pub visibility: Visibility,
}

/// A location in a Hadoop file system. No part is percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceUrl {
    /// Such as `hdfs`.
    pub scheme: String,
    /// A NameNode or a name service.
    pub host: Option<String>,
    /// A name service has none.
    pub port: Option<u16>,
    /// Absolute.
    pub path: String,
}

/// What the NodeManager does with a download.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResourceKind {
    /// Keeps it, read-only and executable.
    File,
    /// Unpacks it into a directory, as the suffix of its URL says.
    Archive,
}

/// Who shares a node's copy of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visibility {
    /// All users. Everyone must be able to read the source.
    Public,
    /// The applications of one user.
    Private,
    /// The containers of one application.
    Application,
}

impl LaunchContext {
    pub(super) fn encode(&self) -> proto::LaunchContext {
        let resource = |(name, resource): (&String, &LocalResource)| NamedResource {
            name: name.clone(),
            resource: resource.encode(),
        };
        let variable = |(name, value)| Variable { name, value };
        let acl = |(access, acl): (Access, &Option<String>)| {
            Some(Acl { access: access.into(), acl: acl.clone()? })
        };
        let acls = [(Access::View, &self.acls.view), (Access::Modify, &self.acls.modify)];
        proto::LaunchContext {
            resources: self.resources.iter().map(resource).collect(),
            credentials: Some(self.credentials.encode()),
            environment: self.environment.clone().into_iter().map(variable).collect(),
            command: vec![self.command.clone()],
            acls: acls.into_iter().filter_map(acl).collect(),
        }
    }
}

/// Leaves out the environment and the command, where users put secrets.
impl fmt::Debug for LaunchContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchContext").field("resources", &self.resources).finish_non_exhaustive()
    }
}

impl LocalResource {
    fn encode(&self) -> proto::LocalResource {
        let ResourceUrl { scheme, host, port, path } = self.url.clone();
        let kind = match self.kind {
            ResourceKind::File => local_resource::Type::File,
            ResourceKind::Archive => local_resource::Type::Archive,
        };
        let visibility = match self.visibility {
            Visibility::Public => local_resource::Visibility::Public,
            Visibility::Private => local_resource::Visibility::Private,
            Visibility::Application => local_resource::Visibility::Application,
        };
        proto::LocalResource {
            // An absent port would be read as port 0.
            url: local_resource::Url { scheme, host, port: port.map_or(-1, i32::from), file: path },
            size: self.size.cast_signed(),
            timestamp: self.modified_ms.cast_signed(),
            r#type: kind.into(),
            visibility: visibility.into(),
        }
    }
}
