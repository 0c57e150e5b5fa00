//! Plans, manifests and a master's records. The golden files of `crates/storage` make good seeds.

#![no_main]

use std::fmt::Debug;

use yarnflow_core::{JobGraph, JobResult};
use yarnflow_storage::{CheckpointPointer, Manifest, MasterAddress, Record};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for file in [bytes, &mended(bytes).unwrap_or_default()] {
        check::<CheckpointPointer>(file);
        check::<JobGraph>(file);
        check::<JobResult>(file);
        check::<Manifest>(file);
        check::<MasterAddress>(file);
    }
});

/// What is accepted must survive being stored again.
fn check<R: Record + PartialEq + Debug>(file: &[u8]) {
    if let Ok(record) = R::decode(file) {
        assert_eq!(R::decode(&record.encode()), Ok(record));
    }
}

/// Puts the length and the checksum right, which the fuzzer could not guess.
fn mended(file: &[u8]) -> Option<Vec<u8>> {
    let (header, payload) = (file.get(..12)?, file.get(20..file.len().checked_sub(4)?)?);
    let mut file = [header, &(payload.len() as u64).to_le_bytes(), payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    Some(file)
}
