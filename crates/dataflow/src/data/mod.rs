//! What records, keys and errors must be.

mod anatomy;
mod spelling;

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use anatomy::{Proofs, is_standard};
pub(crate) use spelling::has_another_spelling;

/// Any error that a job's code returns. `?` converts to it, and so does `"text".into()`.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of a job's code.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A type that can be a record or be kept in state: one that derives `Clone`, `Serialize` and
/// `Deserialize`.
///
/// A value must read back as it was written, so `deserialize_with` needs a matching
/// `serialize_with`. Between tasks, records travel without their field names, so a record cannot
/// use serde's `flatten`, `untagged`, `tag` or `skip_serializing_if`. A job that breaks these rules
/// fails, on one machine too. A field with `#[serde(skip)]` is reset whenever its record passes to
/// another task, wherever that runs.
pub trait Data: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Data for T {}

/// A type that can be a key. Equal keys must serialise alike.
pub trait Key: Data + Eq + Hash {}

impl<T: Data + Eq + Hash> Key for T {}

/// Whether two encodings are of one value. A hash map or set that was read back has its entries in
/// another order, so it is enough that both have the same bytes in any order.
pub(crate) fn encode_alike(first: &[u8], second: &[u8]) -> bool {
    let census = |bytes: &[u8]| {
        let mut counts = [0usize; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    };
    first == second || census(first) == census(second)
}

/// What to say of a value that [reads back otherwise](encode_alike).
pub(crate) const READS_BACK_OTHERWISE: &str = "it reads back otherwise than it was written";

/// What to say of any value that cannot be read back.
pub(crate) const SYMMETRY_RULE: &str = "Its `Deserialize` must undo its `Serialize`: give each \
    `deserialize_with` a matching `serialize_with`, or `map` it to a plain type first";
