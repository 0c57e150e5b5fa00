//! Hadoop's SASL negotiation, DIGEST-MD5 and its layers.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yarnflow_hadoop::fuzzing::sasl(bytes));
