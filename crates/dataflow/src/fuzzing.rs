//! Feeds any bytes to the decoders of stored values and of batches, for the targets in `fuzz/`.
//! A function panics only where it has found a bug.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use yarnflow_state::codec::{Decoder, encode};

use crate::Text;
use crate::channel::{AnyBatch, Batch};

/// Has every shape that serde knows, to any depth.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Value {
    A,
    B(bool, i128, u16),
    C { t: String, o: Option<Box<Value>> },
    D(Vec<Value>),
    E(BTreeMap<u8, Value>),
}

/// Reads a stored value. What it accepts must survive being stored again.
pub fn stored_state(bytes: &[u8]) {
    drop(Decoder::new(bytes).dropping_fields(true).value::<IgnoredAny>());
    if let Ok(value) = Decoder::new(bytes).value::<Value>() {
        let mut stored = Vec::new();
        encode(&mut stored, &value).expect("what was read can be stored");
        assert_eq!(Decoder::new(&stored).value::<Value>().ok(), Some(value));
    }
}

/// Reads a batch from another worker. What it accepts must survive being sent again.
pub fn batch(bytes: &[u8]) {
    let [mut batch, mut copy] = <[Batch<(Text, Option<u32>, Vec<String>)>; 2]>::default();
    if batch.decode(bytes).is_ok() {
        let mut sent = Vec::new();
        assert!(batch.encode(&mut sent).is_ok() && copy.decode(&sent).is_ok());
        assert_eq!((copy.records, copy.times), (batch.records, batch.times));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_is_too_deep_to_restore_is_neither_stored_nor_read() {
        let nested = |levels| (0..levels).fold(Value::A, |inner, _| Value::D(vec![inner]));
        let mut stored = Vec::new();
        encode(&mut stored, &[nested(127), nested(127)]).unwrap();
        assert!(Decoder::new(&stored).value::<[Value; 2]>().is_ok());
        let error = encode(&mut stored, &nested(128)).unwrap_err();
        assert_eq!(error.to_string(), "it is nested more than 256 levels deep");
        for opening in [3, 12, 13] {
            stored_state(&vec![opening; 1 << 20]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_tags_are_refused_or_read_back(bytes in vec(prop_oneof![0u8..14, b'A'..b'F'], 0..24)) {
            stored_state(&bytes);
        }

        #[test]
        fn any_runs_of_times_are_refused_or_read_back(
            records in 0..4usize,
            runs in vec((0..3u8, 0..2i64), 0..4),
        ) {
            let records = vec![("text", None::<u32>, Vec::<String>::new()); records];
            let wire = bincode::config::standard().with_fixed_int_encoding();
            let mut bytes = Vec::new();
            bincode::serde::encode_into_std_write((records, runs), &mut bytes, wire).unwrap();
            batch(&bytes);
        }

        #[test]
        fn any_lengths_are_refused_or_read_back(words in vec(prop_oneof![0u64..3, any::<u64>()], 0..8)) {
            batch(&words.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>());
        }
    }
}
