//! Names that keep the tests of one cluster apart.

use std::hash::{BuildHasher, RandomState};

/// `label` with a random suffix.
pub fn unique_name(label: &str) -> String {
    format!("{label}-{:016x}", random())
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
