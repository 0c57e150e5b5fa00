//! What records, keys and errors must be.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Any error that a job's code returns. `?` converts to it, and so does `"text".into()`.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of a job's code.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A type that can be a record or be kept in state: one that derives `Clone`, `Serialize` and
/// `Deserialize`.
///
/// Between workers, records travel without their field names. So a record cannot use serde's
/// `flatten`, `untagged`, `tag` or `skip_serializing_if`. A job that does fails at its first
/// exchange, on one machine too.
pub trait Data: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Data for T {}

/// A type that can be a key. Equal keys must serialise alike.
pub trait Key: Data + Eq + Hash {}

impl<T: Data + Eq + Hash> Key for T {}
