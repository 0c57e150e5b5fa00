//! Where the jobs of this machine keep their files, so that any client of their owner finds them.
//!
//! `$TMPDIR/yarnflow-<uid>/` is private, and holds for each job:
//!
//! - `<id>/`, the master's files, until the job ends;
//! - `<id>.log`, a detached job's output, which its processes keep locked while they live;
//! - `<id>.result`, once a job that was detached or attached to has ended;
//! - `checkpoints/<id>/`, unless the job's settings name another place for them.
//!
//! Everything here blocks, for the few microseconds that a small local file takes.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use yarnflow_core::launch::{
    CONFIG_FILE, ENTRYPOINT_FILE, JOB_GRAPH_FILE, SECRET_FILE, TASKEXECUTOR_FILE,
};
use yarnflow_core::{JobId, JobResult, Secret};
use yarnflow_storage::{ADDRESS_FILE, MasterAddress, RESULT_FILE, Record};

use crate::access::Access;
use crate::error::{Error, ErrorKind, Explain, Result};
use crate::planner::MAX_QUOTED_BYTES;
use crate::submission::Submission;

const KEEP_ENDED_JOBS: Duration = Duration::from_secs(7 * 86_400);
/// Asks the client that started a job to keep its result for another.
const WATCHED_FILE: &str = "watched";

#[derive(Debug, Clone)]
pub(super) struct JobDirectory {
    pub(super) job: JobId,
    pub(super) path: PathBuf,
}

impl JobDirectory {
    pub(super) fn of(job: JobId) -> Result<Self> {
        Self::under(&std::env::temp_dir(), job)
    }

    fn under(temporary: &Path, job: JobId) -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let root = temporary.join(format!("yarnflow-{user}"));
        let unusable = format!("cannot keep local jobs in `{}`", root.display());
        // Only the last part is ours, and private.
        fs::create_dir_all(temporary).context(ErrorKind::Io, &unusable)?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&root)
            .context(ErrorKind::Io, &unusable)?;
        let metadata = root.symlink_metadata().context(ErrorKind::Io, &unusable)?;
        if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o077 != 0 {
            let reason = "it is not a private directory of this user; remove it, or set `TMPDIR`";
            return Err(Error::new(ErrorKind::Io, format!("{unusable}: {reason}")));
        }
        let root = std::path::absolute(root).context(ErrorKind::Io, &unusable)?;
        Ok(Self { job, path: root.join(job.to_string()) })
    }

    pub(super) fn create(&self, submission: &Submission) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(&self.path)?;
        let write = |name, bytes: &[u8]| create_private(&self.path.join(name))?.write_all(bytes);
        write(JOB_GRAPH_FILE, &submission.graph.encode())?;
        write(CONFIG_FILE, &serde_json::to_vec(&submission.config)?)?;
        write(SECRET_FILE, submission.secret.expose().as_bytes())?;
        symlink(&submission.executables.entrypoint, self.path.join(ENTRYPOINT_FILE))?;
        symlink(&submission.executables.taskexecutor, self.path.join(TASKEXECUTOR_FILE))
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.path.with_extension("log")
    }

    pub(super) fn default_checkpoint_directory(&self) -> PathBuf {
        self.path.with_file_name("checkpoints")
    }

    fn kept_result_path(&self) -> PathBuf {
        self.path.with_extension("result")
    }

    /// The lock lasts as long as any process has this file as its output, however they end.
    pub(super) fn create_log(&self) -> io::Result<File> {
        let log = create_private(&self.log_path())?;
        log.lock()?;
        Ok(log)
    }

    pub(super) fn end_of_log(&self) -> io::Result<Vec<u8>> {
        let mut log = File::open(self.log_path())?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(MAX_QUOTED_BYTES as u64)))?;
        let mut end = Vec::new();
        log.read_to_end(&mut end)?;
        Ok(end)
    }

    /// Whether the job's processes are known to have ended.
    pub(super) fn is_abandoned(&self) -> bool {
        match File::open(self.log_path()) {
            Ok(log) => log.try_lock_shared().is_ok(),
            Err(_) => !self.path.exists(),
        }
    }

    pub(super) fn is_known(&self) -> bool {
        [&self.path, &self.log_path(), &self.kept_result_path()].iter().any(|path| path.exists())
    }

    pub(super) fn access(&self) -> Option<Access> {
        let secret = Secret::parse(fs::read(self.path.join(SECRET_FILE)).ok()?)?;
        Some(Access::new(self.job, secret))
    }

    pub(super) fn address(&self) -> Option<String> {
        read::<MasterAddress>(&self.path.join(ADDRESS_FILE)).map(|address| address.rest)
    }

    pub(super) fn result(&self) -> Option<JobResult> {
        read(&self.path.join(RESULT_FILE)).or_else(|| read(&self.kept_result_path()))
    }

    pub(super) fn watch(&self) {
        // This fails only if the job has just ended.
        let _ = create_private(&self.path.join(WATCHED_FILE));
    }

    /// Removes the master's files, which a detached master that ended well has done itself.
    pub(super) fn remove(&self) {
        if self.path.join(WATCHED_FILE).exists() {
            let _ = fs::rename(self.path.join(RESULT_FILE), self.kept_result_path());
        }
        let _ = fs::remove_dir_all(&self.path);
    }

    /// Removes the checkpoints that ended jobs left more than `age` ago, except the one to `restore`.
    pub(super) fn sweep_checkpoints(&self, age: Duration, restore: Option<&str>) {
        for entry in self.default_checkpoint_directory().read_dir().into_iter().flatten().flatten()
        {
            let job = entry.file_name().to_string_lossy().into_owned();
            let found = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            let is_needed = self.path.with_file_name(&job).exists()
                || restore.is_some_and(|path| path.contains(&job));
            if found > Some(age) && !is_needed {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Removes what other jobs left long ago. Whatever fails is tried again next time.
    pub(super) fn sweep_others(&self) {
        let entries = self.path.parent().and_then(|root| root.read_dir().ok());
        for path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
            let Some(job) = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()) else {
                continue;
            };
            let other = Self { job, path: path.with_extension("") };
            let files = [other.log_path(), other.kept_result_path()];
            let age = |file: &PathBuf| file.metadata().ok()?.modified().ok()?.elapsed().ok();
            if files.iter().filter_map(age).min() > Some(KEEP_ENDED_JOBS) && other.is_abandoned() {
                let _ = fs::remove_dir_all(&other.path);
                files.iter().for_each(|file| drop(fs::remove_file(file)));
            }
        }
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)
}

/// Records are published by a rename, so one that cannot be read is not there yet.
fn read<R: Record>(path: &Path) -> Option<R> {
    R::decode(&fs::read(path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_directory_that_others_can_enter_is_refused() {
        let temporary = tempfile::tempdir().unwrap();
        let job = JobDirectory::under(temporary.path(), JobId::random()).unwrap();
        fs::set_permissions(job.path.parent().unwrap(), fs::Permissions::from_mode(0o755)).unwrap();
        let error = JobDirectory::under(temporary.path(), job.job).unwrap_err();
        assert!(error.to_string().contains("not a private directory"), "{error}");
    }

    #[test]
    fn a_missing_temporary_directory_is_not_made_private() {
        let parent = tempfile::tempdir().unwrap();
        let [missing, ordinary] = ["missing", "ordinary"].map(|name| parent.path().join(name));
        JobDirectory::under(&missing, JobId::random()).unwrap();
        fs::create_dir(&ordinary).unwrap();
        assert_eq!(missing.metadata().unwrap().mode(), ordinary.metadata().unwrap().mode());
    }

    #[test]
    fn old_checkpoints_go_unless_their_job_runs_or_they_are_resumed() {
        let temporary = tempfile::tempdir().unwrap();
        let jobs = [1, 2, 3, 4]
            .map(|id| JobDirectory::under(temporary.path(), JobId::from_bits(id)).unwrap());
        let paths =
            jobs.each_ref().map(|it| it.default_checkpoint_directory().join(it.job.to_string()));
        paths.iter().for_each(|path| fs::create_dir_all(path).unwrap());
        let [_recent, running, resumed, _old] = &paths;
        for path in &paths[1..] {
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::now() - 2 * KEEP_ENDED_JOBS)
                .unwrap();
        }
        fs::create_dir(jobs[0].path.with_file_name(running.file_name().unwrap())).unwrap();

        jobs[0].sweep_checkpoints(KEEP_ENDED_JOBS, resumed.join("chk-3").to_str());

        assert_eq!(paths.map(|path| path.exists()), [true, true, true, false]);
    }

    #[test]
    fn the_sweep_spares_running_and_recent_jobs() {
        let temporary = tempfile::tempdir().unwrap();
        let [running, recent, old] = [1, 2, 3]
            .map(|id| JobDirectory::under(temporary.path(), JobId::from_bits(id)).unwrap());
        let logs = [&running, &recent, &old].map(|job| job.create_log().unwrap());
        for log in [&logs[0], &logs[2]] {
            log.set_modified(SystemTime::now() - 2 * KEEP_ENDED_JOBS).unwrap();
        }
        logs[1..].iter().for_each(|log| log.unlock().unwrap());

        running.sweep_others();

        assert_eq!([&running, &recent, &old].map(JobDirectory::is_known), [true, true, false]);
    }
}
