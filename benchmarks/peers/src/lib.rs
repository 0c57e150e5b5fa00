//! What the peer programs share: their command line, their input files and their hash map.

use std::env;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// The fastest general map that was tried.
pub type Map<K, V> = hashbrown::HashMap<K, V, foldhash::fast::RandomState>;

/// What a peer is asked to compute.
pub enum Workload {
    /// W1, over the files in a directory.
    WordCount(PathBuf),
    /// W2, over a number of events.
    Windows(u64),
}

impl Workload {
    /// Reads `w1 DIR` or `w2 EVENTS` from the command line.
    pub fn from_args() -> Result<Self> {
        match &env::args().skip(1).collect::<Vec<_>>()[..] {
            [name, input] if name == "w1" => Ok(Self::WordCount(input.into())),
            [name, events] if name == "w2" => Ok(Self::Windows(events.parse().context("EVENTS")?)),
            _ => bail!("the arguments are `w1 DIR` or `w2 EVENTS`"),
        }
    }
}

/// One reader's file of W1.
pub fn part_path(directory: &Path, part: usize) -> PathBuf {
    directory.join(format!("part-{part}"))
}

/// Opens one reader's file of W1.
pub fn open_part(directory: &Path, part: usize) -> Result<BufReader<File>> {
    let path = part_path(directory, part);
    let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    Ok(BufReader::with_capacity(1 << 16, file))
}
