//! Decides where each of the user's files appears in a container.

use std::collections::BTreeMap;

use yarnflow_core::config::{Key, keys};
use yarnflow_core::{Config, launch};
use yarnflow_hadoop::{ResourceKind, Visibility};
use yarnflow_storage::{Status, Storage, StoragePath};

use crate::Error;
use crate::directories::parse_path;
use crate::launch::Link;

/// YARN downloads files one at a time and lists them all in each request.
const MAX_FILES: usize = 4096;
const MAX_DEPTH: usize = 32;

/// What a NodeManager unpacks.
const ARCHIVE_SUFFIXES: [&str; 5] = [".tar.gz", ".tgz", ".tar", ".zip", ".jar"];

/// What we and YARN keep in the working directory, besides names with [`OUR_PREFIX`].
const RESERVED: [&str; 12] = [
    launch::CONFIG_FILE,
    launch::ENTRYPOINT_FILE,
    launch::HADOOP_CONFIG_FILE,
    launch::JOB_GRAPH_FILE,
    launch::SECRET_FILE,
    launch::TASKEXECUTOR_FILE,
    "container_tokens",
    "default_container_executor.sh",
    "default_container_executor_session.sh",
    "launch_container.sh",
    "sysfs",
    "tmp",
];
pub(crate) const OUR_PREFIX: &str = ".yarnflow-";

/// Whether a job gets its own copy of a shipped file: one on this machine, or one among the staging
/// directories in `root`, which end with their jobs. Any other is used in place.
pub(crate) fn is_uploaded(source: &StoragePath, root: &StoragePath) -> bool {
    let mut ancestors = std::iter::successors(source.parent(), StoragePath::parent);
    source.is_local() || ancestors.any(|ancestor| ancestor == *root)
}

/// One file for every container.
#[derive(Debug)]
pub(super) struct Shipment {
    pub(super) source: Status,
    pub(super) kind: ResourceKind,
    pub(super) visibility: Visibility,
}

/// All of the user's files.
#[derive(Debug, Default)]
pub(super) struct ShipFiles {
    /// By a path that is safe in YARN's launch script.
    pub(super) shipments: BTreeMap<String, Shipment>,
    /// The real names of those whose own was not.
    pub(super) links: Vec<Link>,
}

impl ShipFiles {
    pub(super) async fn collect(config: &Config, storage: &Storage) -> Result<Self, Error> {
        let mut named = Named::default();
        for (key, kind, visibility) in [
            (&keys::YARN_SHIP_FILES, ResourceKind::File, Visibility::Application),
            (&keys::YARN_SHIP_ARCHIVES, ResourceKind::Archive, Visibility::Application),
            (&keys::YARN_PROVIDED_LIB_DIRS, ResourceKind::File, Visibility::Public),
        ] {
            let setting = Setting { key, kind, visibility };
            for item in config.get(key) {
                let path = storage.qualify(&parse_path(key.name(), &item)?)?;
                setting.walk(storage, &path, &mut named).await?;
            }
        }
        Ok(named.into_ship_files())
    }
}

struct Setting<'a> {
    key: &'a Key<Vec<String>>,
    kind: ResourceKind,
    visibility: Visibility,
}

impl Setting<'_> {
    /// As in Flink, a directory keeps its own name as a prefix.
    async fn walk(
        &self,
        storage: &Storage,
        top: &StoragePath,
        named: &mut Named,
    ) -> Result<(), Error> {
        let refuse = |problem| Error::setting(self.key.name(), problem);
        let status = storage.try_status(top).await?;
        let status = status.ok_or_else(|| refuse(format!("names {top}, which does not exist")))?;
        self.check_top(&status).map_err(|problem| refuse(format!("names {top}, {problem}")))?;

        let mut pending = vec![(top.name().to_owned(), status)];
        while let Some((name, source)) = pending.pop() {
            if !source.is_dir {
                let shipment = Shipment { source, kind: self.kind, visibility: self.visibility };
                named.insert(name, shipment).map_err(refuse)?;
            } else if name.matches('/').count() < MAX_DEPTH {
                let children = storage.list(&source.path).await?.into_iter();
                pending
                    .extend(children.map(|child| (format!("{name}/{}", child.path.name()), child)));
            } else {
                return Err(refuse(format!("names {top}, which is over {MAX_DEPTH} levels deep")));
            }
        }
        Ok(())
    }

    fn check_top(&self, top: &Status) -> Result<(), String> {
        let name = top.path.name();
        if name.is_empty() || RESERVED.contains(&name) || name.starts_with(OUR_PREFIX) {
            return Err("but a container needs that name for itself; rename it".into());
        }
        if self.kind == ResourceKind::Archive && (top.is_dir || archive_suffix(name).is_none()) {
            return Err(format!("but YARN unpacks only {} files", ARCHIVE_SUFFIXES.join(", ")));
        }
        if self.visibility == Visibility::Public && top.path.is_local() {
            return Err("which is on this machine; give an hdfs:// URL".into());
        }
        Ok(())
    }
}

/// Shipments by the paths that the job expects.
#[derive(Default)]
struct Named(BTreeMap<String, Shipment>);

impl Named {
    fn insert(&mut self, name: String, shipment: Shipment) -> Result<(), String> {
        let path = &shipment.source.path;
        if let Some((taken, other)) = self.in_the_way_of(&name) {
            if *taken == name && other.source.path == *path && other.kind == shipment.kind {
                return Ok(());
            }
            let (other, shared) = (&other.source.path, taken.min(&name));
            return Err(format!(
                "would put both {other} and {path} at `{shared}` in a container; rename one"
            ));
        }
        // The NodeManager pastes the name of a file that is used in place into shell commands.
        if !path.is_local() && path.name().contains(['"', '\'', '$', '\\', '`']) {
            return Err(format!("includes {path}, whose name YARN cannot handle; rename it"));
        }
        if self.0.len() == MAX_FILES {
            return Err(format!("makes more than {MAX_FILES} files; ship an archive instead"));
        }
        self.0.insert(name, shipment);
        Ok(())
    }

    /// A file of this name, above it, or below it.
    fn in_the_way_of(&self, name: &str) -> Option<(&String, &Shipment)> {
        let directory = format!("{name}/");
        let below = self.0.range(directory.clone()..).next();
        let mut ancestors = directory.match_indices('/').map(|(end, _)| &name[..end]);
        ancestors
            .find_map(|ancestor| self.0.get_key_value(ancestor))
            .or(below.filter(|(other, _)| other.starts_with(&directory)))
    }

    fn into_ship_files(self) -> ShipFiles {
        let mut ship_files = ShipFiles::default();
        for (name, shipment) in self.0 {
            if is_plain(&name) {
                ship_files.shipments.insert(name, shipment);
            } else {
                let suffix = archive_suffix(&name).unwrap_or_default();
                let localized = format!("{OUR_PREFIX}{}{suffix}", ship_files.links.len());
                ship_files.shipments.insert(localized.clone(), shipment);
                ship_files.links.push(Link { localized, name });
            }
        }
        ship_files
    }
}

fn is_plain(name: &str) -> bool {
    !name.starts_with('-') && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-./_".contains(c))
}

fn archive_suffix(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    ARCHIVE_SUFFIXES.into_iter().find(|suffix| name.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use yarnflow_hadoop::Configuration;

    use super::*;

    /// Makes `files` in a fresh directory, and sets `key` to `items` within it.
    async fn collect(files: &[&str], key: &str, items: &[&str]) -> Result<ShipFiles, String> {
        let directory = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| directory.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let prefix = format!("{}/", directory.path().display());
        let items: Vec<_> = items.iter().map(|item| format!("{prefix}{item}")).collect();
        let mut config = Config::default();
        config.set(key, items.join(";")).unwrap();
        let storage = Storage::new(Configuration::default(), "user");
        let ship_files = ShipFiles::collect(&config, &storage).await;
        ship_files.map_err(|error| error.to_string().replace(&prefix, "/"))
    }

    #[tokio::test]
    async fn directories_keep_their_name_and_awkward_names_get_links() {
        let files = ["a/lib/x.so", "a/lib/deep/$y", "b/lib/z.so", "c/one"];
        let items = ["a/lib/", "b/lib", "c/one", "c/one"];
        let ship_files = collect(&files, "yarn.ship-files", &items).await.unwrap();
        assert!(ship_files.shipments.keys().eq([".yarnflow-0", "lib/x.so", "lib/z.so", "one"]));
        assert_eq!(
            ship_files.links,
            [Link { localized: ".yarnflow-0".into(), name: "lib/deep/$y".into() }]
        );
    }

    #[tokio::test]
    async fn two_files_for_one_place_are_both_named() {
        let files = ["a/x.conf", "b/x.conf", "c/x.conf/inner"];
        for items in [["a/x.conf", "b/x.conf"], ["a/x.conf", "c/x.conf"], ["c/x.conf", "a/x.conf"]]
        {
            let message = collect(&files, "yarn.ship-files", &items).await.unwrap_err();
            assert!(items.iter().all(|item| message.contains(item)), "{message}");
        }
    }

    #[tokio::test]
    async fn what_cannot_be_shipped_is_refused() {
        for (key, item, complaint) in [
            ("yarn.ship-files", "absent", "does not exist"),
            ("yarn.ship-files", "secret", "needs that name"),
            ("yarn.ship-archives", "x.rar", ".tar.gz"),
            ("yarn.provided.lib.dirs", "lib", "hdfs://"),
        ] {
            let message = collect(&["secret", "x.rar", "lib/x"], key, &[item]).await.unwrap_err();
            assert!([key, item, complaint].iter().all(|part| message.contains(part)), "{message}");
        }
    }
}
