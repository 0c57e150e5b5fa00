//! How much of a file, which may still be written, is ready to be read.

use std::io::Read;
use std::time::Duration;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::Result;
use yarnflow_storage::{Status, Storage, StoragePath};

use super::version::fingerprint;
use crate::error::FileError;
use crate::format::{CHUNK_BYTES, Extent, FileReader, ReadFormat};
use crate::input::{Compression, FileSplit, Version};

/// A local file does not tell whether it is open. It counts as finished after so long unchanged.
pub(super) const QUIET_TIME: Duration = Duration::from_secs(60);

/// What has been handed to readers of one file. Checkpoints store this under its field names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Taken {
    pub(super) id: Option<u64>,
    /// In bytes of the file itself, also if it is compressed.
    pub(super) length: u64,
    pub(super) fingerprint: u64,
    /// The file's time when all of it was taken and no writer was known to have it open.
    pub(super) settled: Option<u64>,
}

impl Taken {
    /// Whether a listing shows that there is nothing to ask about.
    pub(super) fn is_all_of(&self, file: &Status) -> bool {
        (self.id, self.length, self.settled) == (file.id, file.length, Some(file.modified_millis()))
    }

    pub(super) fn is_start_of(&self, storage: &Storage, file: &StoragePath) -> Result<bool> {
        Ok(self.length == 0 || fingerprint(storage, file, self.length)? == self.fingerprint)
    }
}

/// Looks into the files of one source.
pub(super) struct Probe<'a, F> {
    pub(super) storage: &'a Storage,
    pub(super) format: &'a F,
    pub(super) encoding: &'static Encoding,
    /// Such a source cannot wait to see whether a local file goes on.
    pub(super) is_bounded: bool,
}

impl<F: ReadFormat> Probe<'_, F> {
    /// Adds to `taken` what has become ready in `file`, and returns that.
    pub(super) fn advance(&self, file: &Status, taken: &mut Taken) -> Result<Option<FileSplit>> {
        let Status { path, .. } = file;
        if file.length < taken.length || !taken.is_start_of(self.storage, path)? {
            return Err(FileError::Changed(path.clone()).unrecoverable());
        }
        let ready = self.ready_length(file, taken.length)?;
        let mut split = None;
        if ready > taken.length {
            let start = self.start_of_appended(path, taken.length)?;
            (taken.length, taken.fingerprint) = (ready, fingerprint(self.storage, path, ready)?);
            let version = Some(Version::of(file, Some(taken.fingerprint)));
            split = Some(FileSplit { start, version, ..FileSplit::whole(path.clone(), ready) });
        }
        let is_settled = taken.length == file.length && file.is_open != Some(true);
        (taken.id, taken.settled) = (file.id, is_settled.then(|| file.modified_millis()));
        Ok(split)
    }

    fn is_finished(&self, file: &Status) -> bool {
        let age = file.modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
        file.is_open.map_or(self.is_bounded || age >= QUIET_TIME, |is_open| !is_open)
    }

    /// The length of the part of `file` that cuts no record short. An unfinished file may look
    /// damaged, which its reader reports if it still does so when it is finished.
    fn ready_length(&self, file: &Status, taken: u64) -> Result<u64> {
        if file.length == taken || self.is_finished(file) {
            return Ok(file.length);
        }
        let measure = |start| self.reader(&file.path, start, file.length).map(FileReader::measure);
        if Compression::of(&file.path).is_some() {
            let is_whole = file.is_open.is_none()
                && matches!(measure(0), Ok(Ok(Some(text))) if text.whole_rows == text.all);
            return Ok(if is_whole { file.length } else { taken });
        }
        let tail = file.length.saturating_sub(CHUNK_BYTES as u64).max(taken);
        let measured = match measure(tail) {
            Ok(Ok(Some(text))) if text.whole_rows < tail && taken < tail => measure(taken),
            measured => measured,
        };
        match measured {
            Ok(Ok(Some(text))) => Ok(text.whole_rows.max(taken)),
            // Parquet opens only with its footer.
            Ok(Ok(None)) => Ok(file.length),
            // A header lies within the first chunk.
            Ok(Err(error)) if file.length > CHUNK_BYTES as u64 => Err(error),
            Ok(Err(_)) | Err(_) => Ok(taken),
        }
    }

    /// The offset, as splits count it, of the rows that follow the first `length` bytes of a file.
    pub(super) fn start_of_appended(&self, file: &StoragePath, length: u64) -> Result<u64> {
        if length == 0 {
            return Ok(0);
        }
        let is_plain = Compression::of(file).is_none();
        match self.reader(file, if is_plain { length } else { 0 }, length)?.measure()? {
            Some(Extent { whole_rows, all }) if whole_rows == all => Ok(all),
            Some(_) if is_plain && self.has_line_break_at(file, length)? => Ok(length),
            Some(_) => Err(FileError::Continued(file.clone()).unrecoverable()),
            None => Err(FileError::Changed(file.clone()).unrecoverable()),
        }
    }

    fn has_line_break_at(&self, file: &StoragePath, offset: u64) -> Result<bool> {
        let mut byte = [0];
        self.storage.open_blocking(file, offset..offset + 1)?.read_exact(&mut byte)?;
        Ok(matches!(&byte, b"\r" | b"\n"))
    }

    fn reader(&self, file: &StoragePath, start: u64, length: u64) -> Result<F::Reader> {
        let split = FileSplit { start, ..FileSplit::whole(file.clone(), length) };
        self.format.open(self.storage, split, self.encoding)
    }
}
