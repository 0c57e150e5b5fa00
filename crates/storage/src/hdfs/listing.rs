//! Listings, which hdfs-native gives without ids and cannot start at a name.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use yarnflow_hadoop::{Entry, HdfsClient, Page};

use crate::error::Fault;
use crate::file_system::Entries;
use crate::{ErrorKind, Scan, Status, StoragePath};

struct Listing {
    client: Arc<HdfsClient>,
    there: String,
    directory: StoragePath,
    prefix: String,
    finds_open: bool,
    /// The name after which the next page starts, if there is one.
    after: Option<String>,
}

/// Lists `directory`, whose path on the cluster is `there`.
pub(super) async fn scan(
    client: Arc<HdfsClient>,
    there: String,
    directory: StoragePath,
    Scan { prefix, finds_open }: Scan<'_>,
) -> Result<Entries, Fault> {
    let (prefix, after) = (prefix.to_owned(), Some(prefix.to_owned()));
    let mut listing = Listing { client, there, directory, prefix, finds_open, after };
    let first = listing.next_page().await?.unwrap_or_default();
    let rest = stream::try_unfold(listing, |mut listing| async move {
        listing.next_page().await.map(|page| page.map(|page| (page, listing)))
    });
    let pages = stream::iter([Ok(first)]).chain(rest);
    Ok(pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().boxed())
}

impl Listing {
    async fn next_page(&mut self) -> Result<Option<Vec<Status>>, Fault> {
        let Some(after) = self.after.take() else { return Ok(None) };
        let Page { mut entries, is_last } =
            self.client.list(&self.there, &after, self.finds_open).await?;
        if entries.first().is_some_and(|entry| entry.name.is_empty()) {
            return Err(Fault::new(ErrorKind::Other, "it is not a directory"));
        }
        let last = entries.last().map(|entry| entry.name.clone());
        self.after = last.filter(|name| !is_last && name.starts_with(&self.prefix));
        entries.retain(|entry| entry.name.starts_with(&self.prefix));
        let status = |entry: &Entry| status(self.directory.join(&entry.name), entry);
        Ok(Some(entries.iter().map(status).collect()))
    }
}

/// HDFS lists a file as itself.
pub(super) async fn inspect(
    client: &HdfsClient,
    there: &str,
    file: &StoragePath,
) -> Result<Status, Fault> {
    let mut status = match &client.list(there, "", true).await?.entries[..] {
        [entry] if entry.name.is_empty() => status(file.clone(), entry),
        _ => return Err(Fault::new(ErrorKind::Other, "it is a directory")),
    };
    if status.is_open == Some(true) {
        status.length = client.readable_length(there).await?;
    }
    Ok(status)
}

fn status(path: StoragePath, entry: &Entry) -> Status {
    let Entry { id, is_dir, length, modified, mode, is_open, .. } = *entry;
    let modified = UNIX_EPOCH + Duration::from_millis(modified);
    Status { path, is_dir, is_file: !is_dir, length, modified, mode, id, is_open }
}
