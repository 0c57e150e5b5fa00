//! The options of each command, and what they mean to the client.

use std::num::NonZeroU32;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use yarnflow_client::{ApplicationId, Client, Job, JobId};

use crate::failure::Failure;

/// Names the application of a command's job. It is no setting of the job.
const APPLICATION_KEY: &str = "yarn.application.id";
const LOG_LEVEL_KEY: &str = "env.log.level";
pub(crate) const STAGING_KEY: &str = "yarn.staging-directory";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Target {
    Local,
    YarnPerJob,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Settings {
    /// Where the job runs [default: local]
    #[arg(short, long)]
    pub(crate) target: Option<Target>,
    /// Set a configuration key. A flag beats -D, and a later -D an earlier one
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = definition)]
    pub(crate) definitions: Vec<(String, String)>,
}

#[derive(Debug, Default, Args)]
pub(crate) struct RunOptions {
    #[command(flatten)]
    pub(crate) settings: Settings,
    /// The parallelism of operators that set none
    #[arg(short, long, value_name = "N")]
    pub(crate) parallelism: Option<NonZeroU32>,
    /// Return once the job has started, and leave it running
    #[arg(short, long)]
    pub(crate) detached: bool,
    /// Cancel a job on YARN at Ctrl-C or SIGTERM. Also written -sae
    #[arg(long = "shutdownOnAttachedExit")]
    pub(crate) cancel_on_signal: bool,
    /// Start from a savepoint or a retained checkpoint
    #[arg(short = 's', long = "fromSavepoint", value_name = "PATH")]
    pub(crate) from_savepoint: Option<String>,
    /// Drop the savepoint's state of operators that the job no longer has
    #[arg(short = 'n', long = "allowNonRestoredState")]
    pub(crate) allow_non_restored_state: bool,
    /// The YARN queue. Also written -yqu
    #[arg(long, alias = "yarnqueue")]
    pub(crate) queue: Option<String>,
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
    /// Stop at a savepoint first, as `stop` does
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
}

#[derive(Debug, Args)]
pub(crate) struct Savepoint {
    #[command(flatten)]
    pub(crate) job: Selection,
    /// Where the savepoint goes [default: execution.checkpointing.savepoint-dir]
    pub(crate) directory: Option<String>,
    /// Delete this savepoint instead. It needs no running job
    #[arg(short, long, value_name = "PATH")]
    pub(crate) dispose: Option<String>,
    #[arg(long = "type", hide = true, ignore_case = true)]
    _format: Option<SavepointType>,
}

fn definition(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text.parse().map(Self::Job).or_else(|_| text.parse().map(Self::Application));
        id.or(Err("expected a job id (32 hexadecimal digits) or an application id"))
    }
}

impl Settings {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.definitions.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn application(&self) -> Result<Option<ApplicationId>, Failure> {
        let malformed = |_| {
            Failure::Message(format!("`{APPLICATION_KEY}` must read `application_CLUSTER_NUMBER`"))
        };
        self.get(APPLICATION_KEY).map(str::parse).transpose().map_err(malformed)
    }

    /// A client that has every `-D`, which is why a flag, being set on the job, beats them all.
    pub(crate) fn client(&self) -> Result<Client, Failure> {
        let settings = self.definitions.iter().filter(|(key, _)| key != APPLICATION_KEY);
        let builder =
            settings.fold(Client::builder(), |client, (key, value)| client.set(key, value));
        let client = builder.build()?;
        if let Some(Ok(level)) = self.get(LOG_LEVEL_KEY).map(tracing::Level::from_str) {
            let log = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr);
            let _ = log.try_init();
        }
        Ok(client)
    }
}

impl RunOptions {
    pub(crate) fn apply(&self, mut job: Job) -> Job {
        job = match self.settings.target {
            Some(Target::Local) => job.target(yarnflow_client::Target::Local),
            Some(Target::YarnPerJob) => job.target(yarnflow_client::Target::YarnPerJob),
            None => job,
        };
        if let Some(parallelism) = self.parallelism {
            job = job.parallelism(parallelism.get());
        }
        if let Some(queue) = &self.queue {
            job = job.queue(queue);
        }
        if let Some(path) = &self.from_savepoint {
            job = job.restore_from(path);
        }
        if self.allow_non_restored_state {
            job = job.allow_non_restored_state(true);
        }
        job.detached(self.detached)
    }
}
