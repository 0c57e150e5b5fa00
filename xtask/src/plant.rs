//! Shows that the simulation finds bugs, by planting some.
//!
//! Each is a patch in `simulation/bugs`, whose first line names the invariant that it must break.
//! It is applied to the working tree, and taken back afterwards.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::child::Run;
use crate::workspace::Workspace;

/// As many as every test run plays.
const SEEDS: &str = "1000";

pub(crate) fn run() -> Result<()> {
    let workspace = Workspace::locate()?;
    for patch in patches(&workspace.root)? {
        let name = patch.file_stem().unwrap_or_default().display();
        let text = fs::read_to_string(&patch)?;
        let invariant = text.lines().next().and_then(|line| line.strip_prefix("Breaks "));
        let invariant = invariant.with_context(|| format!("{name} names no invariant"))?;

        let planted = Planted::new(&workspace.root, &patch)?;
        workspace.cargo(&["build", "--quiet", "--package=yarnflow-simulation"]).run()?;
        drop(planted);
        let mut simulate = Command::new(workspace.target.join("debug/simulate"));
        let output = simulate.args(["run", SEEDS]).stdout(Stdio::null()).output()?;
        let verdict = String::from_utf8_lossy(&output.stderr);
        let is_caught = verdict.contains(&format!("breaks {invariant}:"));
        ensure!(is_caught, "{name} was not seen to break {invariant}\n{verdict}");
        println!("{name}: {}", verdict.trim().trim_start_matches("error: "));
    }
    // No executable with a bug in it is left.
    workspace.cargo(&["build", "--quiet", "--package=yarnflow-simulation"]).run()
}

fn patches(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root.join("simulation/bugs"))?;
    let mut patches = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    patches.sort();
    Ok(patches)
}

fn apply(root: &Path, patch: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(root).arg("apply").arg(patch);
    git
}

/// A bug that is in the working tree until this is dropped, even by an interrupt.
struct Planted(Command);

impl Planted {
    fn new(root: &Path, patch: &Path) -> Result<Self> {
        ensure!(apply(root, patch).status()?.success(), "{} does not apply", patch.display());
        Ok(Self(apply(root, patch)))
    }
}

impl Drop for Planted {
    fn drop(&mut self) {
        if !self.0.arg("--reverse").status().is_ok_and(|status| status.success()) {
            eprintln!("error: a planted bug is still in the working tree; run {:?}", self.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_planted_bug_still_fits_the_code() {
        let root = Workspace::locate().unwrap().root;
        let patches = patches(&root).unwrap();
        assert!(patches.len() >= 5);
        for patch in patches {
            apply(&root, &patch).arg("--check").capture().unwrap();
        }
    }
}
