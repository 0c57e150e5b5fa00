//! What both file systems must do alike. Each function here runs once on each.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use tokio::runtime::Runtime;
use yarnflow_core::checkpoint::{StateData, StateScope};
use yarnflow_core::describe;
use yarnflow_hadoop::Configuration;
use yarnflow_storage::{CreateOptions, Error, ErrorKind, MasterAddress, Storage, StoragePath};
use yarnflow_testbed::Testbed;

use crate::samples::{self, manifest_of, part};

/// An empty directory, which is deleted afterwards.
pub(crate) struct Place {
    pub(crate) storage: Storage,
    pub(crate) root: StoragePath,
    runtime: Runtime,
}

impl Place {
    fn new(configuration: Configuration, user: &str, root: StoragePath) -> Self {
        let runtime = Runtime::new().unwrap();
        let storage = runtime.block_on(async { Storage::new(configuration, user) });
        runtime.block_on(storage.create_dir(&root, 0o755)).unwrap();
        Self { storage, root, runtime }
    }

    pub(crate) fn local() -> Self {
        let root = StoragePath::local(tempfile::tempdir().unwrap().keep()).unwrap();
        Self::new(Configuration::default(), "nobody", root)
    }

    pub(crate) fn hdfs() -> Self {
        let bed = Testbed::from_env();
        let root = format!("hdfs://{}", bed.hdfs().unique_path("storage")).parse().unwrap();
        Self::new(Configuration::from_directories(&[bed.conf_dir()]).unwrap(), bed.user(), root)
    }

    pub(crate) fn at(&self, name: &str) -> StoragePath {
        self.root.join(name)
    }

    pub(crate) fn run<T>(&self, operation: impl Future<Output = T>) -> T {
        self.runtime.block_on(operation)
    }

    pub(crate) fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.run(self.storage.write(&self.at(name), bytes.into(), Default::default())).unwrap();
    }

    fn get(&self, name: &str) -> Vec<u8> {
        self.run(self.storage.read(&self.at(name), u64::MAX)).unwrap()
    }

    pub(crate) fn names(&self, directory: &str) -> Vec<String> {
        let entries = self.run(self.storage.list(&self.at(directory))).unwrap();
        entries.iter().map(|entry| entry.path.name().to_owned()).collect()
    }

    fn refusal<T>(&self, operation: impl Future<Output = Result<T, Error>>) -> ErrorKind {
        self.run(operation).err().unwrap().kind()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _ = self.run(self.storage.delete(&self.root));
    }
}

macro_rules! on_both {
    ($($test:ident,)*) => {
        mod local {
            $(#[test] fn $test() { super::$test(&super::Place::local()) })*
        }
        mod hdfs {
            $(#[test] #[ignore = "needs the testbed"] fn $test() { super::$test(&super::Place::hdfs()) })*
        }
    };
}

on_both! {
    files_are_listed_by_their_literal_names,
    a_range_is_clipped_to_the_file,
    what_is_missing_is_not_found_and_named,
    nothing_is_overwritten,
    parents_are_created_only_on_request,
    a_private_mode_is_kept,
    the_parents_of_a_private_directory_are_ordinary,
    one_of_many_renames_to_one_name_wins,
    a_record_is_published_once,
    nothing_is_published_into_a_directory_that_was_taken_over,
    state_is_inline_until_it_is_large,
    a_failed_state_leaves_no_file,
    a_missing_cut_or_changed_state_file_is_named,
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|i| (i % 251) as u8).collect()
}

fn files_are_listed_by_their_literal_names(place: &Place) {
    for name in ["b c", "a%20b", ".hidden", "dir/é?#[*]"] {
        place.put(name, name);
    }
    assert_eq!(place.names(""), [".hidden", "a%20b", "b c", "dir"]);
    let entry = place.run(place.storage.list(&place.at("dir"))).unwrap().remove(0);
    let status = place.run(place.storage.status(&place.at("dir/é?#[*]"))).unwrap();
    assert!(entry.id.is_some());
    assert_eq!(entry, yarnflow_storage::Status { id: entry.id, ..status });
    assert_eq!((entry.is_file, entry.is_dir, entry.length), (true, false, 11));
    assert!(entry.modified > SystemTime::now() - Duration::from_secs(3600));
    assert_eq!(place.refusal(place.storage.list(&place.at("b c"))), ErrorKind::Other);
    assert!(place.run(place.storage.delete(&place.at("dir"))).unwrap());
    assert_eq!(place.names(""), [".hidden", "a%20b", "b c"]);
}

fn a_range_is_clipped_to_the_file(place: &Place) {
    let (path, bytes) = (place.at("file"), pattern(3_000_000));
    let mut writer = place.storage.create_blocking(&path, CreateOptions::default()).unwrap();
    writer.write_all(&bytes).unwrap();
    writer.close().unwrap();
    assert!(place.get("file") == bytes);
    for (range, expected) in [
        (5..1_100_000, &bytes[5..1_100_000]),
        (2_999_999..u64::MAX, &bytes[2_999_999..]),
        (4_000_000..5_000_000, &[]),
    ] {
        let mut read = Vec::new();
        place.storage.open_blocking(&path, range).unwrap().read_to_end(&mut read).unwrap();
        assert!(read == expected);
    }
    assert_eq!(place.refusal(place.storage.read(&path, 2_999_999)), ErrorKind::TooLarge);
    place.put("empty", "");
    assert_eq!(place.get("empty"), b"");
}

fn what_is_missing_is_not_found_and_named(place: &Place) {
    let (storage, path) = (&place.storage, place.at("missing"));
    let errors = [
        place.run(storage.status(&path)).unwrap_err(),
        place.run(storage.list(&path)).unwrap_err(),
        place.run(storage.rename(&path, &place.at("other"))).unwrap_err(),
        storage.open_blocking(&path, 0..1).err().unwrap(),
    ];
    for error in errors {
        let message = describe(&error);
        assert_eq!(error.kind(), ErrorKind::NotFound, "{message}");
        assert!(message.contains(&path.to_string()) && !message.contains('\n'), "{message}");
    }
    assert_eq!(place.run(storage.try_status(&path)).unwrap(), None);
    assert!(!place.run(storage.delete(&path)).unwrap());
}

fn nothing_is_overwritten(place: &Place) {
    let storage = &place.storage;
    place.put("a", "first");
    place.put("full/b", "second");
    place.run(storage.create_dir(&place.at("empty"), 0o755)).unwrap();
    let refusals = [
        place.refusal(storage.create(&place.at("a"), CreateOptions::default())),
        place.refusal(storage.rename(&place.at("full/b"), &place.at("a"))),
        place.refusal(storage.rename(&place.at("full"), &place.at("empty"))),
    ];
    assert_eq!(refusals, [ErrorKind::AlreadyExists; 3]);
    assert_eq!([place.get("a"), place.get("full/b")], [&b"first"[..], b"second"]);
}

fn parents_are_created_only_on_request(place: &Place) {
    let (storage, nested) = (&place.storage, place.at("x/y"));
    let options = CreateOptions { parents: false, ..CreateOptions::default() };
    place.put("a", "a");
    assert_eq!(place.refusal(storage.create(&nested, options)), ErrorKind::NotFound);
    assert_eq!(place.refusal(storage.rename(&place.at("a"), &nested)), ErrorKind::NotFound);
    assert_eq!(place.names(""), ["a"]);
}

fn a_private_mode_is_kept(place: &Place) {
    let (storage, directory, file) = (&place.storage, place.at("x/y"), place.at("x/y/z"));
    let options = CreateOptions { mode: 0o600, ..CreateOptions::default() };
    place.run(storage.create_dir(&directory, 0o700)).unwrap();
    place.run(storage.create_dir(&directory, 0o755)).unwrap();
    place.run(storage.write(&file, "secret", options)).unwrap();
    let mode = |path| place.run(storage.status(path)).unwrap().mode;
    assert_eq!([mode(&directory), mode(&file)], [0o700, 0o600]);
}

fn the_parents_of_a_private_directory_are_ordinary(place: &Place) {
    place.run(place.storage.create_dir(&place.at("user/me/private"), 0o700)).unwrap();
    place.run(place.storage.create_dir(&place.at("ordinary"), 0o777)).unwrap();
    let mode = |name| place.run(place.storage.status(&place.at(name))).unwrap().mode;
    let ordinary = mode("ordinary");
    assert_eq!(["user", "user/me", "user/me/private"].map(mode), [ordinary, ordinary, 0o700]);
}

fn one_of_many_renames_to_one_name_wins(place: &Place) {
    let names = ["a", "b", "c", "d", "e", "f"];
    names.iter().for_each(|&name| place.put(name, name));
    let rename = async |name| place.storage.rename(&place.at(name), &place.at("won")).await.is_ok();
    let won = place.run(join_all(names.map(rename)));
    let winners: Vec<_> = names.iter().zip(won).filter(|(_, won)| *won).collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(place.get("won"), winners[0].0.as_bytes());
}

fn a_record_is_published_once(place: &Place) {
    let (storage, target, first) = (&place.storage, place.at("address"), samples::address());
    let second = MasterAddress { rest: "node8:8081".into(), ..first.clone() };
    place.run(storage.publish(&first, &place.root, &target)).unwrap();
    place.run(storage.publish(&first, &place.root, &target)).unwrap();
    let refusal = place.refusal(storage.publish(&second, &place.root, &target));
    assert_eq!(refusal, ErrorKind::AlreadyExists);
    assert_eq!(place.run(storage.read_record::<MasterAddress>(&target)).unwrap(), first);
    assert_eq!(place.names(""), ["address"]);
}

fn nothing_is_published_into_a_directory_that_was_taken_over(place: &Place) {
    let (storage, old) = (&place.storage, place.at("epoch-1"));
    place.run(storage.create_dir(&old, 0o700)).unwrap();
    place.run(storage.rename(&old, &place.at("epoch-2"))).unwrap();
    let (result, target) = (samples::result(), old.join("result"));
    assert_eq!(place.refusal(storage.publish(&result, &place.root, &target)), ErrorKind::NotFound);
    assert_eq!(place.names(""), ["epoch-2"]);
    assert!(place.names("epoch-2").is_empty());
}

fn state_is_inline_until_it_is_large(place: &Place) {
    let (storage, directory) = (&place.storage, place.at("chk-1"));
    for (length, inline) in [(0, true), (16_384, true), (16_385, false), (1_000_000, false)] {
        let bytes = pattern(length);
        let write = |out: &mut dyn Write| bytes.chunks(1000).try_for_each(|c| out.write_all(c));
        let data = storage.write_state(&directory, write).unwrap();
        assert_eq!(matches!(data, StateData::Inline(_)), inline);
        assert_eq!(place.names("").is_empty(), inline);
        assert!(storage.read_state(&directory, &data).unwrap() == bytes);
    }
}

fn a_failed_state_leaves_no_file(place: &Place) {
    let written = place.storage.write_state(&place.root, |out| {
        out.write_all(&pattern(1_000_000))?;
        assert_eq!(place.names("").len(), 1);
        Err(io::Error::other("cannot be serialized"))
    });
    assert!(describe(&written.unwrap_err()).ends_with("cannot be serialized"));
    assert!(place.names("").is_empty());
}

fn a_missing_cut_or_changed_state_file_is_named(place: &Place) {
    let (storage, root) = (&place.storage, &place.root);
    let data = storage.write_state(root, |out| out.write_all(&pattern(20_000))).unwrap();
    let manifest = manifest_of(vec![part(StateScope::Items, data.clone())]);
    let name = place.names("").remove(0);
    let outcomes = || {
        let check = place.run(storage.check_files(root, &manifest));
        let verify = place.run(storage.verify_files(root, &manifest));
        [check.err(), verify.err(), storage.read_state(root, &data).err()].map(|error| {
            error.inspect(|error| assert_eq!(error.path().name(), name)).map(|error| error.kind())
        })
    };
    assert_eq!(outcomes(), [None; 3]);

    let (mut bytes, damaged) = (place.get(&name), Some(ErrorKind::Damaged));
    place.run(storage.delete(&place.at(&name))).unwrap();
    assert_eq!(outcomes(), [Some(ErrorKind::NotFound); 3]);

    place.put(&name, &bytes[..100]);
    assert_eq!(outcomes(), [damaged; 3]);

    bytes[100] ^= 1;
    place.run(storage.delete(&place.at(&name))).unwrap();
    place.put(&name, bytes);
    assert_eq!(outcomes(), [None, damaged, damaged]);
}
