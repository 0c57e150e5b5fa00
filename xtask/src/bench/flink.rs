//! Compiles the benchmarks' jobs for Flink.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Stage;
use crate::child::Run;

pub(super) const NAME: &str = "Flink 1.20";

/// The fastest of the three collector and heap settings that were tried on W2.
const JVM_FLAGS: [&str; 4] =
    ["-XX:+UseParallelGC", "-Xms4g", "-Xmx4g", "-XX:+UseTransparentHugePages"];

pub(super) struct Flink {
    release: yarnflow_testbed::Flink,
    sources: PathBuf,
    /// Holds `Bench` and `OnYarn`, which is its main class.
    pub(super) jar: PathBuf,
}

impl Flink {
    pub(super) fn prepare(stage: &Stage) -> Result<Self> {
        let release = yarnflow_testbed::Flink::fetch()?;
        let sources = stage.workspace.root.join("benchmarks/flink");
        let flink = Self { release, sources, jar: stage.data.join("flink-jobs.jar") };
        flink.compile(stage.scratch()?.path()).context("Flink's jobs need a JDK to compile")?;
        Ok(flink)
    }

    /// `Bench`, which runs W2 on a cluster inside its own JVM.
    pub(super) fn embedded(&self) -> Result<Command> {
        let configuration = fs::read_to_string(self.release.home().join("conf/config.yaml"))?;
        let opens =
            configuration.split_whitespace().filter(|word| word.starts_with("--add-opens="));
        let mut java = Command::new("java");
        java.args(JVM_FLAGS).args(opens);
        java.arg(format!("-Dlog4j.configurationFile={}/log4j2.properties", self.sources.display()));
        java.args(["-cp", &format!("{}:{}", self.jar.display(), self.class_path()), "Bench"]);
        Ok(java)
    }

    /// The `flink` command, with its stock configuration.
    pub(super) fn client(&self) -> Command {
        self.release.client()
    }

    fn compile(&self, classes: &Path) -> Result<()> {
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp", &self.class_path(), "-d"]).arg(classes);
        javac.args(["Bench.java", "OnYarn.java"]).current_dir(&self.sources).capture()?;
        let mut jar = Command::new("jar");
        jar.args(["--create", "--main-class=OnYarn", "--file"]).arg(&self.jar);
        jar.arg(".").current_dir(classes).run()
    }

    fn class_path(&self) -> String {
        format!("{}/lib/*", self.release.home().display())
    }
}
