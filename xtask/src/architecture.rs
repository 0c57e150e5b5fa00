//! Holds the crates to the dependencies that the architecture allows them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use walkdir::WalkDir;

use crate::child::Run;
use crate::workspace;

/// Each folder of `crates/` but the facade's, and the Yarnflow crates that it may use.
const ALLOWED: [(&str, &[&str]); 16] = [
    ("core", &[]),
    ("process", &["core"]),
    ("rpc", &["core"]),
    ("hadoop", &[]),
    ("storage", &["core", "hadoop"]),
    ("slotpool", &["core"]),
    ("resourcemanager", &["core"]),
    ("jobmaster", &["core", "rpc", "slotpool", "storage"]),
    ("state", &["core"]),
    ("dataflow", &["core", "state"]),
    ("connectors", &["core", "dataflow", "hadoop", "storage"]),
    ("taskexecutor", &["core", "process", "rpc", "dataflow", "storage", "connectors", "yarn"]),
    ("yarn", &["core", "hadoop", "storage"]),
    (
        "entrypoint",
        &["core", "process", "rpc", "hadoop", "jobmaster", "resourcemanager", "yarn", "storage"],
    ),
    ("client", &["core", "hadoop", "storage", "yarn"]),
    ("cli", &["client"]),
];
/// May use all of the others.
const FACADE: &str = "yarnflow";

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    version: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    req: String,
    kind: Option<String>,
    path: Option<PathBuf>,
}

impl Metadata {
    fn load() -> Self {
        workspace::metadata().unwrap()
    }

    fn package(&self, folder: &str) -> &Package {
        let found = self.packages.iter().find(|package| package.folder() == folder);
        found.unwrap_or_else(|| panic!("no package is in a folder named {folder}"))
    }

    fn reachable_from(&self, folder: &str) -> BTreeSet<&str> {
        let direct = self.package(folder).uses().map(|(used, _)| used);
        direct.flat_map(|used| self.reachable_from(used).into_iter().chain([used])).collect()
    }
}

impl Package {
    fn folder(&self) -> &str {
        last_part(self.manifest_path.parent().unwrap())
    }

    /// The folder and version requirement of each workspace package that a user's build pulls in.
    fn uses(&self) -> impl Iterator<Item = (&str, &str)> {
        let shipped = self.dependencies.iter().filter(|d| d.kind.as_deref() != Some("dev"));
        shipped.filter_map(|d| Some((last_part(d.path.as_ref()?), d.req.as_str())))
    }

    fn is_known_to_git(&self) -> bool {
        let mut git = Command::new("git");
        git.args(["ls-files", "--error-unmatch"]).arg(&self.manifest_path);
        git.output().is_ok_and(|output| output.status.success())
    }
}

fn last_part(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn crates() -> impl Iterator<Item = &'static str> {
    ALLOWED.into_iter().map(|(folder, _)| folder).chain([FACADE])
}

#[test]
fn a_crate_uses_only_the_crates_that_it_is_allowed() {
    let (metadata, all) = (Metadata::load(), Vec::from_iter(crates()));
    for (folder, allowed) in ALLOWED.into_iter().chain([(FACADE, &all[..])]) {
        for (used, _) in metadata.package(folder).uses() {
            assert!(allowed.contains(&used), "{folder} uses {used}, but may use only {allowed:?}");
        }
    }
}

#[test]
fn the_client_never_pulls_in_the_engine() {
    let metadata = Metadata::load();
    let reached = metadata.reachable_from("client");
    let lean = BTreeSet::from(["core", "hadoop", "storage", "yarn"]);
    assert!(reached.is_subset(&lean), "the client pulls in {:?}", &reached - &lean);
}

#[test]
fn a_plain_build_compiles_neither_librdkafka_nor_parquet() {
    let tree = ["tree", "--workspace", "--locked", "--prefix=none", "--format={lib}"];
    let crates = workspace::Workspace::locate().unwrap().cargo(&tree).capture().unwrap().stdout;
    let has = |name| crates.lines().any(|line| line.split(' ').next() == Some(name));
    assert!(has("tokio"));
    for heavy in ["rdkafka_sys", "kafka_protocol", "openssl_sys", "parquet", "arrow_array"] {
        assert!(!has(heavy), "it compiles {heavy}");
    }
}

#[test]
fn the_pure_coordinators_link_no_runtime_and_read_no_clock() {
    let workspace = workspace::Workspace::locate().unwrap();
    for folder in ["core", "slotpool", "resourcemanager"] {
        let package = format!("--package=yarnflow-{folder}");
        let tree =
            ["tree", &package, "--locked", "--edges=normal", "--prefix=none", "--format={lib}"];
        let crates = workspace.cargo(&tree).capture().unwrap().stdout;
        assert!(
            crates.contains("yarnflow_core") && !crates.contains("tokio"),
            "{folder}: {crates}"
        );
    }
    for folder in ["core/src/protocol", "slotpool/src", "resourcemanager/src"] {
        for file in WalkDir::new(workspace.root.join("crates").join(folder)) {
            let path = file.unwrap().into_path();
            if path.is_file()
                && !path.iter().rev().take(2).any(|it| it == "tests" || it == "tests.rs")
            {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let calls = ["::now(", ".elapsed(", "std::net", "std::fs", "std::thread"];
                assert_eq!(
                    calls.iter().find(|call| code.contains(**call)),
                    None,
                    "{}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn crates_pin_each_other_exactly() {
    let metadata = Metadata::load();
    for folder in crates() {
        for (used, requirement) in metadata.package(folder).uses() {
            let exact = format!("={}", metadata.package(used).version);
            assert_eq!(requirement, exact, "{folder} must pin {used}");
        }
    }
}

#[test]
fn every_committed_crate_has_a_rule() {
    let metadata = Metadata::load();
    let directory = metadata.workspace_root.join("crates");
    for package in metadata.packages.iter().filter(|p| p.manifest_path.starts_with(&directory)) {
        let folder = package.folder();
        let has_rule = crates().any(|known| known == folder);
        assert!(has_rule || !package.is_known_to_git(), "say in ALLOWED what {folder} may use");
    }
}

#[test]
fn the_testbed_shares_no_code_with_what_it_checks() {
    assert_eq!(Metadata::load().reachable_from("testbed"), BTreeSet::new());
}
