//! pyarrow and DuckDB, as readers and writers of files that share no code with Yarnflow.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::pip_install;
use crate::cache_dir;
use crate::error::{At, Error};

const PYARROW_VERSION: &str = "21.0.0";
const DUCKDB_VERSION: &str = "2.0.0";

/// An installation of pyarrow for this machine's `python3`.
#[derive(Clone, Debug)]
pub struct Pyarrow {
    packages: Vec<PathBuf>,
}

impl Pyarrow {
    /// The release in the [cache](cache_dir). Fetching it the first time needs Python's pip.
    pub fn fetch() -> Result<Self, Error> {
        Ok(Self { packages: vec![fetch("pyarrow", PYARROW_VERSION)?] })
    }

    /// Fetches DuckDB in the same way, so that scripts can import `duckdb` too.
    pub fn with_duckdb(mut self) -> Result<Self, Error> {
        self.packages.push(fetch("duckdb", DUCKDB_VERSION)?);
        Ok(self)
    }

    /// A command that runs `script`, which can import `pyarrow`.
    pub fn script(&self, script: &str) -> Command {
        let paths = Vec::from_iter(self.packages.iter().map(|path| path.as_os_str()));
        let mut command = Command::new("python3");
        command.env("PYTHONPATH", paths.join(":".as_ref()));
        command.env("PYTHONUTF8", "1").args(["-c", script]);
        command
    }
}

fn fetch(name: &'static str, version: &str) -> Result<PathBuf, Error> {
    let cache = cache_dir()?;
    let (package, lock_path) =
        (cache.join(format!("{name}-{version}")), cache.join(format!("{name}.lock")));
    let lock = File::create(&lock_path).at(&lock_path)?;
    lock.lock().at(&lock_path)?;
    if !package.exists() {
        download(name, version, &cache, &package).map_err(|source| Error::Pip { name, source })?;
    }
    Ok(package)
}

fn download(name: &str, version: &str, cache: &Path, package: &Path) -> io::Result<()> {
    let scratch = tempfile::tempdir_in(cache)?;
    let unpacked = scratch.path().join("packages");
    pip_install(name, version, &unpacked)?;
    fs::rename(unpacked, package)
}
