//! Executables for the oldest Linux that clusters run. They are unoptimised, to be quick to build.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use yarnflow_testbed::{Testbed, debug_binary};
use yarnflow_tests::{Launch, hdfs_lines};

use super::packages::{CHECKOUT, run};

#[test]
#[ignore = "needs the testbed, PyPI for Zig, and minutes"]
fn the_archives_commands_and_a_job_built_with_zig_need_only_glibc_2_17() {
    let bed = Testbed::from_env();
    let printed =
        run(Command::new(debug_binary("xtask")).args(["dist", "--dev"]).current_dir(CHECKOUT));
    let archive = Path::new(printed.lines().last().unwrap());
    let scratch = tempfile::tempdir().unwrap();
    run(Command::new("tar")
        .args(["--strip-components=1", "-xzf"])
        .arg(archive)
        .current_dir(&scratch));
    assert!(scratch.path().join("docs/guide.md").exists());

    let job = build_job(archive.parent().unwrap());
    let help = Launch::new(&job).env("MIMALLOC_VERBOSE", "1").arg("--help").run().succeeded();
    assert!(help.stderr().contains("mimalloc: "));

    let (hdfs, input) = (bed.hdfs(), bed.hdfs().unique_path("text"));
    hdfs.put(&input, "b a b\n");
    for program in [&["--job=wordcount", "--"][..], &[job.to_str().unwrap()]] {
        let output = hdfs.unique_path("counts");
        let launch = Launch::new(scratch.path().join("bin/yarnflow")).option("run").on_yarn(&bed);
        let launch = launch.set("yarnflow.nodes.glibc", "2.17").args(program);
        launch
            .args(["--input", &hdfs.url(&input), "--output", &hdfs.url(&output)])
            .run()
            .succeeded();
        assert_eq!(hdfs_lines(&bed, &output), ["a\t1", "b\t2"]);
    }
}

/// Builds `wordcount` as docs/packages.md tells a job's author to, with the Zig that `dist` used.
fn build_job(target: &Path) -> PathBuf {
    let triple = format!("{}-unknown-linux-gnu", env::consts::ARCH);
    let path = format!("{}/zigbuild/bin:{}", target.display(), env::var("PATH").expect("a path"));
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["zigbuild", "--locked", "--package=yarnflow-examples", "--bin=wordcount"]);
    run(cargo.arg(format!("--target={triple}.2.17")).env("PATH", path).current_dir(CHECKOUT));
    target.join(triple).join("debug/wordcount")
}
