//! The replies of Hadoop's servers.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yarnflow_hadoop::fuzzing::ipc_frames(bytes));
