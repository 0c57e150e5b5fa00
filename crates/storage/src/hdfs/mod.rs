//! HDFS: its namespace through hdfs-native, and its listings and blocks through `yarnflow-hadoop`.

mod cluster;
mod fault;
mod listing;
mod mounts;
mod site;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use hdfs_native::HdfsError;
use hdfs_native::client::FileStatus;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use yarnflow_hadoop::{FileOptions, FileWriter, HdfsClient, HdfsOptions, NameNodes};

use self::cluster::Cluster;
use self::mounts::MountTable;
pub(crate) use self::site::Origin;
use self::site::Site;
use crate::error::Fault;
use crate::file_system::{Chunks, Entries, FileSystem, OpenFile};
use crate::{CreateOptions, ErrorKind, Scan, Status, StoragePath};

/// Leaves a time as it is.
const UNCHANGED: u64 = (-1_i64).cast_unsigned();

/// Every HDFS cluster that one user reaches with one configuration.
pub(crate) struct Hdfs {
    origin: Origin,
    site: OnceLock<Site>,
    /// By each authority that has named one.
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
    pub(crate) waits: watch::Sender<String>,
    runtime: Handle,
}

impl Hdfs {
    pub(crate) fn new(origin: Origin, runtime: Handle) -> Self {
        let (site, clusters, waits) = Default::default();
        Self { origin, site, clusters, waits, runtime }
    }

    /// The `hdfs://` path with an authority that `path` stands for.
    pub(crate) fn qualify(&self, path: &StoragePath) -> Result<StoragePath, Fault> {
        match self.view(path)? {
            (path, Some(table)) => table.resolve(&path),
            (path, None) => Ok(path),
        }
    }

    /// The authority of each cluster that holds a part of the tree at `path`.
    pub(crate) fn authorities(&self, path: &StoragePath) -> Result<BTreeSet<String>, Fault> {
        let paths = match self.view(path)? {
            (path, Some(table)) => table.targets_of(&path),
            (path, None) => vec![path],
        };
        Ok(paths.iter().filter_map(|path| Some(path.authority()?.to_owned())).collect())
    }

    pub(crate) fn client(&self, path: &StoragePath) -> Result<Arc<HdfsClient>, Fault> {
        Ok(self.locate(path)?.0.client.clone())
    }

    /// `path` with the default file system filled in, and its mount table if it is in a view.
    fn view(&self, path: &StoragePath) -> Result<(StoragePath, Option<&MountTable>), Fault> {
        let site = || self.site();
        let path = match path.authority() {
            Some(_) => path.clone(),
            None => site()?.default_root(path)?.join(path.path()),
        };
        let table = if path.is_view() { Some(site()?.mount_table(&path)?) } else { None };
        Ok((path, table))
    }

    /// What a view itself has in the directory `path`: its mount points, and the way to them.
    fn mounts_in(&self, path: &StoragePath) -> Result<BTreeSet<&str>, Fault> {
        let (path, table) = self.view(path)?;
        Ok(table.map(|table| table.names_in(&path)).unwrap_or_default())
    }

    /// A mount point would take the whole directory with it that it stands for.
    fn check_removable(&self, path: &StoragePath) -> Result<(), Fault> {
        match self.view(path)? {
            (path, Some(table)) if table.holds_mount_point(&path) => {
                Err(Fault::new(ErrorKind::PermissionDenied, "it is or holds a mount point"))
            }
            _ => Ok(()),
        }
    }

    fn site(&self) -> Result<&Site, Fault> {
        match self.site.get() {
            Some(site) => Ok(site),
            None => self.origin.load().map(|site| self.site.get_or_init(|| site)),
        }
    }

    fn cluster(&self, authority: &str) -> Result<Arc<Cluster>, Fault> {
        if let Some(cluster) = self.clusters.lock().get(authority) {
            return Ok(cluster.clone());
        }
        let Site { configuration, login, .. } = self.site()?;
        let name_nodes = NameNodes::find(configuration, authority)?;
        let spelling = name_nodes.authority();
        let cluster = if spelling == authority {
            // A container's clusters were there when its job was submitted.
            let is_known = matches!(self.origin, Origin::Shipped(_));
            let options = HdfsOptions { is_known, waits: self.waits.clone() };
            let client = HdfsClient::new(configuration, login, name_nodes, options)?;
            Arc::new(Cluster::new(client, login.clone(), self.runtime.clone()))
        } else {
            self.cluster(&spelling)?
        };
        Ok(self.clusters.lock().entry(authority.to_owned()).or_insert(cluster).clone())
    }

    /// The cluster that holds `path`, and the path there.
    fn locate(&self, path: &StoragePath) -> Result<(Arc<Cluster>, String), Fault> {
        let path = self.qualify(path)?;
        Ok((self.cluster(path.authority().unwrap_or_default())?, path.path().to_owned()))
    }

    async fn scan_cluster(
        &self,
        directory: &StoragePath,
        scan: Scan<'_>,
    ) -> Result<Entries, Fault> {
        let (cluster, there) = self.locate(directory)?;
        listing::scan(cluster.client.clone(), there, directory.clone(), scan).await
    }

    async fn was_renamed(&self, from: &StoragePath, to: &StoragePath) -> bool {
        self.status(from).await.is_err_and(|fault| fault.kind == ErrorKind::NotFound)
            && self.status(to).await.is_ok()
    }
}

#[async_trait]
impl FileSystem for Hdfs {
    async fn status(&self, path: &StoragePath) -> Result<Status, Fault> {
        if !self.mounts_in(path)?.is_empty() {
            return Ok(view_directory(path));
        }
        let (cluster, there) = &self.locate(path)?;
        let found = cluster.call(|client| async move { client.get_file_info(there).await }).await?;
        Ok(status(path.clone(), &found))
    }

    async fn inspect(&self, file: &StoragePath) -> Result<Status, Fault> {
        let (cluster, there) = self.locate(file)?;
        listing::inspect(&cluster.client, &there, file).await
    }

    async fn scan(&self, directory: &StoragePath, scan: Scan<'_>) -> Result<Entries, Fault> {
        let mounts = self.mounts_in(directory)?;
        if mounts.is_empty() {
            return self.scan_cluster(directory, scan).await;
        }
        // A mount point hides what the fallback, or an outer mount, has under its name.
        let mut entries = BTreeMap::new();
        if let Some(mut found) = unless_missing(self.scan_cluster(directory, scan).await)? {
            while let Some(entry) = found.try_next().await? {
                entries.insert(entry.path.clone(), entry);
            }
        }
        for path in
            mounts.into_iter().filter(|name| scan.takes(name)).map(|name| directory.join(name))
        {
            entries.remove(&path);
            let entry = match self.status(&path).await {
                // A link to another kind of file system fails only those who enter it.
                Err(fault) if fault.kind == ErrorKind::Configuration => Some(view_directory(&path)),
                found => unless_missing(found)?,
            };
            entries.extend(entry.map(|entry| (path, entry)));
        }
        Ok(stream::iter(entries.into_values().map(Ok)).boxed())
    }

    async fn open(&self, path: &StoragePath, range: Range<u64>) -> Result<Chunks, Fault> {
        let (cluster, there) = self.locate(path)?;
        let file = cluster.client.clone().open(&there, range).await?;
        let chunks = stream::try_unfold(file, |mut file| async move {
            file.next().await.map(|chunk| chunk.map(|chunk| (chunk, file)))
        });
        Ok(chunks.err_into().boxed())
    }

    async fn create(
        &self,
        path: &StoragePath,
        CreateOptions { mode, replication, parents }: CreateOptions,
    ) -> Result<Box<dyn OpenFile>, Fault> {
        let (cluster, there) = self.locate(path)?;
        Ok(Box::new(
            cluster
                .client
                .clone()
                .create(&there, FileOptions { mode, replication, parents })
                .await?,
        ))
    }

    async fn rename(&self, from: &StoragePath, to: &StoragePath) -> Result<(), Fault> {
        self.check_removable(from)?;
        let ((cluster, source), (other, target)) = (&self.locate(from)?, &self.locate(to)?);
        if !Arc::ptr_eq(cluster, other) {
            return Err(Fault::new(ErrorKind::Other, "they are on different file systems"));
        }
        let unanswered = &AtomicU32::new(0);
        let renamed = cluster.call(|client| async move {
            unanswered.fetch_add(1, Ordering::Relaxed);
            let outcome = client.rename(source, target, false).await;
            if !matches!(outcome, Err(HdfsError::IOError(_) | HdfsError::FatalRPCError(..))) {
                unanswered.fetch_sub(1, Ordering::Relaxed);
            }
            outcome
        });
        let (outcome, may_be_done) = (renamed.await, unanswered.load(Ordering::Relaxed) > 0);
        match outcome {
            // An earlier attempt may have done it, and only its reply been lost.
            Err(fault) if fault.kind == ErrorKind::NotFound && may_be_done => {
                if self.was_renamed(from, to).await { Ok(()) } else { Err(fault) }
            }
            result => result,
        }
    }

    async fn delete(&self, path: &StoragePath) -> Result<bool, Fault> {
        self.check_removable(path)?;
        let (cluster, there) = &self.locate(path)?;
        cluster.call(|client| async move { client.delete(there, true).await }).await
    }

    async fn create_dir(&self, path: &StoragePath, mode: u32) -> Result<(), Fault> {
        if !self.mounts_in(path)?.is_empty() {
            return Ok(());
        }
        let (cluster, there) = &self.locate(path)?;
        cluster.call(|client| async move { client.mkdirs(there, mode, true).await }).await
    }

    async fn set_replication(&self, path: &StoragePath, copies: u32) -> Result<(), Fault> {
        let (cluster, there) = &self.locate(path)?;
        cluster
            .call(|client| async move { client.set_replication(there, copies).await })
            .await
            .map(drop)
    }

    async fn touch(&self, path: &StoragePath) -> Result<(), Fault> {
        let (cluster, there) = &self.locate(path)?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        cluster.call(|client| async move { client.set_times(there, now, UNCHANGED).await }).await
    }
}

#[async_trait]
impl OpenFile for FileWriter {
    async fn write(&mut self, bytes: Bytes) -> Result<(), Fault> {
        Ok(FileWriter::write(self, &bytes).await?)
    }

    async fn close(self: Box<Self>) -> Result<(), Fault> {
        Ok(FileWriter::close(*self).await?)
    }
}

fn status(path: StoragePath, found: &FileStatus) -> Status {
    Status {
        path,
        is_dir: found.isdir,
        is_file: !found.isdir,
        length: found.length as u64,
        modified: UNIX_EPOCH + Duration::from_millis(found.modification_time),
        mode: u32::from(found.permission) & 0o7777,
        id: None,
        is_open: None,
    }
}

/// A directory that only a mount table has.
fn view_directory(path: &StoragePath) -> Status {
    let (path, modified) = (path.clone(), UNIX_EPOCH);
    Status {
        path,
        is_dir: true,
        is_file: false,
        length: 0,
        modified,
        mode: 0o555,
        id: None,
        is_open: None,
    }
}

fn unless_missing<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(fault) if fault.kind == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
