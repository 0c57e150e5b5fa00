//! A test's local directory, and the commands that these tests share.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use yarnflow_testbed::wait_for;
use yarnflow_tests::{Ended, Launch, Run, local_lines};

pub(crate) const INTERVAL: &str = "execution.checkpointing.interval";
pub(crate) const CHECKPOINTS: &str = "execution.checkpointing.dir";
pub(crate) const RETENTION: &str = "execution.checkpointing.externalized-checkpoint-retention";
pub(crate) const MANIFEST: &str = "_metadata";

pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub(crate) fn put(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Makes `job` checkpoint often, and leave its checkpoints here unless it finishes.
    pub(crate) fn checkpointed(&self, job: Launch) -> Launch {
        job.set(INTERVAL, "100ms")
            .set(CHECKPOINTS, self.path("checkpoints").display())
            .set(RETENTION, "RETAIN_ON_CANCELLATION")
    }

    /// The directories of a job's checkpoints, complete or not, with their ids, oldest first.
    pub(crate) fn checkpoints(&self, job: &Run) -> Vec<(u64, PathBuf)> {
        let id = |path: &Path| name(path).strip_prefix("chk-")?.parse().ok();
        let paths = entries(&self.path("checkpoints").join(job.job_id())).into_iter();
        sorted(paths.filter_map(|path| Some((id(&path)?, path))))
    }

    pub(crate) fn newest_checkpoint(&self, job: &Run) -> Option<(u64, PathBuf)> {
        self.checkpoints(job).into_iter().rfind(|(_, path)| path.join(MANIFEST).exists())
    }

    pub(crate) fn output(&self) -> Vec<String> {
        local_lines(self.path("out"))
    }

    pub(crate) fn hidden_output(&self) -> Vec<PathBuf> {
        sorted(
            entries(&self.path("out")).into_iter().filter(|path| name(path).starts_with(".part-")),
        )
    }

    #[track_caller]
    pub(crate) fn wait_for_line(&self, job: &Run, start: &str) {
        wait_while_running(job, &format!("a line that starts with `{start}`"), || {
            self.output().iter().any(|line| line.starts_with(start)).then_some(())
        });
    }

    /// Stops `job` with the `options` of `stop`, and gives its savepoint.
    #[track_caller]
    pub(crate) fn stop(&self, job: Run, options: &[&str]) -> PathBuf {
        let stop = Launch::yarnflow("stop").args(options).arg("-p").arg(self.path("savepoints"));
        let savepoint = local(&savepoint_of(stop.arg(job.job_id()).run()));
        job.wait().succeeded();
        savepoint
    }
}

#[track_caller]
pub(crate) fn wait_while_running<T>(
    job: &Run,
    what: &str,
    mut probe: impl FnMut() -> Option<T>,
) -> T {
    wait_for(what, || {
        assert_eq!(job.exit_status(), None, "the job ended before {what}");
        probe()
    })
}

#[track_caller]
pub(crate) fn savepoint_of(command: Ended) -> String {
    command.succeeded().wait_for_output("Savepoint completed. Path: ")
}

pub(crate) fn local(url: &str) -> PathBuf {
    url.strip_prefix("file://").expect("a local URL").into()
}

#[track_caller]
pub(crate) fn cancel(job: Run) -> Ended {
    Launch::yarnflow("cancel").arg(job.job_id()).run().succeeded();
    job.wait().failed_saying(&["was cancelled"])
}

pub(crate) fn resuming(job: Launch, from: &Path) -> Launch {
    job.option("-s").option(from)
}

/// What is in a directory, which need not exist.
pub(crate) fn entries(directory: &Path) -> Vec<PathBuf> {
    sorted(fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()))
}

pub(crate) fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

pub(crate) fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
