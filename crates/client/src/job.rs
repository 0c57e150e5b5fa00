//! The description of a job to deploy.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow_core::Config;
use yarnflow_core::config::{Key, keys, spell_list};
use yarnflow_core::graph::Program;
use yarnflow_core::launch::ENTRYPOINT_FILE;

use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;

/// Where a job runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// In processes on this machine. This is the default.
    Local,
    /// In a YARN application of its own.
    YarnPerJob,
}

/// What a job does with the state of its [key](Job::key).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// It starts afresh. If the key has state, the deployment fails as [`ErrorKind::Conflict`].
    /// This is the default.
    New,
    /// It goes on from the key's newest state. Without any, it fails as [`ErrorKind::NotFound`].
    Resume,
    /// It goes on from the key's newest state, or starts afresh if the key has none.
    ResumeOrNew,
    /// It starts afresh, and the key forgets its state. Only this passes over state that is
    /// [lost](ErrorKind::StateLost).
    Discard,
}

/// A job to deploy: what to run, with which arguments and settings.
///
/// Most methods are shorthands for [`set`](Self::set), so the last call for a key wins. Nothing is
/// checked until the job is [deployed](crate::Client::deploy).
///
/// ```
/// use yarnflow_client::{Job, Target};
///
/// let job = Job::new("target/release/wordcount")
///     .args(["--input", "hdfs:///in", "--output", "hdfs:///out"])
///     .target(Target::YarnPerJob)
///     .parallelism(4)
///     .set("taskmanager.numberOfTaskSlots", "2");
/// ```
///
/// It can be stored with serde, in a format that describes itself, such as JSON. That includes its
/// arguments and settings, and so any password among them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredJob", into = "StoredJob")]
#[must_use = "a job does nothing until it is deployed"]
pub struct Job {
    pub(crate) executable: PathBuf,
    /// The master's executable, unless a setting names another.
    pub(crate) entrypoint: PathBuf,
    pub(crate) program: Program,
    pub(crate) settings: Settings,
    pub(crate) detached: bool,
    pub(crate) plan: Option<Plan>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredJob {
    executable: PathBuf,
    entrypoint: Option<PathBuf>,
    name: Option<String>,
    #[serde(default)]
    args: Vec<Argument>,
    #[serde(default)]
    settings: Settings,
    #[serde(default)]
    detached: bool,
    plan: Option<Plan>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Argument {
    Text(String),
    Bytes(Vec<u8>),
}

impl Job {
    /// The job that `executable` holds. The same file serves as its master and its workers.
    ///
    /// A relative path starts at the working directory. `PATH` is not searched. For a job on
    /// YARN, it may also be an `hdfs://` URL.
    pub fn new(executable: impl Into<PathBuf>) -> Self {
        let executable = executable.into();
        Self {
            entrypoint: executable.clone(),
            executable,
            program: Program::default(),
            settings: Settings::default(),
            detached: false,
            plan: None,
        }
    }

    /// One of the named jobs of a `taskexecutor` executable, under the stock `entrypoint` in the
    /// same directory. `yarnflow.entrypoint.executable` names one elsewhere.
    ///
    /// ```
    /// # use yarnflow_client::Job;
    /// let job = Job::named("/opt/yarnflow/taskexecutor", "wordcount");
    /// ```
    pub fn named(taskexecutor: impl Into<PathBuf>, name: impl Into<String>) -> Self {
        let job = Self::new(taskexecutor).select(name);
        Self { entrypoint: job.executable.with_file_name(ENTRYPOINT_FILE), ..job }
    }

    /// Chooses among the jobs of an executable that holds several, as Flink's `--class` does. An
    /// executable whose one job has no name ignores it.
    pub fn select(mut self, name: impl Into<String>) -> Self {
        self.program.job = Some(name.into());
        self
    }

    /// Adds an argument. It reaches the job byte for byte.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.program.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a configuration key, over the client's value for it.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push(key.into(), value.into());
        self
    }

    /// Where the job runs: `execution.target`.
    pub fn target(self, target: Target) -> Self {
        let name = match target {
            Target::Local => "local",
            Target::YarnPerJob => "yarn-per-job",
        };
        self.set(keys::TARGET.name(), name)
    }

    /// The parallelism of operators that set none: `parallelism.default`.
    pub fn parallelism(self, parallelism: u32) -> Self {
        self.set(keys::PARALLELISM.name(), parallelism.to_string())
    }

    /// The YARN queue to ask for: `yarn.application.queue`.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        self.set(keys::YARN_QUEUE.name(), queue)
    }

    /// Files and directories to place in each container's working directory: `yarn.ship-files`.
    pub fn ship_files(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        self.set(keys::YARN_SHIP_FILES.name(), spell_list(&paths))
    }

    /// The savepoint or retained checkpoint to start from: `execution.state-recovery.path`.
    pub fn restore_from(self, path: impl Into<String>) -> Self {
        self.set(keys::RESTORE_PATH.name(), path)
    }

    /// Whether stored state that no operator claims may be dropped:
    /// `execution.state-recovery.ignore-unclaimed-state`.
    pub fn allow_non_restored_state(self, allow: bool) -> Self {
        self.set(keys::ALLOW_UNCLAIMED_STATE.name(), allow.to_string())
    }

    /// The job's durable name among its user's jobs on YARN: `yarnflow.job-key`.
    ///
    /// If a job runs under this key, the deployment [attaches](crate::Event::Attached) to it and
    /// starts nothing. A key has up to 80 ASCII letters, digits, `.`, `_` and `-`. Case is ignored.
    pub fn key(self, key: impl Into<String>) -> Self {
        self.set(keys::JOB_KEY.name(), key)
    }

    /// What the job does with the state of its [key](Self::key): `yarnflow.job-start`. A job that
    /// resumes from a checkpoint gets the id of the job that took it.
    pub fn start(self, start: Start) -> Self {
        let name = match start {
            Start::New => "new",
            Start::Resume => "resume",
            Start::ResumeOrNew => "resume-or-new",
            Start::Discard => "discard",
        };
        self.set(keys::JOB_START.name(), name)
    }

    /// Chooses [`Start::Resume`], or else [`Start::New`].
    pub fn resume(self, resume: bool) -> Self {
        self.start(if resume { Start::Resume } else { Start::New })
    }

    /// Makes the deployment safe to repeat on YARN: `yarnflow.job-request-id`.
    ///
    /// A deployment that repeats the id [attaches](crate::Event::Attached) to the job that the first
    /// one has started, also after that job's end. An id is spelt as a [key](Self::key) is.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        self.set(keys::REQUEST_ID.name(), id)
    }

    /// Uses a plan that was [made earlier](crate::Client::plan), so that deploying or checking the
    /// job on YARN runs none of its code on this machine.
    ///
    /// The plan must come from the same build, arguments and parallelism.
    pub fn plan(self, plan: Plan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// How long the deployment may take: `yarnflow.deployment.timeout`. After that it is undone, and
    /// fails as [`ErrorKind::DeadlineExceeded`] with YARN's reason for the wait.
    pub fn deployment_timeout(self, limit: Duration) -> Self {
        self.set(keys::DEPLOYMENT_TIMEOUT.name(), format!("{}ms", limit.as_millis()))
    }

    /// Whether a local job outlives its handles and this process, and prints to a
    /// [log file](crate::JobHandle::log_file). By default it shares this process's standard output
    /// and error, and is cancelled when its last handle is dropped.
    ///
    /// A job on YARN always outlives its client.
    pub fn detached(mut self, detached: bool) -> Self {
        self.detached = detached;
        self
    }
}

impl From<Job> for StoredJob {
    fn from(job: Job) -> Self {
        let Job { executable, entrypoint, program, settings, detached, plan } = job;
        let argument = |arg: OsString| {
            arg.into_string().map_or_else(|arg| Argument::Bytes(arg.into_vec()), Argument::Text)
        };
        let args = program.args.into_iter().map(argument).collect();
        let entrypoint = Some(entrypoint).filter(|it| *it != executable);
        Self { executable, entrypoint, name: program.job, args, settings, detached, plan }
    }
}

impl From<StoredJob> for Job {
    fn from(stored: StoredJob) -> Self {
        let StoredJob { executable, entrypoint, name, args, settings, detached, plan } = stored;
        let argument = |arg| match arg {
            Argument::Text(text) => text.into(),
            Argument::Bytes(bytes) => OsString::from_vec(bytes),
        };
        let program = Program { job: name, args: args.into_iter().map(argument).collect() };
        let entrypoint = entrypoint.unwrap_or_else(|| executable.clone());
        Self { executable, entrypoint, program, settings, detached, plan }
    }
}

/// Sets a key to a value of the client's own making.
pub(crate) fn set<T>(config: &mut Config, key: &Key<T>, value: impl Into<String>) -> Result<()> {
    config.set(key.name(), value).map_err(|error| Error::wrap(ErrorKind::Configuration, error))
}

/// Leaves out the arguments, which may hold a password.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("executable", &self.executable)
            .field("name", &self.program.job)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// Settings that have not been checked yet, in the order in which they were made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings(Vec<(String, String)>);

impl Settings {
    pub(crate) fn push(&mut self, key: String, value: String) {
        self.0.push((key, value));
    }

    pub(crate) fn over(&self, mut config: Config) -> Result<Config> {
        for (key, value) in &self.0 {
            config.set(key, value).map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
        }
        Ok(config)
    }
}

/// Shows only the keys, because a value may be a password.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(key, _)| key)).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_last_setting_wins_over_earlier_ones_and_the_clients() {
        let mut client = Config::default();
        client.set("yarn.application.queue", "client").unwrap();
        client.set("yarn.tags", "kept").unwrap();
        let job = Job::new("job").set("yarn.application.queue", "first").queue("last");
        let config = job.settings.over(client).unwrap();
        assert_eq!(config.get(&keys::YARN_QUEUE).unwrap(), "last");
        assert_eq!(config.get(&keys::YARN_TAGS).unwrap(), "kept");
    }

    #[test]
    fn a_named_job_runs_under_the_entrypoint_beside_it() {
        assert_eq!(Job::named("/a/worker", "x").entrypoint, Path::new("/a/entrypoint"));
        assert_eq!(Job::new("/a/job").select("x").entrypoint, Path::new("/a/job"));
    }

    #[test]
    fn arguments_and_values_stay_out_of_debug_output() {
        let job = Job::new("job").arg("hunter2").set("containerized.master.env.KEY", "hunter2");
        assert!(!format!("{job:?}").contains("hunter2"));
    }
}
