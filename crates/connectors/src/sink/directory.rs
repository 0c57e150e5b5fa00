//! The sink's directory: how files in it are named, and how they are committed.
//!
//! Hidden files all lie in the sink's own directory, whatever their partition. So a partition
//! appears only with its first committed file, and one listing finds what earlier attempts left.

use std::io::{self, BufReader, Read};
use std::iter;

use xxhash_rust::xxh3::xxh3_64;
use yarnflow_core::config::keys;
use yarnflow_dataflow::{Context, Result};
use yarnflow_storage::{
    BlockingWriter, CreateOptions, ErrorKind, Scan, Status, Storage, StoragePath,
};

use super::committable::Names;
use super::names::{Author, KEPT, PART, waiver};
use super::output::output;
use crate::error::FileError;
use crate::format::Joint;
use crate::input::Compression;
use crate::location::storage;

const COPY_BUFFER_BYTES: usize = 1 << 20;

/// One task's view of the directory.
pub(super) struct Directory {
    pub(super) storage: Storage,
    pub(super) root: StoragePath,
    pub(super) author: Author,
    /// What tells this task's files from those of the attempt's other tasks.
    task: String,
    extension: String,
    created: u64,
    /// Whether the job whose checkpoint this one starts from is known to have ended. That is so
    /// when a job key led to the checkpoint, and not when somebody gave its path.
    pub(super) predecessor_has_ended: bool,
    /// Hidden files of other attempts, to be discarded when the next checkpoint completes.
    pub(super) orphans: Vec<StoragePath>,
}

impl Directory {
    pub(super) fn new(
        context: &Context,
        root: StoragePath,
        owner: u64,
        task: String,
        extension: String,
    ) -> Result<Self> {
        Ok(Self {
            storage: storage(context)?.clone(),
            root,
            author: Author { owner, attempt: xxh3_64(context.attempt_name().as_bytes()) },
            task,
            extension,
            created: 0,
            predecessor_has_ended: context.config().get(&keys::RESTORE_PATH).is_none(),
            orphans: Vec::new(),
        })
    }

    pub(super) fn create(&self) -> Result<()> {
        Ok(self.storage.block_on(self.storage.create_dir(&self.root, 0o777))?)
    }

    /// How the paths of this task's files of one `kind` start.
    pub(super) fn task_path(&self, kind: &str) -> StoragePath {
        self.root.join(&self.author.name(kind, &self.task))
    }

    /// Names that no other file ever has, for one that is to appear in `partition`.
    pub(super) fn new_names(&mut self, partition: &StoragePath) -> Names {
        let name = self.author.name(PART, format_args!("{}-{}", self.task, self.created));
        self.created += 1;
        let visible = format!("{}{}", name.trim_start_matches('.'), self.extension);
        Names {
            hidden: self.root.join(&format!("{name}.inprogress")),
            visible: partition.join(&visible),
        }
    }

    /// A file inherits its ACL, group and erasure coding from the directory in which it is created,
    /// and keeps them when it is moved. So it starts as near to its partition as directories exist.
    pub(super) fn create_file(&self, file: &Names) -> Result<BlockingWriter> {
        let above = iter::successors(file.visible.parent(), StoragePath::parent);
        for directory in above.take_while(|it| it.path().len() > self.root.path().len()) {
            if self.status(&directory)?.is_some() {
                let first = directory.join(file.hidden.name());
                let output = self.storage.create_blocking(&first, CreateOptions::default())?;
                return match self.storage.block_on(self.storage.rename(&first, &file.hidden)) {
                    Ok(()) => Ok(output),
                    Err(error) => self.delete(&first).and(Err(error.into())),
                };
            }
        }
        Ok(self.storage.create_blocking(&file.hidden, CreateOptions::default())?)
    }

    /// Creates a file whose name says all, unless it is there.
    pub(super) fn create_empty(&self, path: &StoragePath) -> Result<()> {
        match self.storage.block_on(self.storage.write(path, Vec::new(), CreateOptions::default()))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            result => Ok(result?),
        }
    }

    /// Whether this submission of the job wrote the file, in any attempt.
    pub(super) fn owns(&self, hidden: &StoragePath) -> bool {
        Author::of(hidden).is_some_and(|author| author.owner == self.author.owner)
    }

    /// Notes what the other attempts of `owner` have left.
    ///
    /// Should this task be the outdated one, no checkpoint of its own will ever complete.
    pub(super) fn find_orphans(&mut self, owner: u64) -> Result<()> {
        for entry in
            self.storage.scan_blocking(&self.root, Scan { prefix: ".", ..Scan::default() })?
        {
            let path = entry?.path;
            let is_left =
                Author::of(&path).is_some_and(|it| it.owner == owner && it != self.author);
            if is_left && !path.name().ends_with(KEPT) {
                self.orphans.push(path);
            }
        }
        Ok(())
    }

    pub(super) fn exists(&self, file: &Names) -> Result<bool> {
        Ok(self.status(&file.hidden)?.is_some() || self.status(&file.visible)?.is_some())
    }

    /// Whether a file that is not known to be committed exists. Unless the user has accepted its
    /// loss, it must.
    pub(super) fn require(&self, file: &Names) -> Result<bool> {
        if self.exists(file)? {
            return Ok(true);
        }
        let (file, waiver) = (file.hidden.clone(), waiver(&file.hidden));
        if self.status(&waiver)?.is_none() {
            return Err(FileError::Lost { file, waiver }.unrecoverable());
        }
        tracing::warn!("going on without the records of {file}, as {waiver} allows");
        Ok(false)
    }

    pub(super) fn publish(&self, file: &Names) -> Result<()> {
        let Names { hidden, visible } = file;
        // A restore must not bring back a partition that has expired.
        if let Some(partition) = visible.parent().filter(|_| visible.parent() != hidden.parent())
            && (Author::of(hidden) == Some(self.author) || self.status(hidden)?.is_some())
        {
            self.storage.block_on(self.storage.create_dir(&partition, 0o777))?;
        }
        if self.rename(hidden, visible)? || self.status(visible)?.is_some() {
            return Ok(());
        }
        self.miss(file)
    }

    /// Moves a file to a name that only its own content ever has. Returns whether it was there.
    pub(super) fn rename(&self, from: &StoragePath, to: &StoragePath) -> Result<bool> {
        let Err(error) = self.storage.block_on(self.storage.rename(from, to)) else {
            return Ok(true);
        };
        match error.kind() {
            // On NFS, a rename is a link and then a deletion.
            ErrorKind::AlreadyExists => self.delete(from).map(|()| true),
            ErrorKind::NotFound if self.status(from)?.is_none() => Ok(false),
            _ => Err(error.into()),
        }
    }

    /// Judges a file that has neither of its names.
    fn miss(&self, file: &Names) -> Result<()> {
        if Author::of(&file.hidden) == Some(self.author) {
            return self.require(file).map(drop);
        }
        // Consumers move and expire committed files, and that must not prevent a restore.
        tracing::info!("{} was committed, and has since been removed", file.visible);
        Ok(())
    }

    /// The whole gets its hidden name only when it is complete, and its visible one only when the
    /// parts are gone. So after a crash at any point, what is there says what is left to do.
    pub(super) fn merge(&mut self, parts: &[Names], whole: &Names, joint: Joint) -> Result<()> {
        if !self.exists(whole)? {
            let mut inputs = Vec::new();
            for part in parts {
                match self.status(&part.hidden)? {
                    Some(input) => inputs.push(input),
                    // A job that started from a savepoint of this one has published it.
                    None if self.status(&part.visible)?.is_some() => {}
                    None => self.miss(part)?,
                }
            }
            if inputs.is_empty() {
                return Ok(());
            }
            let draft =
                Names { hidden: self.new_names(&self.root.clone()).hidden, ..whole.clone() };
            self.join(&inputs, joint, &draft)?;
            if !self.rename(&draft.hidden, &whole.hidden)? {
                return Err(FileError::Deleted(draft.hidden).into());
            }
        }
        parts.iter().try_for_each(|part| self.delete(&part.hidden))?;
        self.publish(whole)
    }

    fn join(&self, inputs: &[Status], joint: Joint, whole: &Names) -> Result<()> {
        let file = self.create_file(whole)?;
        match joint {
            // One stream compresses better than many, and not every reader goes past the first.
            Joint::Rows { header_bytes } => {
                let compression = Compression::of(&whole.visible);
                let mut output = output(compression, file);
                for (index, input) in inputs.iter().enumerate() {
                    let bytes = self.storage.open_blocking(&input.path, 0..input.length)?;
                    let bytes = BufReader::with_capacity(COPY_BUFFER_BYTES, bytes);
                    let mut rows = match compression {
                        Some(compression) => compression.decoder(bytes)?,
                        None => Box::new(bytes),
                    };
                    if index > 0 {
                        io::copy(&mut rows.by_ref().take(header_bytes), &mut io::sink())?;
                    }
                    io::copy(&mut BufReader::with_capacity(COPY_BUFFER_BYTES, rows), &mut output)?;
                }
                Ok(output.end()?.close()?)
            }
            #[cfg(feature = "parquet")]
            Joint::Parquet => crate::format::merge_parquet(&self.storage, inputs, file),
            #[cfg(not(feature = "parquet"))]
            Joint::Parquet => Err(FileError::NoParquet.unrecoverable()),
        }
    }

    pub(super) fn mark(&self, marker: &StoragePath) -> Result<()> {
        let options = CreateOptions { parents: false, ..CreateOptions::default() };
        match self.storage.block_on(self.storage.write(marker, Vec::new(), options)) {
            // It has been marked before, and perhaps expired since.
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) =>
            {
                Ok(())
            }
            result => Ok(result?),
        }
    }

    pub(super) fn status(&self, path: &StoragePath) -> Result<Option<Status>> {
        Ok(self.storage.block_on(self.storage.try_status(path))?)
    }

    pub(super) fn delete(&self, hidden: &StoragePath) -> Result<()> {
        self.storage.block_on(self.storage.delete(hidden))?;
        Ok(())
    }
}
