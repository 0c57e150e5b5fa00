//! Lists a directory a page at a time.

use async_recursion::async_recursion as boxed;

use super::HdfsClient;
use crate::proto::hdfs::{ListingRequest, ListingResponse, listing_response};
use crate::{Error, RemoteError};

const DIRECTORY: i32 = 1;

/// A file or a directory in a listing.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Empty if the listed path is this file itself.
    pub name: String,
    /// The number of its inode, which a rename keeps and no other file ever gets.
    pub id: Option<u64>,
    /// Whether it is a directory.
    pub is_dir: bool,
    /// Of an open file, this may lack the last block.
    pub length: u64,
    /// In milliseconds since 1970.
    pub modified: u64,
    /// Its permission bits.
    pub mode: u32,
    /// Whether a writer has the file open, if the listing was asked for that.
    pub is_open: Option<bool>,
}

/// Consecutive entries, in the order of their names.
#[derive(Clone, Debug)]
pub struct Page {
    /// As many as the NameNode's `dfs.ls.limit` allows.
    pub entries: Vec<Entry>,
    /// Whether the directory has none after these.
    pub is_last: bool,
}

impl HdfsClient {
    /// The first entries of `path` whose names follow `after`. To tell which files are open, the
    /// NameNode has to locate their blocks.
    #[boxed]
    pub async fn list(&self, path: &str, after: &str, finds_open: bool) -> Result<Page, Error> {
        let request =
            ListingRequest { path: path.into(), after: after.into(), locates: finds_open };
        let ListingResponse { page } = self.call("getListing", &request).await?;
        let missing = || RemoteError::new("FileNotFoundException".into(), "no such file");
        let listing_response::Page { entries, remaining } = page.ok_or_else(missing)?;
        let entry = |entry: listing_response::Entry| Entry {
            name: String::from_utf8_lossy(&entry.name).into(),
            id: entry.id.filter(|&id| id != 0),
            is_dir: entry.kind == DIRECTORY,
            length: entry.length,
            modified: entry.modified,
            mode: entry.permission.mode & 0o7777,
            is_open: entry.blocks.map(|blocks| blocks.is_open),
        };
        let is_last = remaining == 0 || entries.is_empty();
        Ok(Page { entries: entries.into_iter().map(entry).collect(), is_last })
    }
}
