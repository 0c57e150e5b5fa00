//! How files are shared out between readers.

use std::fmt;

use serde::{Deserialize, Serialize};
use yarnflow_storage::{Status, StoragePath};

use super::Compression;

/// A file of up to this size is not worth opening twice.
const MIN_GRAIN_BYTES: u64 = 64 << 10;
/// A piece of up to this fraction of a reader's share hardly upsets the balance.
const GRAINS_PER_READER: u64 = 16;

/// The rows or row groups of one file that start at an offset from `start` up to, but not
/// including, `end`. In a compressed file, offsets count decompressed bytes.
///
/// Checkpoints store this under its field names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSplit {
    pub(crate) path: StoragePath,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The length that the file was found with. What is appended later is another split.
    pub(crate) file_length: u64,
    /// How many rows of the first row group have been read.
    #[serde(default)]
    pub(crate) rows_taken: u64,
    #[serde(default)]
    pub(crate) version: Option<Version>,
}

impl FileSplit {
    pub(crate) fn whole(path: StoragePath, length: u64) -> Self {
        let end = if Compression::of(&path).is_some() { u64::MAX } else { length };
        Self { path, start: 0, end, file_length: length, rows_taken: 0, version: None }
    }

    /// How many bytes of the file it stands for.
    fn size(&self) -> u64 {
        if self.end == u64::MAX { self.file_length } else { self.end - self.start }
    }
}

impl fmt::Display for FileSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.end {
            u64::MAX => write!(f, "{} (from byte {})", self.path, self.start),
            end => write!(f, "{} (bytes {} to {end})", self.path, self.start),
        }
    }
}

/// Cuts files so that readers who are dealt the pieces in turn finish together.
///
/// A large file gives every reader one equal piece, and any other gives pieces too small to
/// matter. Finer cuts would only delay watermarks, which wait for every split not yet begun.
/// No file is cut into more than `max_pieces`, and a compressed one stays whole.
pub(crate) fn divide(files: &[FileSplit], readers: u32, max_pieces: u32) -> Vec<FileSplit> {
    let readers = u64::from(readers.max(1));
    let total = files.iter().map(FileSplit::size).fold(0, u64::saturating_add);
    let grain = (total / readers / GRAINS_PER_READER).max(MIN_GRAIN_BYTES);
    let pieces_of = |file: &FileSplit| {
        let most = if Compression::of(&file.path).is_some() { 1 } else { max_pieces.into() };
        let (file, pieces) = (file.clone(), file.size().div_ceil(grain).min(readers).min(most));
        let size = (file.end - file.start).div_ceil(pieces.max(1));
        let cut = move |piece: u64| file.end.min(file.start + piece * size);
        (0..pieces).map(move |i| FileSplit { start: cut(i), end: cut(i + 1), ..file.clone() })
    };
    files.iter().flat_map(pieces_of).collect()
}

/// What a split's file was like when it was found. Checkpoints store this under its field names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) id: Option<u64>,
    pub(crate) modified: u64,
    /// Taken only of files that are expected to grow.
    pub(crate) fingerprint: Option<u64>,
}

impl Version {
    pub(crate) fn of(file: &Status, fingerprint: Option<u64>) -> Self {
        Self { id: file.id, modified: file.modified_millis(), fingerprint }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn files(lengths: &[u64]) -> Vec<FileSplit> {
        let file = |(i, &length)| FileSplit::whole(format!("/{i}").parse().unwrap(), length);
        lengths.iter().enumerate().map(file).collect()
    }

    fn loads(lengths: &[u64], readers: usize) -> Vec<u64> {
        let mut loads = vec![0; readers];
        for (i, split) in divide(&files(lengths), readers as u32, u32::MAX).iter().enumerate() {
            loads[i % readers] += split.end - split.start;
        }
        loads
    }

    #[test]
    fn readers_get_equal_shares_of_large_files() {
        assert_eq!(loads(&[1_000_000], 4), [250_000; 4]);
        assert_eq!(loads(&[100_000_000, 100_000_000], 2), [100_000_000; 2]);
        assert_eq!(loads(&[150_000_000, 0, 50_000_000], 2), [100_000_000; 2]);
    }

    #[test]
    fn many_small_files_stay_whole() {
        let files = files(&[1_000_000; 200]);
        assert_eq!(divide(&files, 4, u32::MAX), files);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn few_splits_cover_every_byte_once_and_in_order(
            lengths in prop::collection::vec((0..45_u32, any::<u64>()), 0..10),
            readers in 1..200_u32,
        ) {
            let lengths: Vec<_> = lengths.iter().map(|(bits, n)| n % (1 << bits)).collect();
            let mut files = files(&lengths);
            let mut splits = divide(&files, readers, u32::MAX);
            prop_assert!(splits.len() <= files.len() + 17 * readers as usize);
            splits.dedup_by(|next, joined| {
                let follows = next.path == joined.path && next.start == joined.end;
                if follows {
                    joined.end = next.end;
                }
                follows
            });
            files.retain(|file| file.end > 0);
            prop_assert_eq!(splits, files);
        }
    }
}
