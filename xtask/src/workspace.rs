//! Where the repository's Cargo workspaces and their build products are.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::child::Run;

#[derive(Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub(crate) root: PathBuf,
    /// Absolute, however it was configured.
    #[serde(rename = "target_directory")]
    pub(crate) target: PathBuf,
}

impl Workspace {
    /// Yarnflow's workspace.
    pub(crate) fn locate() -> Result<Self> {
        metadata()
    }

    /// The workspace of the programs that Yarnflow is measured against.
    pub(crate) fn peers(&self) -> Self {
        Self { root: self.root.join("benchmarks/peers"), target: self.target.join("peers") }
    }

    /// The workspace of the fuzz targets. Their dependencies are ours, so they share our products.
    pub(crate) fn fuzz(&self) -> Self {
        Self { root: self.root.join("fuzz"), target: self.target.clone() }
    }

    pub(crate) fn cargo(&self, arguments: &[&str]) -> Command {
        let mut command = cargo();
        command.args(arguments).current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target);
        command
    }

    /// Builds every executable as it is shipped, and returns their directory.
    pub(crate) fn build_release(&self) -> Result<PathBuf> {
        self.build_release_of(&["--bins"])
    }

    /// Builds those `targets` as they are shipped, and returns their directory.
    pub(crate) fn build_release_of(&self, targets: &[&str]) -> Result<PathBuf> {
        self.cargo(&["build", "--release", "--workspace", "--locked"]).args(targets).run()?;
        Ok(self.target.join("release"))
    }
}

/// What `cargo metadata` says about the workspace's own packages.
pub(crate) fn metadata<T: DeserializeOwned>() -> Result<T> {
    let json = cargo().args(["metadata", "--format-version=1", "--no-deps"]).capture()?.stdout;
    Ok(serde_json::from_str(&json)?)
}

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}
