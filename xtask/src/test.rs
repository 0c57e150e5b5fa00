//! `cargo xtask test`: everything that a change must pass.
//!
//! Every Cargo command selects the whole workspace, so that dependencies keep one set of features.
//! The debug build has all features. The release build has none, since a second one would take too
//! long, so the tests run the executables that need Kafka or Parquet from the debug build.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use yarnflow_testbed::{BINARIES_VARIABLE, Broker, Options};

use crate::child::Run;
use crate::cluster::Shape;
use crate::prerequisites;
use crate::workspace::Workspace;

/// More applications at once would fill the cluster with masters that wait for workers.
const CLUSTER_TEST_THREADS: &str = "2";
/// The executables that tests run from the release build.
const RELEASE_TARGETS: [&str; 9] = [
    "--bin=entrypoint",
    "--bin=fraud",
    "--bin=job-service",
    "--bin=ledger",
    "--bin=taskexecutor",
    "--bin=test-jobs",
    "--bin=windows",
    "--bin=wordcount",
    "--bin=yarnflow",
];

#[derive(clap::Args)]
pub(crate) struct Test {
    /// Also run the slow tests, which are those in a module named `full`.
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    cluster: Shape,
}

impl Test {
    pub(crate) fn run(self) -> Result<()> {
        let start = Instant::now();
        let workspace = Workspace::locate()?;
        step("Tools", || {
            prerequisites::for_lints()?;
            prerequisites::for_testbed(true)?;
            prerequisites::for_kafka()
        })?;
        let hosts = step("Network namespaces", || Ok(prerequisites::for_hosts()))?;
        step("Chromium and Flink", prerequisites::for_monitoring)?;
        lint(&workspace)?;
        step("Public names", || crate::surface::check(&workspace))?;
        let binaries = step("Release build", || workspace.build_release_of(&RELEASE_TARGETS))?;
        let slow = step("Test build", || slow_tests(&workspace))?;
        let slow = if self.full { Vec::new() } else { slow };
        let on_hosts = if hosts.is_ok() { Vec::new() } else { tests_on_hosts(&workspace)? };
        let left_out = &[&slow[..], &on_hosts].concat();

        let suite = Suite { workspace: &workspace, binaries: &binaries, left_out };
        step("Unit and doc tests", || suite.command(&[]).run())?;
        step("Tests on HDFS, YARN and Kafka", || suite.run_on(&self.cluster))?;

        print_left_out("and run by `cargo xtask test --full`", &slow);
        if let Err(cause) = hosts {
            print_left_out(&format!("since hosts cannot be made here ({cause:#})"), &on_hosts);
        }
        println!("\nPassed in {} s", start.elapsed().as_secs());
        Ok(())
    }
}

struct Suite<'a> {
    workspace: &'a Workspace,
    binaries: &'a Path,
    left_out: &'a [String],
}

impl Suite<'_> {
    /// `cargo test` for some targets. Further arguments go to the test programs.
    fn command(&self, targets: &[&str]) -> Command {
        let mut command = with_all_features(self.workspace, "test", &["--no-fail-fast"]);
        command.env(BINARIES_VARIABLE, self.binaries).args(targets).args(["--", "--exact"]);
        command.args(self.left_out.iter().flat_map(|name| ["--skip", name]));
        command
    }

    fn run_on(&self, cluster: &Shape) -> Result<()> {
        let mut bed = cluster.options().start_temporary()?;
        let mut kafka = Options::default().start_temporary_kafka()?;
        // `--tests` leaves out the doc examples that are marked `ignore`.
        let mut command = self.command(&["--tests"]);
        command.arg("--ignored").envs(bed.environment()).envs(Broker::of(&kafka).environment());
        if env::var_os("RUST_TEST_THREADS").is_none() {
            command.args(["--test-threads", CLUSTER_TEST_THREADS]);
        }
        command.run().inspect_err(|_| {
            bed.keep_logs();
            kafka.keep_logs();
        })
    }
}

fn with_all_features(workspace: &Workspace, verb: &str, arguments: &[&str]) -> Command {
    workspace.cargo(&[&[verb, "--workspace", "--all-features"], arguments].concat())
}

fn lint(workspace: &Workspace) -> Result<()> {
    let both = [workspace, &workspace.peers()];
    step("rustfmt", || both.iter().try_for_each(|w| w.cargo(&["fmt", "--all", "--check"]).run()))?;
    let clippy = ["clippy", "--workspace", "--all-targets", "--locked", "--", "--deny=warnings"];
    step("clippy", || both.iter().try_for_each(|w| w.cargo(&clippy).run()))?;
    step("clippy with all features", || {
        with_all_features(workspace, "clippy", &clippy[2..]).run()
    })?;
    step("Fuzz targets", || {
        // They use Yarnflow's own crates, so a lock of their own would only go stale.
        let fuzz = workspace.fuzz();
        std::fs::copy(workspace.root.join("Cargo.lock"), fuzz.root.join("Cargo.lock"))?;
        fuzz.cargo(&["fmt", "--check"]).run()?;
        fuzz.cargo(&["clippy", "--no-default-features", "--", "--deny=warnings"]).run()
    })?;
    step("rustdoc", || {
        // Libraries only: the `yarnflow` command would overwrite the `yarnflow` crate's pages.
        let mut doc = with_all_features(workspace, "doc", &["--lib", "--no-deps"]);
        doc.env("RUSTDOCFLAGS", "--deny=warnings").run()
    })
}

/// Builds the tests, and names those in a module called `full`.
fn slow_tests(workspace: &Workspace) -> Result<Vec<String>> {
    // With the tests among the targets, the executables share their dependencies' features.
    with_all_features(workspace, "build", &["--bins", "--tests"]).run()?;
    Ok(in_full_modules(&test_output(workspace, &["--list", "--format=terse"])?))
}

/// Names the tests whose reason for being ignored has the word `namespaces`.
fn tests_on_hosts(workspace: &Workspace) -> Result<Vec<String>> {
    // A listing has no reasons. A run of only ignored tests prints them, and runs nothing.
    let listing = test_output(workspace, &["--list", "--format=terse", "--ignored"])?;
    let ignored = Vec::from_iter(["--exact"].into_iter().chain(names(&listing)));
    Ok(needing_namespaces(&test_output(workspace, &ignored)?))
}

/// What all test programs print when they are given `arguments`.
fn test_output(workspace: &Workspace, arguments: &[&str]) -> Result<String> {
    Ok(with_all_features(workspace, "test", &["--tests", "--"]).args(arguments).capture()?.stdout)
}

fn names(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter_map(|line| line.strip_suffix(": test"))
}

fn needing_namespaces(report: &str) -> Vec<String> {
    let ignored =
        report.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... ignored, "));
    ignored
        .filter(|(_, reason)| reason.contains("namespaces"))
        .map(|(name, _)| name.into())
        .collect()
}

fn print_left_out(why: &str, tests: &[String]) {
    if !tests.is_empty() {
        println!("\nLeft out, {why}:");
        tests.iter().for_each(|name| println!("    {name}"));
    }
}

fn in_full_modules(listing: &str) -> Vec<String> {
    let slow =
        names(listing).filter(|name| name.rsplit("::").skip(1).any(|module| module == "full"));
    slow.map(String::from).collect()
}

fn step<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    println!("\n==> {title}");
    let start = Instant::now();
    let value = work()?;
    println!("==> {title}: done in {} s", start.elapsed().as_secs());
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_module_named_exactly_full_makes_a_test_slow() {
        let listing = "full::a: test\nchaos::full::b: test\nqueue_full::c: test\nd::full: test\n";
        assert_eq!(in_full_modules(listing), ["full::a", "chaos::full::b"]);
    }

    #[test]
    fn the_reason_for_ignoring_a_test_says_whether_it_needs_hosts() {
        let report = "test a::b ... ignored, needs network namespaces\n\
                      test namespaces ... ignored, needs the testbed\n";
        assert_eq!(needing_namespaces(report), ["a::b"]);
    }
}
