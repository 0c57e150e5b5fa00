//! Yarnflow as it reaches someone who has no checkout.
//!
//! Every build here is unoptimised, has the checkout's locked versions and shares one target
//! directory, so that a dependency is compiled once for each set of its features.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use parking_lot::{Mutex, MutexGuard};
use yarnflow_tests::Launch;

pub(super) const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/packages");
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
#[ignore = "needs the crate registry, and minutes"]
fn the_commands_install_from_git_and_a_job_elsewhere_builds_against_it() {
    let _target = claim_target();
    let scratch = tempfile::tempdir().unwrap();
    let url = format!("file://{}", snapshot(scratch.path()).display());
    let packages = ["yarnflow-cli", "yarnflow-entrypoint", "yarnflow-taskexecutor"];
    let mut install = cargo(scratch.path());
    install.args(["install", "--debug", "--locked", "--root=.", "--git", &url]).args(packages);
    run(&mut install);

    let input = scratch.path().join("input.txt");
    fs::write(&input, "to be or not to be").unwrap();
    let output = scratch.path().join("output");
    let stock = Launch::new(scratch.path().join("bin/yarnflow"));
    let stock = stock.args(["run", "--job", "wordcount", "--", "--input"]).arg(&input);
    stock.arg("--output").arg(&output).run().succeeded();
    assert_eq!(yarnflow_tests::local_lines(output), ["be\t2", "not\t1", "or\t1", "to\t2"]);

    build_and_run_job(scratch.path(), "job-from-git", &format!("yarnflow = {{ git = {url:?} }}"))
        .unwrap();
}

#[test]
#[ignore = "needs the crate registry, and minutes"]
fn a_job_elsewhere_builds_against_the_packaged_crates() {
    let _target = claim_target();
    let scratch = tempfile::tempdir().unwrap();
    // The job's build is what verifies them.
    let arguments = ["package", "--workspace", "--locked", "--no-verify", "--allow-dirty"];
    run(cargo(CHECKOUT.as_ref()).args(arguments));

    let mut dependency = format!("yarnflow = \"{VERSION}\"\n[patch.crates-io]\n");
    for folder in fs::read_dir(Path::new(CHECKOUT).join("crates")).unwrap() {
        let name = match folder.unwrap().file_name().to_str().unwrap() {
            "yarnflow" => "yarnflow".to_owned(),
            folder => format!("yarnflow-{folder}"),
        };
        let archive = format!("{TARGET}/package/{name}-{VERSION}.crate");
        run(Command::new("tar").args(["-xzf", &archive]).current_dir(&scratch));
        dependency += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    build_and_run_job(scratch.path(), "job-from-packages", &dependency).unwrap();
}

/// Waits until no other test builds in [`TARGET`], and makes Cargo forget our own crates there.
///
/// Cargo takes a git checkout's files to be unchanging, and `install` gives its crates the same
/// place in the target directory at every revision. So it would go on using those of an earlier run.
fn claim_target() -> MutexGuard<'static, ()> {
    static IN_USE: Mutex<()> = Mutex::new(());
    let claim = IN_USE.lock();
    for entry in fs::read_dir(format!("{TARGET}/debug/.fingerprint")).into_iter().flatten() {
        let entry = entry.unwrap();
        if entry.file_name().to_string_lossy().starts_with("yarnflow") {
            fs::remove_dir_all(entry.path()).unwrap();
        }
    }
    claim
}

/// A repository of the checkout as it is now, committed or not.
fn snapshot(scratch: &Path) -> PathBuf {
    let repository = scratch.join("yarnflow.git");
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository));
    let identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
    for step in [&["add", "--all"][..], &["commit", "--quiet", "--no-gpg-sign", "--message=All"]] {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", ".").current_dir(CHECKOUT);
        run(git.args(identity).args(step));
    }
    repository
}

/// The job is the first one of the guide, so that the guide is tested too.
fn build_and_run_job(scratch: &Path, name: &str, dependency: &str) -> io::Result<()> {
    let guide = fs::read_to_string(Path::new(CHECKOUT).join("docs/guide.md"))?;
    let source = guide.split("```rust\n").nth(1).and_then(|it| it.split("```").next());
    let source = source.expect("the guide has a job");
    let folder = scratch.join(name);
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), source)?;
    fs::copy(Path::new(CHECKOUT).join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let manifest = format!(
        "[package]\nname = {name:?}\nedition = \"2024\"\n\
         [dependencies]\nclap = {{ version = \"4\", features = [\"derive\"] }}\n{dependency}"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    run(cargo(&folder).arg("build"));

    fs::write(folder.join("in.txt"), "a rose is a rose")?;
    let job = Launch::new(format!("{TARGET}/debug/{name}")).current_dir(&folder);
    job.args(["-p", "2", "--input", "in.txt", "--output", "out"]).run().succeeded();
    assert_eq!(yarnflow_tests::local_lines(folder.join("out")), ["a\t2", "is\t1", "rose\t2"]);
    Ok(())
}

fn cargo(directory: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(directory).env("CARGO_TARGET_DIR", TARGET);
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo
}

/// Gives the standard output.
#[track_caller]
pub(super) fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
