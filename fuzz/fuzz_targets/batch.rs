//! The records in a data frame.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yarnflow_dataflow::fuzzing::batch(bytes));
