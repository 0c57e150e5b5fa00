//! The values in a checkpoint.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yarnflow_dataflow::fuzzing::stored_state(bytes));
