//! Makes sure that a split is read from the file that it was cut from.

use std::io::Read;

use xxhash_rust::xxh3::xxh3_64;
use yarnflow_dataflow::Result;
use yarnflow_storage::{ErrorKind, Scan, Status, Storage, StoragePath};

use super::Probe;
use crate::error::FileError;
use crate::format::ReadFormat;
use crate::input::{FileSplit, Version};

/// How much of each end of a file its fingerprint covers.
const SAMPLE_BYTES: u64 = 4 << 10;

/// A hash of both ends of the first `length` bytes of a file.
pub(super) fn fingerprint(storage: &Storage, file: &StoragePath, length: u64) -> Result<u64> {
    let head_end = if length <= 2 * SAMPLE_BYTES { length } else { SAMPLE_BYTES };
    let mut sample = Vec::new();
    for range in [0..head_end, head_end.max(length.saturating_sub(SAMPLE_BYTES))..length] {
        if !range.is_empty() {
            storage.open_blocking(file, range)?.read_to_end(&mut sample)?;
        }
    }
    Ok(xxh3_64(&sample))
}

impl<F: ReadFormat> Probe<'_, F> {
    /// `split`, with the name that its file has by now in its directory.
    pub(super) fn locate(&self, split: FileSplit) -> Result<FileSplit> {
        let Some(version) = split.version.filter(|_| split.start < split.end) else {
            return Ok(split);
        };
        let failure = match self.storage.block_on(self.storage.inspect(&split.path)) {
            Ok(file) if self.holds(&file, &split, version)? => return Ok(split),
            Ok(_) => FileError::Changed(split.path.clone()).unrecoverable(),
            Err(error) if error.kind() == ErrorKind::NotFound => error.into(),
            Err(error) => return Err(error.into()),
        };
        match self.renamed(&split.path, version) {
            Some(file) if self.holds(&file, &split, version)? => {
                Ok(FileSplit { path: file.path, ..split })
            }
            _ => Err(failure),
        }
    }

    fn renamed(&self, path: &StoragePath, version: Version) -> Option<Status> {
        let siblings = self.storage.scan_blocking(&path.parent()?, Scan::default()).ok()?;
        let id = version.id?;
        let file = siblings.map_while(Result::ok).find(|file| file.id == Some(id))?;
        self.storage.block_on(self.storage.inspect(&file.path)).ok()
    }

    /// Whether `file` starts with the bytes that `split` was cut from.
    fn holds(&self, file: &Status, split: &FileSplit, version: Version) -> Result<bool> {
        let length = split.file_length;
        let (has_id, has_time) =
            (file.id == version.id, file.modified_millis() == version.modified);
        Ok(match version.fingerprint {
            _ if file.length < length => false,
            Some(_) if has_id && has_time => true,
            Some(expected) => fingerprint(self.storage, &file.path, length)? == expected,
            None if file.length == length => has_time,
            None if has_id => self.start_of_appended(&file.path, length).map(|_| true)?,
            None => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::FileSplit;
    use crate::testing::check_golden;

    #[test]
    fn a_stored_split_still_restores_with_its_version() {
        let version = Some(Version { id: Some(1), modified: 2, fingerprint: Some(3) });
        let whole = FileSplit::whole("hdfs://host:8020/a".parse().unwrap(), 1000);
        check_golden("v2.splits", &vec![FileSplit { version, ..whole }]);
    }
}
