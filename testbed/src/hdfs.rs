//! The file system, through WebHDFS.

use std::fs;
use std::path::Path;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::http::{self, HttpError, require};
use crate::{Testbed, unique_name};

/// The testbed's file system, seen as its superuser. Paths are absolute and literal, as in `/a/b`.
/// A call that fails panics.
#[derive(Clone, Copy, Debug)]
pub struct Hdfs<'a> {
    pub(crate) bed: &'a Testbed,
    pub(crate) web: &'a str,
    pub(crate) file_system: &'a str,
    pub(crate) user: &'a str,
}

/// A file or a directory.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileStatus {
    /// Its absolute path.
    #[serde(rename = "pathSuffix")]
    pub path: String,
    /// Whether it is a directory.
    #[serde(rename = "type", deserialize_with = "is_directory")]
    pub is_dir: bool,
    /// Its size in bytes.
    pub length: u64,
    /// Its mode, such as `0o700`.
    #[serde(deserialize_with = "octal")]
    pub permission: u32,
    /// The user who owns it.
    pub owner: String,
    /// How many copies it should have.
    pub replication: u16,
    /// When it last changed, in milliseconds since 1970.
    pub modification_time: u64,
    /// Its inode, which a rename keeps and a new upload does not.
    pub file_id: u64,
}

impl FileStatus {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn parse(reply: &Value, asked: &str) -> Result<Self, HttpError> {
        let mut status = Self::deserialize(reply)?;
        status.path = match status.path.as_str() {
            "" => asked.to_owned(),
            name => format!("{}/{name}", asked.trim_end_matches('/')),
        };
        Ok(status)
    }
}

impl Hdfs<'_> {
    /// A path that no other test uses. Nothing is there yet.
    pub fn unique_path(&self, label: &str) -> String {
        format!("/tmp/{}", unique_name(label))
    }

    /// `path` with the scheme and the NameNode's address before it.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.file_system)
    }

    /// The home directory of the [client's user](Testbed::client_user).
    pub fn home(&self) -> String {
        format!("/user/{}", self.bed.client_user())
    }

    /// Creates or replaces a file, and creates its parents.
    #[track_caller]
    pub fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        let target = require(self.call(Method::PUT, path, "CREATE&overwrite=true&noredirect=true"));
        let data_node = target["Location"].as_str().expect("the NameNode names a DataNode");
        require(self.send(Method::PUT, data_node, contents.as_ref().to_vec()));
    }

    /// A file's contents.
    #[track_caller]
    pub fn read(&self, path: &str) -> Vec<u8> {
        require(self.send(Method::GET, &self.operation(path, "OPEN"), Vec::new()))
    }

    /// Copies every file under `directory` to the same place under `local`.
    #[track_caller]
    pub fn download(&self, directory: &str, local: &Path) {
        for file in self.files_under(directory) {
            let copy = local.join(&file.path[directory.len() + 1..]);
            let parent = copy.parent().expect("the copy is inside a directory");
            fs::create_dir_all(parent).expect("the local directory can be created");
            fs::write(copy, self.read(&file.path)).expect("the local file can be written");
        }
    }

    /// Creates a directory and its parents.
    #[track_caller]
    pub fn create_dir(&self, path: &str) {
        require(self.call(Method::PUT, path, "MKDIRS"));
    }

    /// Removes a file or a tree, if it is there.
    #[track_caller]
    pub fn remove(&self, path: &str) {
        require(self.call(Method::DELETE, path, "DELETE&recursive=true"));
    }

    /// Moves a file or a directory.
    #[track_caller]
    pub fn rename(&self, from: &str, to: &str) {
        let operation = format!("RENAME&destination={}", escape(to));
        let reply = require(self.call(Method::PUT, from, &operation));
        assert_eq!(reply["boolean"], true, "{from} cannot be renamed to {to}");
    }

    /// Sets a mode, such as `0o700`.
    #[track_caller]
    pub fn set_permission(&self, path: &str, mode: u32) {
        require(self.call(Method::PUT, path, &format!("SETPERMISSION&permission={mode:o}")));
    }

    /// Gives a file or directory to another user.
    #[track_caller]
    pub fn set_owner(&self, path: &str, owner: &str) {
        require(self.call(Method::PUT, path, &format!("SETOWNER&owner={}", escape(owner))));
    }

    /// Whether anything is at `path`.
    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        self.status(path).is_some()
    }

    /// What is at `path`.
    #[track_caller]
    pub fn status(&self, path: &str) -> Option<FileStatus> {
        match self.call(Method::GET, path, "GETFILESTATUS") {
            Err(HttpError::Refused { status: StatusCode::NOT_FOUND, .. }) => None,
            reply => Some(require(FileStatus::parse(&require(reply)["FileStatus"], path))),
        }
    }

    /// A directory's entries, hidden ones included, by name.
    #[track_caller]
    pub fn list(&self, directory: &str) -> Vec<FileStatus> {
        let reply = require(self.call(Method::GET, directory, "LISTSTATUS"));
        let entries =
            reply["FileStatuses"]["FileStatus"].as_array().expect("a listing is an array");
        require(entries.iter().map(|entry| FileStatus::parse(entry, directory)).collect())
    }

    /// The files at any depth under a directory, hidden ones included, by name.
    #[track_caller]
    pub fn files_under(&self, directory: &str) -> Vec<FileStatus> {
        let files = |e: FileStatus| if e.is_dir { self.files_under(&e.path) } else { vec![e] };
        self.list(directory).into_iter().flat_map(files).collect()
    }

    pub(crate) fn live_data_nodes(&self) -> Option<u64> {
        let url = format!("{}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", self.web);
        self.bed.as_client(|| http::get_json(&url)).ok()?["beans"][0]["NumLiveDataNodes"].as_u64()
    }

    /// Creates what an administrator would have.
    pub(crate) fn create_homes(&self) -> Result<(), HttpError> {
        self.call(Method::PUT, &format!("/user/{}", self.user), "MKDIRS")?;
        self.call(Method::PUT, "/tmp", "MKDIRS&permission=1777").map(drop)
    }

    fn call(&self, method: Method, path: &str, operation: &str) -> Result<Value, HttpError> {
        let reply = self.send(method, &self.operation(path, operation), Vec::new())?;
        Ok(if reply.is_empty() { Value::Null } else { serde_json::from_slice(&reply)? })
    }

    fn send(&self, method: Method, url: &str, body: Vec<u8>) -> Result<Vec<u8>, HttpError> {
        self.bed.as_client(|| http::send(method, url, body))
    }

    fn operation(&self, path: &str, operation: &str) -> String {
        let (path, user) = (escape(path), escape(self.user));
        format!("{}/webhdfs/v1{path}?user.name={user}&op={operation}", self.web)
    }
}

/// Escapes more than a URL needs, because the NameNode gives `;` and `+` meanings of their own.
fn escape(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

fn is_directory<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(String::deserialize(input)? == "DIRECTORY")
}

fn octal<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    u32::from_str_radix(&String::deserialize(input)?, 8).map_err(serde::de::Error::custom)
}
