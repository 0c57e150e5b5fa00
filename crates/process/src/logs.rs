//! The files behind standard output and standard error: rolled, capped, and read by offset.
//!
//! Nothing stands between a writer and its file, so the last words of a process that aborts are on
//! disk. The price is that the cap is enforced afterwards, once a second.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, thread};

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_core::launch::LOG_DIRECTORIES_VAR;
use yarnflow_core::rest::{LogChunk, LogFile};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const CHUNK_BYTES: u64 = 256 << 10;
/// A smaller cap would leave no room for one failure's message.
const MIN_HALF_BYTES: u64 = 32 << 10;

/// Points a standard stream at a file.
type Redirect = fn(&File) -> rustix::io::Result<()>;

/// Those of this process's two streams that go to files.
#[derive(Debug, Default, Clone)]
pub struct LogFiles(Arc<[Mutex<Log>]>);

impl LogFiles {
    /// Finds the files, and from now on caps those that are a container's logs. Call it once.
    pub fn take_charge(config: &Config) -> Self {
        let streams: [(u8, Redirect); 2] = [
            (2, |file| rustix::stdio::dup2_stderr(file)),
            (1, |file| rustix::stdio::dup2_stdout(file)),
        ];
        let mut logs: Vec<Log> = Vec::new();
        for (descriptor, redirect) in streams {
            let path = fs::read_link(format!("/proc/self/fd/{descriptor}"));
            let Some(path) = path.ok().filter(|path| path.is_file()) else { continue };
            match logs.iter_mut().find(|log| log.path == path) {
                Some(shared) => shared.redirects.push(redirect),
                None => logs.push(Log::new(path, vec![redirect])),
            }
        }
        let in_container = !logs.is_empty() && logs.iter().all(|log| is_containers(&log.path));
        let files = Self(logs.into_iter().map(Mutex::new).collect());
        if in_container {
            let half = (config.get(&keys::LOG_MAX_SIZE).bytes() / 2).max(MIN_HALF_BYTES);
            let capped = files.clone();
            let thread = thread::Builder::new().name("logs".into()).stack_size(128 << 10);
            if let Err(error) = thread.spawn(move || capped.cap(half)) {
                tracing::warn!("the logs will not be capped: {error}");
            }
        }
        files
    }

    /// The logs, as those of `container`.
    pub fn list(&self, container: &str) -> Vec<LogFile> {
        let describe = |log: MutexGuard<'_, Log>| LogFile {
            container: container.to_owned(),
            name: log.name(),
            size: log.end(),
        };
        self.each().map(describe).collect()
    }

    /// What follows `offset` in the log of that name, if there is one that can be read.
    pub fn read(&self, name: &str, offset: u64) -> Option<LogChunk> {
        self.each().find(|log| log.name() == name)?.read(offset).ok()
    }

    fn cap(&self, half: u64) -> ! {
        let mut warned = false;
        loop {
            thread::sleep(CHECK_INTERVAL);
            for mut log in self.each() {
                if let Err(error) = log.roll_above(half)
                    && !std::mem::replace(&mut warned, true)
                {
                    tracing::warn!("cannot roll {}: {error}", log.path.display());
                }
            }
        }
    }

    fn each(&self) -> impl Iterator<Item = MutexGuard<'_, Log>> {
        self.0.iter().map(|log| log.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn is_containers(file: &Path) -> bool {
    let directories = env::var(LOG_DIRECTORIES_VAR).unwrap_or_default();
    directories.split(',').flat_map(fs::canonicalize).any(|directory| file.starts_with(directory))
}

/// One stream's text: the older half in `NAME.1`, and the newer in `NAME`.
#[derive(Debug)]
struct Log {
    path: PathBuf,
    redirects: Vec<Redirect>,
    /// The offset at which `NAME.1` starts.
    kept_from: u64,
    /// The offset at which `NAME` starts.
    rolled: u64,
}

impl Log {
    fn new(path: PathBuf, redirects: Vec<Redirect>) -> Self {
        Self { path, redirects, kept_from: 0, rolled: 0 }
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn older(&self) -> PathBuf {
        self.path.with_added_extension("1")
    }

    fn end(&self) -> u64 {
        self.rolled + fs::metadata(&self.path).map_or(0, |file| file.len())
    }

    /// If the newer half has grown past `half`, makes its end the older one.
    fn roll_above(&mut self, half: u64) -> io::Result<()> {
        if self.end() - self.rolled <= half {
            return Ok(());
        }
        let mut full = File::open(&self.path)?;
        let mode = full.metadata()?.mode();
        let create = |path: &Path| {
            File::options().write(true).create(true).truncate(true).mode(mode).open(path)
        };
        let draft = self.path.with_added_extension("new");
        let fresh = create(&draft)?;
        self.redirects.iter().try_for_each(|redirect| redirect(&fresh))?;
        fs::rename(draft, &self.path)?;

        let length = full.metadata()?.len();
        self.rolled += length;
        self.kept_from = self.rolled;
        full.seek(SeekFrom::Start(length.saturating_sub(half)))?;
        self.kept_from -= io::copy(&mut full.take(half.min(length)), &mut create(&self.older())?)?;
        Ok(())
    }

    fn read(&self, offset: u64) -> io::Result<LogChunk> {
        let offset = offset.clamp(self.kept_from, self.end());
        let mut bytes = Vec::new();
        let mut append = |path: &Path, from: u64| {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(from))?;
            file.take(CHUNK_BYTES - bytes.len() as u64).read_to_end(&mut bytes)
        };
        if offset < self.rolled {
            append(&self.older(), offset - self.kept_from)?;
        }
        append(&self.path, offset.saturating_sub(self.rolled))?;
        bytes.truncate(bytes.len() - unfinished_character(&bytes));
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(LogChunk { offset, next_offset: offset + bytes.len() as u64, text })
    }
}

/// How many bytes at the end begin a character whose rest is yet to come.
fn unfinished_character(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let may_go_on = std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    if may_go_on { tail.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tempfile::TempDir;

    use super::*;

    fn log() -> (TempDir, Log) {
        let directory = TempDir::new().unwrap();
        let log = Log::new(directory.path().join("worker.out"), Vec::new());
        File::create(&log.path).unwrap();
        (directory, log)
    }

    fn write(log: &Log, text: impl AsRef<[u8]>) {
        File::options().append(true).open(&log.path).unwrap().write_all(text.as_ref()).unwrap();
    }

    fn read(log: &Log, offset: u64) -> (u64, String, u64) {
        let LogChunk { offset, next_offset, text } = log.read(offset).unwrap();
        (offset, text, next_offset)
    }

    #[test]
    fn offsets_outlast_rolls_and_only_the_newest_text_is_kept() {
        let (directory, mut log) = log();
        for text in ["abcd", "efghij", "klmno", "pq"] {
            write(&log, text);
            log.roll_above(4).unwrap();
        }
        assert_eq!(read(&log, 0), (11, "lmnopq".into(), 17));
        assert_eq!(read(&log, 16), (16, "q".into(), 17));
        assert_eq!(read(&log, u64::MAX), (17, String::new(), 17));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
    }

    #[test]
    fn chunks_end_between_characters() {
        let (_directory, log) = log();
        let text = "€".repeat(100_000);
        write(&log, &text);
        let (_, first, next) = read(&log, 0);
        assert!(first.len() < text.len());
        assert_eq!(first + &read(&log, next).1, text);
    }

    #[test]
    fn bytes_that_are_no_text_hold_no_reader_up() {
        let (_directory, log) = log();
        write(&log, b"a\xff");
        assert_eq!(read(&log, 0), (0, "a\u{fffd}".into(), 2));
    }
}
