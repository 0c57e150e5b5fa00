//! Keeps the Rust code in each `proto/generated` in step with the `.proto` files beside it.
//!
//! That code is checked in, so that a job's build compiles no protobuf compiler.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use crate::workspace::Workspace;

const CRATES: [&str; 3] = ["hadoop", "rpc", "storage"];
const REGENERATE: &str = "YARNFLOW_REGENERATE=1 cargo test -p xtask protobuf";

fn files_in(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == extension));
    files.sort();
    Ok(files)
}

fn generate(schemas: &Path, output: &Path) -> Result<()> {
    let descriptors = protox::compile(files_in(schemas, "proto")?, [schemas])?;
    Ok(tonic_prost_build::configure().out_dir(output).compile_fds(descriptors)?)
}

fn code_in(directory: &Path) -> Result<BTreeMap<OsString, String>> {
    let read = |file: PathBuf| {
        Ok((file.file_name().unwrap_or_default().to_owned(), fs::read_to_string(&file)?))
    };
    files_in(directory, "rs")?.into_iter().map(read).collect()
}

#[test]
fn the_generated_code_matches_its_schemas() -> Result<()> {
    for name in CRATES {
        let schemas = Workspace::locate()?.root.join("crates").join(name).join("proto");
        let (checked_in, fresh) = (schemas.join("generated"), tempfile::tempdir()?);
        if env::var_os("YARNFLOW_REGENERATE").is_some() {
            files_in(&checked_in, "rs")?.iter().try_for_each(fs::remove_file)?;
            generate(&schemas, &checked_in)?;
        }
        generate(&schemas, fresh.path())?;
        let is_current = code_in(&checked_in)? == code_in(fresh.path())?;
        assert!(is_current, "{} is stale; run `{REGENERATE}`", checked_in.display());
    }
    Ok(())
}
