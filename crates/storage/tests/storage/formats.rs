//! The stored formats: golden files, damage, and content that makes no sense.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::runtime::Runtime;
use yarnflow_core::checkpoint::{StateData, StateScope};
use yarnflow_core::launch::{CONFIG_FILE, JOB_GRAPH_FILE, SECRET_FILE};
use yarnflow_core::{JobGraph, JobResult, Secret, describe};
use yarnflow_storage::{
    ErrorKind, FormatError, LaunchFiles, Manifest, MasterAddress, Record, Storage, StoragePath,
};

use crate::samples::{self, manifest_of, part};

fn golden_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden")
}

fn check_golden<R: Record + PartialEq + Debug>(name: &str, record: R) {
    let stored = fs::read(golden_directory().join(name)).unwrap();
    assert_eq!(record.encode(), stored, "{name}");
    assert_eq!(R::decode(&stored), Ok(record), "{name}");
}

/// A frame with a correct length and checksum around any payload.
fn framed(magic: &[u8], payload: &[u8]) -> Vec<u8> {
    let file = [magic, &[1, 0, 0, 0], &(payload.len() as u64).to_le_bytes(), payload].concat();
    [file.as_slice(), &crc32fast::hash(&file).to_le_bytes()].concat()
}

fn payload(file: &[u8]) -> &[u8] {
    &file[20..file.len() - 4]
}

#[test]
fn version_1_records_are_read_and_written_as_they_always_were() {
    check_golden("v1.graph", samples::graph());
    check_golden("v1.result", samples::result());
    check_golden("v1.address", samples::address());
    check_golden("v1.failure", samples::failure());
    check_golden("v1.stop", samples::stop_order());
    check_golden("v1.upgrade", samples::upgrade());
    check_golden("v1.pointer", samples::pointer());
    check_golden("v1.manifest", samples::manifest());
}

#[test]
fn a_version_1_state_file_is_read() {
    let runtime = Runtime::new().unwrap();
    let storage = runtime.block_on(async { Storage::from_env() });
    let directory = StoragePath::local(golden_directory()).unwrap();
    let data = &samples::manifest().parts[0].data;
    assert_eq!(storage.read_state(&directory, data).unwrap(), samples::STATE);
}

#[test]
fn every_cut_and_every_flipped_bit_is_noticed() {
    let file = samples::manifest().encode();
    for length in 0..file.len() {
        let error = Manifest::decode(&file[..length]).unwrap_err();
        assert!(matches!(error, FormatError::Truncated { .. } | FormatError::WrongLength { .. }));
    }
    for bit in 0..file.len() * 8 {
        let mut damaged = file.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(Manifest::decode(&damaged).is_err(), "bit {bit}");
    }
}

#[test]
fn another_kind_of_file_and_a_later_version_are_told_apart() {
    let mut file = samples::address().encode();
    assert_eq!(JobGraph::decode(&file).unwrap_err().to_string(), "it is not a Yarnflow job graph");
    file[8] = 2;
    assert_eq!(MasterAddress::decode(&file), Err(FormatError::UnknownVersion { found: 2 }));
}

#[test]
fn a_field_from_a_later_release_is_skipped() {
    let field_15 = [15 << 3, 1];
    let extended = [payload(&samples::address().encode()), &field_15].concat();
    assert_eq!(MasterAddress::decode(&framed(b"YFLWADDR", &extended)), Ok(samples::address()));
}

#[test]
fn a_graph_that_cannot_run_is_refused() {
    let mut graph = samples::graph();
    graph.vertices[0].parallelism = 0;
    let error = JobGraph::decode(&graph.encode()).unwrap_err();
    assert!(error.to_string().contains("parallelism of 0"), "{error}");
}

#[test]
fn a_manifest_cannot_reach_outside_its_directory_or_its_key_groups() {
    let refusal = |scope, data| {
        Manifest::decode(&manifest_of(vec![part(scope, data)]).encode()).unwrap_err().to_string()
    };
    let outside = StateData::File { name: "../other".into(), length: 1, checksum: 1 };
    assert!(refusal(StateScope::Items, outside).contains("outside the checkpoint's directory"));
    assert!(refusal(StateScope::Keyed(0..129), StateData::Inline(vec![])).contains("key groups"));
}

#[test]
fn launch_files_are_loaded_and_a_bad_one_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let put = |name, bytes: &[u8]| fs::write(directory.path().join(name), bytes).unwrap();
    let secret = Secret::random();
    put(CONFIG_FILE, b"{}");
    put(SECRET_FILE, secret.expose().as_bytes());
    let missing = LaunchFiles::load(directory.path()).unwrap_err();
    assert_eq!((missing.kind(), missing.path().name()), (ErrorKind::NotFound, JOB_GRAPH_FILE));

    put(JOB_GRAPH_FILE, &samples::graph().encode());
    let files = LaunchFiles::load(directory.path()).unwrap();
    assert_eq!((files.secret, files.graph), (secret, samples::graph()));

    put(SECRET_FILE, b"hunter2");
    let message = describe(&LaunchFiles::load(directory.path()).unwrap_err());
    assert!(message.ends_with("/secret: it is not a job's secret"), "{message}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_manifest_reads_back(parts in vec((0..128_u32, ".{0,8}", vec(any::<u8>(), 0..64)), 0..8)) {
        let parts = parts.into_iter().map(|(group, name, bytes)| {
            let mut part = part(StateScope::Keyed(group..128), StateData::Inline(bytes));
            part.label.name = name;
            part
        });
        let manifest = manifest_of(parts.collect());
        prop_assert_eq!(Manifest::decode(&manifest.encode()), Ok(manifest));
    }

    #[test]
    fn a_changed_payload_under_a_good_checksum_is_refused_or_makes_sense(
        changes in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        fn check<R: Record + PartialEq>(record: R, changes: &[(prop::sample::Index, u8)]) -> bool {
            let file = record.encode();
            let mut payload = payload(&file).to_vec();
            changes.iter().for_each(|(at, byte)| *at.get_mut(&mut payload) = *byte);
            match R::decode(&framed(&file[..8], &payload)) {
                Ok(read) => R::decode(&read.encode()) == Ok(read),
                Err(error) => matches!(error, FormatError::Invalid(_)),
            }
        }
        prop_assert!(check::<JobGraph>(samples::graph(), &changes));
        prop_assert!(check::<JobResult>(samples::result(), &changes));
        prop_assert!(check::<Manifest>(samples::manifest(), &changes));
    }
}
