//! What a source remembers of its files, so that it reads each of their records once.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use yarnflow_dataflow::Result;
use yarnflow_storage::{ErrorKind, Status, Storage, StoragePath};

use super::progress::{Probe, Taken};
use super::version::fingerprint;
use crate::format::ReadFormat;
use crate::input::{FileSplit, Version};

/// How many files that have gone are remembered, besides as many as one listing has ever had.
const GONE_FILES: usize = 100_000;

/// Checkpoints wait for a discovery, so it leaves the files that it has not reached by then to the next.
const LONGEST_LOOK: Duration = Duration::from_secs(60);

/// The files that a [`FileSource`](super::FileSource) has found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Seen(State);

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Paths(BTreeSet<StoragePath>),
    State(State),
}

impl From<Stored> for Seen {
    fn from(stored: Stored) -> Self {
        Self(match stored {
            Stored::Paths(unmeasured) => State { unmeasured, ..State::default() },
            Stored::State(state) => state,
        })
    }
}

/// Checkpoints store this under its field names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct State {
    /// Those of the last listing.
    files: BTreeMap<StoragePath, Taken>,
    /// The id, taken length and fingerprint of those that may come back, the oldest first. Tuples
    /// store no field names.
    gone: VecDeque<(u64, u64, u64)>,
    largest_listing: usize,
    /// Version 1 stored only paths. Such a file counts as read up to the length that it has next.
    unmeasured: BTreeSet<StoragePath>,
    /// The path of a source that does not watch, once it has listed that.
    only_listing: Option<StoragePath>,
    /// Its files that were open and ended within a record, with the lengths that they had.
    awaited: BTreeMap<StoragePath, u64>,
}

impl Seen {
    pub(super) fn only_listing(&self) -> Option<&StoragePath> {
        self.0.only_listing.as_ref()
    }

    pub(super) fn awaits_files(&self) -> bool {
        !self.0.awaited.is_empty()
    }

    /// What is new and ready in the files of a watching source.
    pub(super) fn look<F: ReadFormat>(
        &mut self,
        probe: &Probe<'_, F>,
        listed: Vec<Status>,
    ) -> Result<Vec<FileSplit>> {
        let (mut splits, deadline) = (Vec::new(), Instant::now() + LONGEST_LOOK);
        for (listed, mut taken) in self.0.recognize(probe.storage, listed)? {
            if !taken.is_all_of(&listed) && (splits.is_empty() || Instant::now() < deadline) {
                match probe.storage.block_on(probe.storage.inspect(&listed.path)) {
                    Ok(file) if file.id == listed.id => {
                        splits.extend(probe.advance(&file, &mut taken)?);
                    }
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                    // The next listing tells what has become of it.
                    _ => {}
                }
            }
            self.0.files.insert(listed.path, taken);
        }
        Ok(splits)
    }

    /// What is ready in the files of a source that does not watch. It may resume one that did.
    pub(super) fn look_once<F: ReadFormat>(
        &mut self,
        probe: &Probe<'_, F>,
        listed: Vec<Status>,
        path: StoragePath,
    ) -> Result<Vec<FileSplit>> {
        let files = mem::take(&mut self.0).recognize(probe.storage, listed)?;
        self.0.only_listing = Some(path);
        let mut splits = Vec::new();
        for (mut file, mut taken) in files {
            if !file.path.is_local() && file.is_open != Some(false) {
                file = probe.storage.block_on(probe.storage.inspect(&file.path))?;
            }
            if file.is_open == Some(true) {
                tracing::warn!("{} is still being written; reading what it has so far", file.path);
            } else if taken.length == 0 {
                let version = Some(Version::of(&file, None));
                splits.push(FileSplit { version, ..FileSplit::whole(file.path, file.length) });
                continue;
            }
            if !taken.is_all_of(&file) {
                splits.extend(probe.advance(&file, &mut taken)?);
            }
            if taken.length < file.length {
                tracing::warn!("waiting for the writer of {} to finish a record", file.path);
                self.0.files.insert(file.path.clone(), taken);
                self.0.awaited.insert(file.path, file.length);
            }
        }
        Ok(splits)
    }

    /// What has become ready in the files that [`look_once`](Self::look_once) had to leave.
    pub(super) fn look_at_awaited<F: ReadFormat>(
        &mut self,
        probe: &Probe<'_, F>,
    ) -> Result<Vec<FileSplit>> {
        let State { files, awaited, .. } = &mut self.0;
        let mut splits = Vec::new();
        for (path, taken) in files.iter_mut() {
            let file = probe.storage.block_on(probe.storage.inspect(path))?;
            splits.extend(probe.advance(&file, taken)?);
        }
        awaited.retain(|path, length| files.get(path).is_some_and(|taken| taken.length < *length));
        files.retain(|path, _| awaited.contains_key(path));
        Ok(splits)
    }
}

impl State {
    /// Pairs each file with what was taken of it, under any name. The others count as gone.
    fn recognize(
        &mut self,
        storage: &Storage,
        listed: Vec<Status>,
    ) -> Result<Vec<(Status, Taken)>> {
        let (mut left, unmeasured) = (mem::take(&mut self.files), mem::take(&mut self.unmeasured));
        let mut files = Vec::with_capacity(listed.len());
        for mut file in listed {
            if file.id.is_none() {
                file = storage.block_on(storage.inspect(&file.path))?;
            }
            let taken = if unmeasured.contains(&file.path) {
                let (id, length) = (file.id, file.length);
                let fingerprint = fingerprint(storage, &file.path, length)?;
                Some(Taken { id, length, fingerprint, settled: None })
            } else if left.get(&file.path).is_some_and(|taken| taken.id == file.id) {
                left.remove(&file.path)
            } else {
                None
            };
            files.push((file, taken));
        }
        self.follow_renames(storage, &mut files, &mut left)?;
        // Another file under a known name must start as the known one did.
        let or_replaced = |(file, taken): (Status, Option<Taken>)| {
            let taken = taken.or_else(|| left.remove(&file.path));
            let new = Taken { id: file.id, ..Taken::default() };
            (file, taken.unwrap_or(new))
        };
        let files: Vec<_> = files.into_iter().map(or_replaced).collect();

        let gone = left.into_values().filter(|taken| taken.length > 0);
        self.gone.extend(gone.filter_map(|it| Some((it.id?, it.length, it.fingerprint))));
        self.largest_listing = self.largest_listing.max(files.len());
        self.gone.drain(..self.gone.len().saturating_sub(GONE_FILES + self.largest_listing));
        Ok(files)
    }

    /// Finds the unknown `files` by their ids, among those that have just `left` or went earlier.
    fn follow_renames(
        &mut self,
        storage: &Storage,
        files: &mut [(Status, Option<Taken>)],
        left: &mut BTreeMap<StoragePath, Taken>,
    ) -> Result<()> {
        let unknown = files.iter_mut().filter(|(_, taken)| taken.is_none());
        let mut unknown: HashMap<_, _> = unknown.filter_map(|it| Some((it.0.id?, it))).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let mut outcome = Ok(());
        let mut claim = |taken: Taken| {
            let Some((file, found)) = taken.id.and_then(|id| unknown.get_mut(&id)) else {
                return false;
            };
            // A local file system gives the id of a deleted file to a new one.
            match found.is_none().then(|| taken.is_start_of(storage, &file.path)) {
                Some(Ok(true)) => return found.replace(taken).is_none(),
                Some(Err(error)) => outcome = Err(error),
                _ => {}
            }
            false
        };
        left.retain(|_, taken| !claim(*taken));
        self.gone.retain(|&(id, length, fingerprint)| {
            !claim(Taken { id: Some(id), length, fingerprint, settled: None })
        });
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::check_golden;

    #[test]
    fn stored_knowledge_of_files_still_restores() {
        let path = |name: &str| format!("hdfs://host:8020/{name}").parse::<StoragePath>().unwrap();
        let taken = Taken { id: Some(1), length: 2, fingerprint: 3, settled: Some(4) };
        let state = State {
            files: [(path("in/a"), taken)].into(),
            gone: [(5, 6, 7)].into(),
            largest_listing: 8,
            unmeasured: [path("in/b")].into(),
            only_listing: Some(path("in")),
            awaited: [(path("in/a"), 9)].into(),
        };
        check_golden("v2.seen", &state);
    }
}
