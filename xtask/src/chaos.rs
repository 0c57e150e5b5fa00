//! `cargo xtask chaos`: a job under random faults, on an HA cluster of its own.

use std::hash::{BuildHasher, RandomState};
use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::Result;
use yarnflow_testbed::{BINARIES_VARIABLE, Options};

use crate::child::Run;
use crate::prerequisites;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Chaos {
    /// Decides the faults [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// How many faults the job suffers.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(..=300))]
    faults: u16,
    /// Use the executables in this directory, instead of building them.
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
}

impl Chaos {
    pub(crate) fn run(self) -> Result<()> {
        prerequisites::for_testbed(false)?;
        let binaries = match self.binaries {
            Some(directory) => path::absolute(directory)?,
            None => Workspace::locate()?.build_release()?,
        };
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        println!("Starting a cluster for {} faults with the seed {seed}", self.faults);
        let mut bed = Options::impatient().start_temporary()?;
        let mut chaos = Command::new(binaries.join("chaos"));
        chaos.args([seed.to_string(), self.faults.to_string()]);
        chaos.envs(bed.environment()).env(BINARIES_VARIABLE, binaries);
        chaos.run().inspect_err(|_| bed.keep_logs())
    }
}
