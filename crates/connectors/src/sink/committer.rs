//! The one task that commits for all writers, where that takes knowing what all have written.
//!
//! Writers send it what they prepare, ahead of the checkpoint's barrier. So at a barrier it knows
//! of every record that is older than its watermark.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use yarnflow_dataflow::{Checkpoint, Context, Result, Sink, SinkWriter, Timestamp};
use yarnflow_storage::StoragePath;

use super::committable::{Committable, Names, Small};
use super::directory::Directory;
use super::names::Author;
use super::overwrite::{Overwrite, Scope};
use super::transaction::Transactions;
use crate::error::FileError;
use crate::location::Location;

/// Files are merged once they have this many bytes together: a block of HDFS.
pub(super) const MERGED_BYTES: u64 = 128 << 20;
/// Or once they are this many, so that a stalled watermark cannot pile them up without end.
const MERGED_FILES: usize = 10_000;

/// The sink of what a file sink's writers prepare.
#[derive(Clone)]
pub(super) struct Commits {
    pub(super) location: Location,
    pub(super) owner: u64,
    pub(super) extension: String,
    pub(super) overwrites: Option<Scope>,
}

pub(super) struct Committer {
    transactions: Transactions,
    watermark: Timestamp,
    ready: Vec<Committable>,
    /// The files that wait to be merged, by the directory in which they are to appear.
    small: BTreeMap<StoragePath, Vec<(Names, Small)>>,
    markers: BTreeMap<StoragePath, Timestamp>,
    /// With one, `ready` and `markers` wait for the last checkpoint.
    overwrite: Option<Overwrite>,
}

impl Sink<Committable> for Commits {
    type Writer = Committer;

    fn name(&self) -> &str {
        "commit_files"
    }

    fn open(&self, context: &Context) -> Result<Committer> {
        let root = self.location.path()?;
        let directory =
            Directory::new(context, root, self.owner, "m".into(), self.extension.clone())?;
        directory.create()?;
        Ok(Committer {
            transactions: Transactions::open(directory, true)?,
            watermark: Timestamp::MIN,
            ready: Vec::new(),
            small: BTreeMap::new(),
            markers: BTreeMap::new(),
            overwrite: self.overwrites.map(|scope| Overwrite::new(scope, context.is_restored())),
        })
    }
}

impl Committer {
    /// Makes the waiting files of `partition` ready, as one.
    fn close(&mut self, partition: &StoragePath) {
        let files = self.small.remove(partition).unwrap_or_default();
        let committable = match &files[..] {
            [] => return,
            [(only, _)] => publish(only.clone(), None),
            [(_, Small { joint, .. }), ..] => Committable::Merge {
                joint: *joint,
                whole: self.transactions.directory.new_names(partition),
                parts: files.into_iter().map(|(names, _)| names).collect(),
            },
        };
        self.ready.push(committable);
    }

    /// The hidden files of earlier attempts, except those that the restored checkpoint held back.
    fn orphans(&mut self) -> Vec<StoragePath> {
        let mut needed: BTreeSet<_> = self.small.values().flatten().map(|f| &f.0.hidden).collect();
        for committable in &self.ready {
            match committable {
                Committable::Publish { hidden, .. } => needed.extend([hidden]),
                Committable::Merge { parts, .. } => needed.extend(parts.iter().map(|p| &p.hidden)),
                _ => {}
            }
        }
        mem::take(&mut self.transactions.directory.orphans)
            .into_iter()
            .filter(|path| !needed.contains(path))
            .collect()
    }
}

impl SinkWriter<Committable> for Committer {
    type Committable = Committable;

    fn write(&mut self, prepared: Committable, _: Option<Timestamp>) -> Result<()> {
        let directory = &self.transactions.directory;
        if let Committable::Publish { hidden, visible, small } = prepared.clone()
            // The restored checkpoint held it back.
            && Author::of(&hidden) != Some(directory.author)
        {
            if self.overwrite.is_some() {
                Overwrite::check_file(&hidden, &directory.root)?;
            }
            let file = Names { hidden, visible };
            let is_there = match small {
                None | Some(Small { must_exist: true, .. }) => directory.require(&file)?,
                Some(_) => directory.exists(&file)?,
            };
            if !is_there {
                return Ok(());
            }
        }
        match prepared {
            // Another submission's files may have other columns, so they stay as they are.
            Committable::Publish { hidden, visible, small: Some(small) }
                if directory.owns(&hidden) =>
            {
                let partition = visible.parent().unwrap_or_else(|| visible.root());
                let files = self.small.entry(partition.clone()).or_default();
                files.push((Names { hidden, visible }, small));
                let bytes: u64 = files.iter().map(|(_, small)| small.length).sum();
                if bytes >= MERGED_BYTES || files.len() >= MERGED_FILES {
                    self.close(&partition);
                }
            }
            Committable::Mark { marker, due } => {
                let latest = self.markers.entry(marker).or_insert(due);
                *latest = due.max(*latest);
            }
            Committable::Overwrite { is_done } => match &mut self.overwrite {
                Some(overwrite) => overwrite.restore(is_done),
                None if is_done => {}
                None => {
                    return Err(FileError::OverwriteDropped(directory.root.clone()).unrecoverable());
                }
            },
            other => self.ready.push(other),
        }
        Ok(())
    }

    fn watermark(&mut self, time: Timestamp) -> Result<()> {
        self.watermark = time;
        Ok(())
    }

    /// The first call after a restore, so a job that cannot overwrite fails before it has done its work.
    fn flush(&mut self) -> Result<()> {
        let root = &self.transactions.directory.root;
        self.overwrite.as_ref().map_or(Ok(()), |overwrite| overwrite.check_restored(root))
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        let watermark = self.watermark;
        // A savepoint holds no file back, since it may be restored long after that has been merged.
        let is_periodic = self.transactions.is_periodic();
        let is_due = |(_, small): &(Names, Small)| !is_periodic || small.due <= watermark;
        let due = self.small.iter().filter(|(_, files)| files.iter().any(is_due));
        for partition in due.map(|(partition, _)| partition.clone()).collect::<Vec<_>>() {
            self.close(&partition);
        }
        let orphans = self.orphans().into_iter().map(|hidden| Committable::Discard { hidden });
        if let Some(overwrite) = &mut self.overwrite {
            let directory = &self.transactions.directory;
            overwrite.check_restored(&directory.root)?;
            if !self.transactions.is_final() {
                return self.transactions.prepare(orphans.collect());
            }
            let deletions = overwrite.finish(directory, &self.ready)?;
            self.ready.extend(deletions);
        }
        // A marker follows the files and the markers that it stands for.
        let mut markers: Vec<_> = self.markers.extract_if(.., |_, due| *due <= watermark).collect();
        markers.sort_by_key(|(marker, _)| Reverse(marker.path().len()));
        let markers = markers.into_iter().map(|(marker, due)| Committable::Mark { marker, due });
        let steps = mem::take(&mut self.ready).into_iter().chain(markers).chain(orphans);
        self.transactions.prepare(steps.collect())
    }

    fn held(&self) -> Vec<Committable> {
        let files = self.small.values().flatten();
        let files = files.map(|(names, small)| publish(names.clone(), Some(*small)));
        let mark = |(marker, due): (&StoragePath, &_)| Committable::Mark {
            marker: marker.clone(),
            due: *due,
        };
        let overwrite = self.overwrite.iter().map(Overwrite::progress);
        let waiting = files.chain(self.ready.iter().cloned());
        waiting.chain(self.markers.iter().map(mark)).chain(overwrite).collect()
    }

    fn begin_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.transactions.begin_checkpoint(checkpoint);
    }

    fn recovery(&self) -> Option<Committable> {
        self.transactions.recovery()
    }

    fn commit(&mut self, committable: Committable) -> Result<()> {
        self.transactions.commit(committable)
    }

    fn checkpoint_completed(&mut self, id: u64) -> Result<()> {
        self.transactions.completed(id)
    }
}

fn publish(Names { hidden, visible }: Names, small: Option<Small>) -> Committable {
    Committable::Publish { hidden, visible, small }
}
