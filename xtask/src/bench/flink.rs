//! Fetches Flink and compiles the benchmarks' jobs for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use yarnflow_testbed::cache_dir;

use super::Stage;
use crate::child::Run;

const VERSION: &str = "1.20.3";
pub(super) const NAME: &str = "Flink 1.20";

/// The fastest of the three collector and heap settings that were tried on W2.
const JVM_FLAGS: [&str; 4] =
    ["-XX:+UseParallelGC", "-Xms4g", "-Xmx4g", "-XX:+UseTransparentHugePages"];

pub(super) struct Flink {
    home: PathBuf,
    sources: PathBuf,
    /// Holds `Bench` and `OnYarn`, which is its main class.
    pub(super) jar: PathBuf,
}

impl Flink {
    pub(super) fn prepare(stage: &Stage) -> Result<Self> {
        let cache = cache_dir()?;
        let home = cache.join(format!("flink-{VERSION}"));
        if !home.exists() {
            fetch(&cache, &home).with_context(|| {
                format!(
                    "cannot fetch Flink: install pip, or unpack its release as {}",
                    home.display()
                )
            })?;
        }
        let sources = stage.workspace.root.join("benchmarks/flink");
        let flink = Self { home, sources, jar: stage.data.join("flink-jobs.jar") };
        flink.compile(stage.scratch()?.path()).context("Flink's jobs need a JDK to compile")?;
        Ok(flink)
    }

    /// `Bench`, which runs W2 on a cluster inside its own JVM.
    pub(super) fn embedded(&self) -> Result<Command> {
        let configuration = fs::read_to_string(self.home.join("conf/config.yaml"))?;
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
        let mut command = Command::new("bash");
        command.arg(self.home.join("bin/flink"));
        command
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
        format!("{}/lib/*", self.home.display())
    }
}

/// Apache publishes Flink's distribution on PyPI, as scripts in one package and jars in another.
fn fetch(cache: &Path, home: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(cache)?;
    let assembled = scratch.path().join("home");
    fs::create_dir_all(assembled.join("log"))?;
    for package in ["apache-flink", "apache-flink-libraries"] {
        let unpacked = scratch.path().join(package);
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target"]);
        pip.arg(&unpacked).arg(format!("{package}=={VERSION}")).run()?;
        let folders =
            ["bin", "conf", "lib", "opt", "plugins"].map(|f| unpacked.join("pyflink").join(f));
        let present = folders.iter().filter(|folder| folder.exists());
        Command::new("cp").arg("-R").args(present).arg(&assembled).run()?;
    }
    Ok(fs::rename(assembled, home)?)
}
