//! The local file system.
//!
//! The work is done by blocking functions. Task threads call those directly, and [`Local`] runs
//! them on tokio's blocking pool.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, ReadDir};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::error::Fault;
use crate::file_system::{Chunks, Entries, FileSystem, OpenFile};
use crate::{CreateOptions, Scan, Status, StoragePath};

const CHUNK_BYTES: u64 = 1 << 20;
const PAGE_ENTRIES: usize = 1000;

pub(crate) struct Local;

#[async_trait]
impl FileSystem for Local {
    async fn status(&self, path: &StoragePath) -> Result<Status, Fault> {
        Ok(status(path.clone(), &tokio::fs::metadata(path.path()).await?)?)
    }

    async fn scan(&self, directory: &StoragePath, scan: Scan<'_>) -> Result<Entries, Fault> {
        let (directory, prefix) = (directory.clone(), scan.prefix.to_owned());
        let listing = unblock(move || {
            Ok(Listing { unread: fs::read_dir(directory.path())?, directory, prefix })
        });
        let pages = stream::try_unfold(listing.await?, |mut listing| {
            unblock(move || {
                let page = listing.next_page()?;
                Ok((!page.is_empty()).then(|| (stream::iter(page).map(Ok), listing)))
            })
        });
        Ok(pages.try_flatten().boxed())
    }

    async fn open(&self, path: &StoragePath, range: Range<u64>) -> Result<Chunks, Fault> {
        let path = PathBuf::from(path.path());
        let file = unblock(move || open(&path, range)).await?;
        let length = file.limit();
        let file = tokio::fs::File::from_std(file.into_inner()).take(length);
        let chunks = stream::try_unfold(file, |mut file| async move {
            let mut chunk = BytesMut::with_capacity(file.limit().min(CHUNK_BYTES) as usize);
            let read = file.read_buf(&mut chunk).await?;
            Ok((read > 0).then(|| (chunk.freeze(), file)))
        });
        Ok(chunks.boxed())
    }

    async fn create(
        &self,
        path: &StoragePath,
        options: CreateOptions,
    ) -> Result<Box<dyn OpenFile>, Fault> {
        let path = PathBuf::from(path.path());
        let (file, path) = unblock(move || Ok((create(&path, options)?, path))).await?;
        Ok(Box::new(LocalFile { file: file.into(), path }))
    }

    async fn rename(&self, from: &StoragePath, to: &StoragePath) -> Result<(), Fault> {
        let (from, to) = (PathBuf::from(from.path()), PathBuf::from(to.path()));
        unblock(move || rename(&from, &to).and_then(|()| sync_parent(&to))).await
    }

    async fn delete(&self, path: &StoragePath) -> Result<bool, Fault> {
        let path = PathBuf::from(path.path());
        unblock(move || delete(&path)).await
    }

    async fn create_dir(&self, path: &StoragePath, mode: u32) -> Result<(), Fault> {
        let path = PathBuf::from(path.path());
        unblock(move || DirBuilder::new().recursive(true).mode(mode).create(path)).await
    }

    async fn touch(&self, path: &StoragePath) -> Result<(), Fault> {
        let path = PathBuf::from(path.path());
        unblock(move || File::open(path)?.set_modified(SystemTime::now())).await
    }
}

struct LocalFile {
    file: tokio::fs::File,
    path: PathBuf,
}

#[async_trait]
impl OpenFile for LocalFile {
    async fn write(&mut self, bytes: Bytes) -> Result<(), Fault> {
        Ok(self.file.write_all(&bytes).await?)
    }

    async fn close(mut self: Box<Self>) -> Result<(), Fault> {
        // tokio reports the failure of the last write here, and only here.
        self.file.flush().await?;
        let (file, path) = (self.file.into_std().await, self.path);
        unblock(move || close(file, &path)).await
    }
}

async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Fault> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(io::Error::from)??)
}

fn status(path: StoragePath, metadata: &Metadata) -> io::Result<Status> {
    Ok(Status {
        path,
        is_dir: metadata.is_dir(),
        is_file: metadata.is_file(),
        length: metadata.len(),
        modified: metadata.modified()?,
        mode: metadata.mode() & 0o7777,
        id: Some(id(metadata)),
        is_open: None,
    })
}

/// An inode's number is soon used again, so the time of its birth counts too where it is known.
fn id(metadata: &Metadata) -> u64 {
    let birth = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    metadata.ino() ^ (birth.unwrap_or_default().as_nanos() as u64).reverse_bits()
}

struct Listing {
    unread: ReadDir,
    directory: StoragePath,
    prefix: String,
}

impl Listing {
    /// A broken link, or a name that is not UTF-8, is listed and fails only those who open it.
    fn next_page(&mut self) -> io::Result<Vec<Status>> {
        let (mut page, scan) = (Vec::new(), Scan { prefix: &self.prefix, finds_open: false });
        while page.len() < PAGE_ENTRIES
            && let Some(entry) = self.unread.next().transpose()?
        {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if !scan.takes(&name) {
                continue;
            }
            match fs::metadata(entry.path()).or_else(|_| entry.metadata()) {
                Ok(metadata) => page.push(status(self.directory.join(&name), &metadata)?),
                // It was renamed or deleted while the directory was read.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(page)
    }
}

pub(crate) fn open(path: &Path, range: Range<u64>) -> io::Result<Take<File>> {
    let mut file = File::open(path)?;
    let end = range.end.min(file.metadata()?.len());
    let start = file.seek(SeekFrom::Start(range.start.min(end)))?;
    Ok(file.take(end - start))
}

pub(crate) fn create(path: &Path, options: CreateOptions) -> io::Result<File> {
    if let Some(parent) = path.parent().filter(|_| options.parents) {
        fs::create_dir_all(parent)?;
    }
    OpenOptions::new().write(true).create_new(true).mode(options.mode).open(path)
}

pub(crate) fn close(file: File, path: &Path) -> io::Result<()> {
    file.sync_all()?;
    sync_parent(path)
}

/// A new name survives a crash only once its directory is on disk.
fn sync_parent(path: &Path) -> io::Result<()> {
    match File::open(path.parent().unwrap_or(path))?.sync_all() {
        // Some network file systems cannot sync a directory.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and older kernels lack the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => rename_without_flag(from, to),
        result => Ok(result?),
    }
}

fn rename_without_flag(from: &Path, to: &Path) -> io::Result<()> {
    if fs::symlink_metadata(from)?.is_dir() {
        // Claiming the name is atomic, and a rename may then replace the empty directory.
        fs::create_dir(to)?;
        fs::rename(from, to).or_else(|error| fs::remove_dir(to).and(Err(error)))
    } else {
        fs::hard_link(from, to)?;
        fs::remove_file(from)
    }
}

fn delete(path: &Path) -> io::Result<bool> {
    let deleted = fs::symlink_metadata(path).and_then(|metadata| {
        if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    });
    match deleted {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        result => result.map(|()| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rename_without_the_flag_overwrites_nothing_either() {
        let root = tempfile::tempdir().unwrap();
        let at = |name| root.path().join(name);
        fs::create_dir(at("full")).unwrap();
        fs::create_dir(at("empty")).unwrap();
        fs::write(at("full/a"), "a").unwrap();
        fs::write(at("b"), "b").unwrap();
        for (from, to) in [("full/a", "b"), ("full", "empty")] {
            let error = rename_without_flag(&at(from), &at(to)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        }
        rename_without_flag(&at("full"), &at("moved")).unwrap();
        rename_without_flag(&at("moved/a"), &at("c")).unwrap();
        assert_eq!(fs::read(at("c")).unwrap(), b"a");
        assert!(!at("full").exists() && !at("moved/a").exists());
    }
}
