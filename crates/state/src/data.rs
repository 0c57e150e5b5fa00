//! What records, keys and errors must be.

use std::any::type_name;
use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;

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

/// `value` as a checkpoint stores it.
pub fn to_stored(value: &impl Data) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    codec::encode(&mut bytes, value)?;
    Ok(bytes)
}

/// The reverse of [`to_stored`].
pub fn from_stored<T: Data>(bytes: &[u8]) -> Result<T> {
    Ok(codec::Decoder::new(bytes).value()?)
}

/// The crates whose types are known to read back as they were written.
const STANDARD_CRATES: [&str; 6] =
    ["core", "alloc", "std", "yarnflow_state", "yarnflow_dataflow", "yarnflow_connectors"];

/// Whether `T` is built only from primitives and from the types of Rust's library and of Yarnflow.
pub fn is_standard<T: ?Sized>() -> bool {
    let mut paths = type_name::<T>().split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    paths.all(|path| path.split_once("::").is_none_or(|(root, _)| STANDARD_CRATES.contains(&root)))
}

/// Whether two encodings are of one value. A hash map or set that was read back has its entries in
/// another order, so it is enough that both have the same bytes in any order.
pub fn encode_alike(first: &[u8], second: &[u8]) -> bool {
    let census = |bytes: &[u8]| {
        let mut counts = [0usize; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    };
    first == second || census(first) == census(second)
}

/// What to say of a value that [reads back otherwise](encode_alike).
pub const READS_BACK_OTHERWISE: &str = "it reads back otherwise than it was written";

/// What to say of any value that cannot be read back.
pub const SYMMETRY_RULE: &str = "Its `Deserialize` must undo its `Serialize`: give each \
    `deserialize_with` a matching `serialize_with`, or `map` it to a plain type first";
