//! Refuses a job that keeps other files of its own in a directory that it overwrites.

use std::path::Path;

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_core::graph::PathUse;

use super::{Draft, PlanError};

pub(super) fn check(draft: &Draft, config: &Config) -> Result<(), PlanError> {
    let is_output = |usage| matches!(usage, PathUse::Output | PathUse::EmptyOutput);
    let outputs =
        draft.paths.iter().filter(|(_, usage)| is_output(*usage)).map(|(url, _)| url.clone());
    let of_state =
        [config.get(&keys::CHECKPOINT_DIRECTORY), config.get(&keys::SAVEPOINT_DIRECTORY)];
    let written = Vec::from_iter(outputs.chain(of_state.into_iter().flatten()));
    for directory in &draft.overwritten {
        let own = written.iter().position(|url| url == directory);
        let mut others = written.iter().enumerate().filter(|(index, _)| Some(*index) != own);
        if let Some((_, other)) = others.find(|(_, other)| may_be_within(other, directory)) {
            return Err(PlanError::Overwritten {
                directory: directory.clone(),
                other: other.clone(),
            });
        }
    }
    Ok(())
}

/// One cluster has many spellings, and the planner cannot resolve them. So only paths are compared.
fn may_be_within(url: &str, directory: &str) -> bool {
    let ((is_local, path), (is_local_too, directory)) = (split(url), split(directory));
    is_local == is_local_too && path.starts_with(directory)
}

/// Whether `url` is local, and its path.
fn split(url: &str) -> (bool, &Path) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("file", url));
    (scheme == "file", Path::new(&rest[rest.find('/').unwrap_or(rest.len())..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_outputs_and_checkpoints_must_lie_outside_an_overwritten_directory() {
        let is_refused = |other: (&str, PathUse), checkpoints: &str| {
            let paths = vec![("hdfs:///out".into(), PathUse::Output), (other.0.into(), other.1)];
            let draft =
                Draft { paths, overwritten: vec!["hdfs:///out".into()], ..Draft::default() };
            let mut config = Config::default();
            config.set(keys::CHECKPOINT_DIRECTORY.name(), checkpoints).unwrap();
            check(&draft, &config).is_err()
        };
        for (other, expected) in [
            (("hdfs://nn:8020/out/rejected", PathUse::EmptyOutput), true),
            (("hdfs:///out", PathUse::Output), true),
            (("hdfs:///out-rejected", PathUse::Output), false),
            (("file:///out", PathUse::Output), false),
            (("hdfs:///out", PathUse::Input), false),
        ] {
            assert_eq!(is_refused(other, "hdfs:///checkpoints"), expected, "{other:?}");
        }
        assert!(is_refused(("hdfs:///in", PathUse::Input), "hdfs:///out/checkpoints"));
    }
}
