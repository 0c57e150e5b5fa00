//! Operator state, on the heap and in checkpoints.
//!
//! Stored state is logical, whatever its layout in memory: values with their field names,
//! filed by operator, state name and key group. `docs/stored-formats.md` specifies the bytes.

pub(crate) mod codec;
mod hash_table;
mod keyed_map;
mod restore;
mod signature;
mod size;
mod snapshot;
mod timer_map;
mod value_writer;

pub(crate) use hash_table::Place;
pub(crate) use keyed_map::{KeyedMap, LOOKAHEAD};
pub(crate) use restore::Restore;
pub use signature::Signature;
pub use size::StateSizes;
pub(crate) use size::heap_bytes;
pub(crate) use snapshot::Snapshot;
pub(crate) use timer_map::TimerMap;

const SIGNATURE: &str = "signature";
const WATERMARK: &str = "watermark";
const WINDOW_SHAPE: &str = "shape";
