//! Puts a job's files where NodeManagers can download them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use yarnflow_core::describe;
use yarnflow_hadoop::{Address, LocalResource, ResourceKind, ResourceUrl, Visibility};
use yarnflow_storage::{CreateOptions, ErrorKind, Status, Storage, StoragePath};

use super::executable::Executable;
use super::ship::{ShipFiles, Shipment, is_uploaded};
use crate::Error;
use crate::launch::Resources;

/// As many as MapReduce keeps of a job's files.
const SPREAD_COPIES: u32 = 10;
const CONCURRENT_UPLOADS: usize = 8;
/// Keeps the user's names apart from those that the master writes.
pub(crate) const SHIP_DIRECTORY: &str = "ship";
/// With a hash, the name of the empty file that keeps a shared executable from being swept.
pub(crate) const USES_PREFIX: &str = "uses-";
/// With a hash, the name of the empty file by which a sweep warns that it may remove an executable.
pub(super) const DOOMED_PREFIX: &str = ".doomed-";

/// How far the upload of executables and ship files has come, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UploadProgress {
    /// Handed to the file system so far.
    pub sent: u64,
    /// Known to need an upload. It grows at first, and leaves out unchanged executables.
    pub total: u64,
}

pub(super) struct Uploader<'a> {
    storage: &'a Storage,
    staging: &'a StoragePath,
    options: CreateOptions,
    progress: Mutex<UploadProgress>,
    on_progress: &'a (dyn Fn(UploadProgress) + Sync),
}

impl<'a> Uploader<'a> {
    pub(super) fn new(
        storage: &'a Storage,
        staging: &'a StoragePath,
        replication: Option<u32>,
        on_progress: &'a (dyn Fn(UploadProgress) + Sync),
    ) -> Self {
        // With no parents made, a straggler cannot bring a deleted staging directory back.
        let options = CreateOptions { mode: 0o600, replication, parents: false };
        Self { storage, staging, options, progress: Mutex::default(), on_progress }
    }

    /// Writes small files, all at once.
    pub(super) async fn write(&self, files: Vec<(&str, Vec<u8>)>) -> Result<Resources, Error> {
        let writes = files.into_iter().map(|(name, bytes)| self.write_one(name.to_owned(), bytes));
        Ok(try_join_all(writes.collect::<Vec<_>>()).await?.into_iter().collect())
    }

    async fn write_one(
        &self,
        name: String,
        bytes: Vec<u8>,
    ) -> Result<(String, LocalResource), Error> {
        let path = self.staging.join(&name);
        self.storage.write(&path, bytes, self.options).await?;
        let status = self.storage.status(&path).await?;
        Ok((name, resource(&status, ResourceKind::File, Visibility::Application)))
    }

    /// Makes sure that both executables are in `shared`, under their hashes.
    pub(super) async fn share(
        &self,
        [master, worker]: &[Executable; 2],
        shared: &StoragePath,
    ) -> Result<[LocalResource; 2], Error> {
        if master.hash == worker.hash {
            let both = self.share_one(master, shared).await?;
            return Ok([both.clone(), both]);
        }
        Ok(tokio::try_join!(self.share_one(master, shared), self.share_one(worker, shared))?.into())
    }

    async fn share_one(
        &self,
        file: &Executable,
        shared: &StoragePath,
    ) -> Result<LocalResource, Error> {
        let mark = self.staging.join(&format!("{USES_PREFIX}{}", file.hash));
        self.storage.create(&mark, self.options).await?.close().await?;
        // In this order: a sweep that gives notice after the look for one will find the mark.
        let notice = shared.join(&format!("{DOOMED_PREFIX}{}", file.hash));
        if self.storage.try_status(&notice).await?.is_some() {
            let status = self.storage.status(&self.upload(file).await?).await?;
            return Ok(resource(&status, ResourceKind::File, Visibility::Application));
        }
        let path = shared.join(&file.hash);
        let status = match self.storage.try_status(&path).await? {
            Some(status) => status,
            None => self.publish(file, &path).await?,
        };
        if status.length != file.length {
            return Err(Error::Untrusted { path, problem: "is not what was uploaded there" });
        }
        // Nodes keep a private file for the user's next application.
        Ok(resource(&status, ResourceKind::File, Visibility::Private))
    }

    /// The rename shows the file whole or not at all, and never replaces it: YARN refuses a file
    /// whose modification time has changed since an application named it.
    async fn publish(&self, file: &Executable, path: &StoragePath) -> Result<Status, Error> {
        let draft = self.upload(file).await?;
        match self.storage.rename(&draft, path).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.storage.delete(&draft).await?;
            }
            outcome => outcome?,
        }
        Ok(self.storage.status(path).await?)
    }

    /// Copies an executable into the staging directory, and returns its path there.
    async fn upload(&self, file: &Executable) -> Result<StoragePath, Error> {
        let path = self.staging.join(&file.hash);
        let mut hasher = Sha256::new();
        self.advance(0, file.length);
        self.copy(&file.source, &path, |chunk| hasher.update(chunk)).await?;
        if hex::encode(hasher.finalize()) != file.hash {
            return Err(Error::Changed(file.source.clone()));
        }
        Ok(path)
    }

    /// Uploads those of the user's files that cannot be used in place.
    pub(super) async fn ship(&self, ship_files: &ShipFiles) -> Result<Resources, Error> {
        let mut directories = BTreeSet::new();
        for (name, Shipment { source, .. }) in &ship_files.shipments {
            if self.uploads(source) {
                directories.extend(self.staging.join(SHIP_DIRECTORY).join(name).parent());
                self.advance(0, source.length);
            }
        }
        for directory in &directories {
            self.storage.create_dir(directory, 0o700).await?;
        }
        let uploads: Vec<_> =
            ship_files.shipments.iter().map(|(n, file)| self.ship_one(n, file)).collect();
        stream::iter(uploads)
            .buffer_unordered(CONCURRENT_UPLOADS)
            .try_collect::<BTreeMap<_, _>>()
            .await
    }

    /// Has HDFS make more copies of those `files` that are under `root`.
    ///
    /// A NodeManager waits a minute for each file that it asks a lost host's DataNode for, just when
    /// it is to replace that host's containers. It asks its own DataNode first, if that has a copy.
    pub(super) async fn spread(
        &self,
        files: impl Iterator<Item = &LocalResource>,
        root: &StoragePath,
    ) {
        let paths =
            files.filter_map(|file| file.url.path.strip_prefix(root.path())?.strip_prefix('/'));
        let paths = BTreeSet::from_iter(paths.map(|path| root.join(path)));
        let requests = Vec::from_iter(
            paths.iter().map(|path| self.storage.set_replication(path, SPREAD_COPIES)),
        );
        for error in join_all(requests).await.into_iter().filter_map(Result::err) {
            tracing::warn!("{}", describe(&error));
        }
    }

    async fn ship_one(
        &self,
        name: &str,
        file: &Shipment,
    ) -> Result<(String, LocalResource), Error> {
        let status = if self.uploads(&file.source) {
            let path = self.staging.join(SHIP_DIRECTORY).join(name);
            self.copy(&file.source.path, &path, |_| {}).await?;
            &self.storage.status(&path).await?
        } else {
            &file.source
        };
        Ok((name.to_owned(), resource(status, file.kind, file.visibility)))
    }

    async fn copy(
        &self,
        from: &StoragePath,
        to: &StoragePath,
        mut inspect: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        let mut reader = self.storage.open(from, 0..u64::MAX).await?;
        let mut writer = self.storage.create(to, self.options).await?;
        while let Some(chunk) = reader.try_next().await? {
            let length = chunk.len() as u64;
            inspect(&chunk);
            writer.write(chunk).await?;
            self.advance(length, 0);
        }
        Ok(writer.close().await?)
    }

    fn uploads(&self, source: &Status) -> bool {
        self.staging.parent().is_some_and(|root| is_uploaded(&source.path, &root))
    }

    fn advance(&self, sent: u64, total: u64) {
        let mut progress = self.progress.lock();
        *progress = UploadProgress { sent: progress.sent + sent, total: progress.total + total };
        (self.on_progress)(*progress);
    }
}

/// Describes a closed file whose path is qualified.
fn resource(file: &Status, kind: ResourceKind, visibility: Visibility) -> LocalResource {
    let address = file.path.authority().and_then(|authority| Address::parse(authority, 0));
    let url = ResourceUrl {
        scheme: if file.path.is_local() { "file" } else { "hdfs" }.to_owned(),
        port: address.as_ref().map(|address| address.port).filter(|&port| port != 0),
        host: address.map(|address| address.host),
        path: file.path.path().to_owned(),
    };
    LocalResource { url, size: file.length, modified_ms: file.modified_millis(), kind, visibility }
}
