//! How long the guide's first job takes to build, and how large it is.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::child::Run;
use crate::workspace::Workspace;

/// Each build's name, its directory, and its arguments. The second has the guide's optional setting.
const BUILDS: [(&str, &str, &[&str]); 3] = [
    ("dev", "debug", &["build"]),
    ("dev, lean", "debug", &["build", "--config", r#"profile.dev.package."*".debug=false"#]),
    ("release", "release", &["build", "--release"]),
];

/// Builds it as its author would: outside the workspace, and so without the workspace's profiles.
pub(super) fn run(yarnflow: &Workspace) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let job = Workspace { root: folder.path().into(), target: folder.path().join("target") };
    let guide = fs::read_to_string(yarnflow.root.join("docs/guide.md"))?;
    let source = guide.split("```").find_map(|block| block.strip_prefix("rust"));
    let source = source.context("the guide shows no job")?;
    job.cargo(&["init", "--quiet", "--vcs=none", "--name=words"]).run()?;
    fs::copy(yarnflow.root.join("Cargo.lock"), job.root.join("Cargo.lock"))?;
    job.cargo(&["add", "--quiet", "--path"]).arg(yarnflow.root.join("crates/yarnflow")).run()?;
    job.cargo(&["add", "--quiet", "clap", "--features=derive"]).run()?;
    job.cargo(&["fetch", "--quiet"]).run()?;

    let edited = source.replace("{word}\\t{count}", "{count}\\t{word}");
    ensure!(edited != source, "the guide's job has no line to edit");
    for (name, directory, arguments) in BUILDS {
        job.cargo(&["clean", "--quiet"]).run()?;
        let build = |source: &str| {
            fs::write(job.root.join("src/main.rs"), source)?;
            anyhow::Ok(job.cargo(arguments).capture()?.elapsed)
        };
        let (clean, incremental) = (build(source)?, build(&edited)?);
        let executable = job.target.join(directory).join("words");
        let megabytes = || anyhow::Ok(fs::metadata(&executable)?.len() as f64 / 1e6);
        let size = megabytes()?;
        std::process::Command::new("strip").arg(&executable).run()?;
        println!(
            "{name:<10} clean {clean:.0?}, after an edit {incremental:.1?}; {size:.1} MB, or {:.1} MB stripped",
            megabytes()?
        );
    }
    Ok(())
}
