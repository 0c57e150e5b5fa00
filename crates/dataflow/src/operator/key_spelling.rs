//! Finds key types whose equality ignores something that they serialise.
//!
//! Two such keys may never meet in one task, so the second is made up from the first.

use std::panic::{AssertUnwindSafe, catch_unwind};

use yarnflow_state::{from_stored, is_standard, to_stored};

use crate::Key;

/// Each costs a copy and a decoding of the key.
const PROBED_BYTES: usize = 256;
/// These change a letter's case, and a number or a letter to its neighbour.
const FLIPS: [u8; 2] = [0x20, 0x01];

/// Whether a change to one byte of `key` gives a key that is equal, but is serialised differently.
pub(crate) fn has_another_spelling<K: Key>(key: &K) -> bool {
    let Some(bytes) = to_stored(key).ok().filter(|_| !is_standard::<K>()) else { return false };
    let is_other_spelling = |position: usize, flip: u8| {
        let mut changed = bytes.clone();
        changed[position] ^= flip;
        from_stored::<K>(&changed)
            .is_ok_and(|other| other == *key && to_stored(&other).is_ok_and(|it| it != bytes))
    };
    let mut positions = 0..bytes.len().min(PROBED_BYTES);
    let probe = || positions.any(|at| FLIPS.into_iter().any(|flip| is_other_spelling(at, flip)));
    // A `Deserialize` may unwrap what it has no other reason to doubt.
    catch_unwind(AssertUnwindSafe(probe)).unwrap_or(false)
}
