//! What a job's executable gets to see when it runs on this machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::{env, fmt};

use tokio::process::Command;

/// The variables of this process that every executable gets.
const PASSED: [&str; 7] =
    ["LANG", "LC_ALL", "LD_LIBRARY_PATH", "PATH", "RUST_BACKTRACE", "TMPDIR", "TZ"];
/// Those that a local job gets besides, with which it reaches Hadoop.
const PASSED_TO_LOCAL_JOBS: [&str; 10] = [
    "HADOOP_CONF_DIR",
    "HADOOP_HOME",
    "HADOOP_PROXY_USER",
    "HADOOP_TOKEN_FILE_LOCATION",
    "HADOOP_USER_NAME",
    "HOME",
    "KRB5CCNAME",
    "KRB5_CONFIG",
    "USER",
    "YARN_CONF_DIR",
];
/// Tells a wrapper the one directory that the executable must be able to write to.
const DIRECTORY_VARIABLE: &str = "YARNFLOW_PLANNER_DIRECTORY";

/// No setting changes this, since a tenant may choose its job's settings.
#[derive(Clone, Default)]
pub(crate) struct Sandbox {
    pub(crate) inherits_environment: bool,
    pub(crate) variables: BTreeMap<OsString, OsString>,
    /// The program and the arguments that come before a planner's own.
    pub(crate) wrapper: Vec<OsString>,
}

impl Sandbox {
    /// Runs `executable` for its plan, which it writes into `directory`.
    pub(crate) fn planner(&self, executable: &Path, directory: &Path) -> Command {
        let mut words = self.wrapper.iter().map(AsRef::as_ref).chain([executable]);
        let mut command = self.command(words.next().unwrap_or(executable), &[]);
        command.args(words).env(DIRECTORY_VARIABLE, directory);
        command
    }

    /// Runs `executable` as the master of a local job.
    pub(crate) fn local_master(&self, executable: &Path) -> Command {
        self.command(executable, &PASSED_TO_LOCAL_JOBS)
    }

    fn command(&self, program: &Path, passed: &[&str]) -> Command {
        let mut command = Command::new(program);
        if !self.inherits_environment {
            let names = PASSED.iter().chain(passed);
            command.env_clear().envs(names.filter_map(|name| Some((name, env::var_os(name)?))));
        }
        command.envs(&self.variables);
        command
    }
}

/// Shows only the variables' names, because a value may be a password.
impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("inherits_environment", &self.inherits_environment)
            .field("variables", &self.variables.keys())
            .finish_non_exhaustive()
    }
}
