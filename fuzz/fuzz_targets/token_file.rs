//! Hadoop's token files, in both formats.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yarnflow_hadoop::fuzzing::token_file(bytes));
