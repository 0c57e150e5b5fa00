//! The options of each command, and what they mean to the client.

use std::env;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use yarnflow_client::{ApplicationId, Client, Job, JobId};

use crate::failure::Failure;

/// Names the application of a command's job. It is no setting of the job.
const APPLICATION_KEY: &str = "yarn.application.id";
const LOG_LEVEL_KEY: &str = "env.log.level";
const CONF_DIR_VARIABLES: [&str; 2] = ["YARNFLOW_CONF_DIR", "FLINK_CONF_DIR"];
pub(crate) const STAGING_KEY: &str = "yarn.staging-directory";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Target {
    Local,
    #[value(alias = "yarn-application")]
    YarnPerJob,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Settings {
    /// Where the job runs. By default a new job is local
    #[arg(short, long, alias = "executor")]
    pub(crate) target: Option<Target>,
    /// Set a configuration key. A flag beats -D, and -D the file. Also written -yD
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = definition)]
    pub(crate) definitions: Vec<(String, String)>,
    /// config.yaml, flink-conf.yaml or their directory [default: $YARNFLOW_CONF_DIR, or else
    /// $FLINK_CONF_DIR]
    #[arg(long, value_name = "PATH")]
    pub(crate) config: Option<PathBuf>,
    /// Flink's `-m yarn-cluster`.
    #[arg(long, hide = true, value_name = "yarn-cluster", value_parser = yarn_cluster)]
    jobmanager: Option<Target>,
    #[arg(long = "yarnapplicationId", hide = true)]
    application: Option<ApplicationId>,
    #[arg(long = "yarnzookeeperNamespace", alias = "zookeeperNamespace", hide = true)]
    cluster_id: Option<String>,
}

/// The flags that stand for a job's keys.
#[derive(Debug, Default, Args)]
pub(crate) struct JobOptions {
    #[command(flatten)]
    pub(crate) settings: Settings,
    /// The parallelism of operators that set none
    #[arg(short, long, value_name = "N")]
    pub(crate) parallelism: Option<NonZeroU32>,
    /// Drop the savepoint's state of operators that the job no longer has
    #[arg(short = 'n', long = "allowNonRestoredState")]
    pub(crate) allow_non_restored_state: bool,
    /// The YARN queue. Also written -yqu
    #[arg(long, alias = "yarnqueue")]
    pub(crate) queue: Option<String>,
    /// The application's name. Also written -ynm
    #[arg(long = "yarnname", value_name = "NAME")]
    name: Option<String>,
    /// The master's memory, in MB unless it has a unit. Also written -yjm
    #[arg(long = "yarnjobManagerMemory", value_name = "SIZE", value_parser = megabytes)]
    master_memory: Option<String>,
    /// Each worker's memory, in MB unless it has a unit. Also written -ytm
    #[arg(long = "yarntaskManagerMemory", value_name = "SIZE", value_parser = megabytes)]
    worker_memory: Option<String>,
    /// Each worker's slots. Also written -ys
    #[arg(long = "yarnslots", value_name = "N")]
    slots: Option<NonZeroU32>,
    /// The node label of the containers. Also written -ynl
    #[arg(long = "yarnnodeLabel", value_name = "LABEL")]
    node_label: Option<String>,
    #[arg(long = "yarnapplicationType", hide = true)]
    application_type: Option<String>,
    #[arg(long = "yarnjar", hide = true)]
    flink_jar: Option<String>,
    #[arg(long = "claimMode", alias = "restoreMode", hide = true)]
    claim_mode: Option<String>,
}

#[derive(Debug, Default, Args)]
pub(crate) struct RunOptions {
    /// Return once the job has started, and leave it running
    #[arg(short, long, alias = "yarndetached")]
    pub(crate) detached: bool,
    /// Cancel a job on YARN at Ctrl-C, SIGTERM or SIGHUP. Also written -sae
    #[arg(long = "shutdownOnAttachedExit")]
    pub(crate) cancel_on_signal: bool,
    /// Start from a savepoint or a retained checkpoint
    #[arg(short = 's', long = "fromSavepoint", value_name = "PATH")]
    pub(crate) from_savepoint: Option<String>,
    /// The job's durable name on YARN. If a job of yours runs under it, attach to that one
    #[arg(long, value_name = "NAME")]
    job_key: Option<String>,
    /// Go on from the newest checkpoint of the job key
    #[arg(long)]
    resume: bool,
    /// Place a file or directory in each container. May be repeated. Also written -yt
    #[arg(long = "yarnship", value_name = "PATH")]
    ship: Vec<String>,
    #[command(flatten)]
    pub(crate) job: JobOptions,
}

/// What a command's job is known by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Id {
    Job(JobId),
    Application(ApplicationId),
}

#[derive(Debug, Args)]
pub(crate) struct Selection {
    /// An application id, or a job id. A job id without -Dyarn.application.id=ID is a local job's
    pub(crate) id: Option<Id>,
    /// The key of a job on YARN, in place of an id
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    pub(crate) job_key: Option<String>,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

/// The savepoint formats that Flink's scripts name. Yarnflow has one, which serves as both.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum SavepointType {
    Canonical,
    Native,
}

#[derive(Debug, Args)]
pub(crate) struct Cancel {
    #[command(flatten)]
    pub(crate) job: Selection,
    /// Take a savepoint first. Unlike `stop`, this commits nothing
    #[arg(short = 's', long = "withSavepoint", value_name = "DIRECTORY")]
    pub(crate) with_savepoint: Option<Option<String>>,
}

#[derive(Debug, Args)]
pub(crate) struct Stop {
    #[command(flatten)]
    pub(crate) job: Selection,
    /// Where the savepoint goes [default: execution.checkpointing.savepoint-dir]
    #[arg(short = 'p', long = "savepointPath", value_name = "DIRECTORY")]
    pub(crate) directory: Option<String>,
    /// Fire every window and timer first. For a job that will not be resumed
    #[arg(short, long)]
    pub(crate) drain: bool,
    #[arg(long = "type", hide = true, ignore_case = true)]
    _format: Option<SavepointType>,
    /// Print the request's trigger id, and do not wait. Also written -detached
    #[arg(long)]
    pub(crate) detached: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Savepoint {
    #[command(flatten)]
    pub(crate) job: Selection,
    /// Where the savepoint goes [default: execution.checkpointing.savepoint-dir]
    pub(crate) directory: Option<String>,
    /// The same, for a job that is named by an option and not by an id
    #[arg(short, long = "savepointPath", value_name = "DIRECTORY", conflicts_with = "directory")]
    pub(crate) path: Option<String>,
    /// Delete this savepoint instead. It needs no running job
    #[arg(short, long, value_name = "PATH")]
    pub(crate) dispose: Option<String>,
    #[arg(long = "type", hide = true, ignore_case = true)]
    _format: Option<SavepointType>,
    /// Print the request's trigger id, and do not wait. Also written -detached
    #[arg(long)]
    pub(crate) detached: bool,
}

fn definition(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn yarn_cluster(text: &str) -> Result<Target, &'static str> {
    let refusal = "only `-m yarn-cluster` is supported, because each job has a cluster of its own";
    (text == "yarn-cluster").then_some(Target::YarnPerJob).ok_or(refusal)
}

/// In Flink's flags a bare number is in megabytes, though in its keys it is in bytes.
fn megabytes(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(if text.parse::<u64>().is_ok() { format!("{text}m") } else { text.to_owned() })
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text.parse().map(Self::Job).or_else(|_| text.parse().map(Self::Application));
        id.or(Err("expected a job id (32 hexadecimal digits) or an application id"))
    }
}

impl Settings {
    pub(crate) fn target(&self) -> Option<Target> {
        self.target.or(self.jobmanager)
    }

    /// Every `-D` that is a setting.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &(String, String)> {
        self.definitions.iter().filter(|(key, _)| key != APPLICATION_KEY)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.definitions.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn application(&self) -> Result<Option<ApplicationId>, Failure> {
        let malformed = |_| {
            Failure::Message(format!("`{APPLICATION_KEY}` must read `application_CLUSTER_NUMBER`"))
        };
        let defined = self.get(APPLICATION_KEY).map(str::parse).transpose().map_err(malformed)?;
        Ok(self.application.or(defined))
    }

    /// A client that has the file and every `-D`, which is why a flag, being set on the job, beats them all.
    pub(crate) fn client(&self) -> Result<Client, Failure> {
        // The job is the user's own.
        let mut builder = Client::builder().inherit_environment(true);
        let named = CONF_DIR_VARIABLES.iter().filter_map(env::var_os).find(|it| !it.is_empty());
        if let Some(path) = self.config.clone().or(named.map(Into::into)) {
            builder = builder.config_file(path);
        }
        let client = self.keys().fold(builder, |it, (key, value)| it.set(key, value)).build()?;
        if let Some(Ok(level)) = self.get(LOG_LEVEL_KEY).map(tracing::Level::from_str) {
            let log = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr);
            let _ = log.try_init();
        }
        Ok(client)
    }
}

impl Selection {
    pub(crate) fn of(id: Id, settings: Settings) -> Self {
        Self { id: Some(id), job_key: None, settings }
    }
}

impl JobOptions {
    /// The keys that the flags set.
    pub(crate) fn keys(&self) -> impl Iterator<Item = (&'static str, String)> {
        let number = |number: Option<NonZeroU32>| number.map(|number| number.to_string());
        let allow = self.allow_non_restored_state.then(|| "true".to_owned());
        let flags = [
            ("parallelism.default", number(self.parallelism)),
            ("execution.state-recovery.ignore-unclaimed-state", allow),
            ("execution.state-recovery.claim-mode", self.claim_mode.clone()),
            ("high-availability.cluster-id", self.settings.cluster_id.clone()),
            ("jobmanager.memory.process.size", self.master_memory.clone()),
            ("taskmanager.memory.process.size", self.worker_memory.clone()),
            ("taskmanager.numberOfTaskSlots", number(self.slots)),
            ("yarn.application.name", self.name.clone()),
            ("yarn.application.node-label", self.node_label.clone()),
            ("yarn.application.queue", self.queue.clone()),
            ("yarn.application.type", self.application_type.clone()),
            ("yarn.flink-dist-jar", self.flink_jar.clone()),
        ];
        flags.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }
}

impl RunOptions {
    pub(crate) fn apply(&self, job: Job) -> Job {
        let mut job = self.job.keys().fold(job, |job, (key, value)| job.set(key, value));
        job = match self.job.settings.target() {
            Some(Target::Local) => job.target(yarnflow_client::Target::Local),
            Some(Target::YarnPerJob) => job.target(yarnflow_client::Target::YarnPerJob),
            None => job,
        };
        if let Some(path) = &self.from_savepoint {
            job = job.restore_from(path);
        }
        if !self.ship.is_empty() {
            job = job.ship_files(&self.ship);
        }
        if let Some(key) = &self.job_key {
            job = job.key(key);
        }
        if self.resume {
            job = job.resume(true);
        }
        job.detached(self.detached)
    }
}
