//! Operator state, on the heap and in checkpoints.
//!
//! This crate is internal: depend on `yarnflow` instead.
//!
//! - Stored state is logical, whatever its layout in memory: values with their field names, filed
//!   by operator, state name and key group. `docs/stored-formats.md` specifies the bytes.
//! - Keyed state is a [`KeyedMap`], or a [`TimerMap`] on top of one. Neither needs any upkeep from
//!   its operator, and a snapshot of either takes constant time.
//! - Nothing here knows an operator, a thread or a file. A [`Snapshot`] yields encoders that may run
//!   anywhere, and a [`Restore`] is given bytes.

pub mod codec;
mod data;
mod hash_table;
mod key_encoding;
mod key_groups;
mod keyed_map;
mod restore;
mod size;
mod snapshot;
mod state;
mod text;
mod timer_map;
mod value_writer;

pub use data::{
    Data, Error, Key, READS_BACK_OTHERWISE, Result, SYMMETRY_RULE, encode_alike, from_stored,
    is_standard, to_stored,
};
pub use hash_table::{HashTable, Place};
pub use key_encoding::KeyEncoder;
pub use key_groups::{KeyGrouper, Subtask};
pub use keyed_map::{KeyedMap, LOOKAHEAD};
pub use restore::{Restore, RestoredState};
pub use size::{StateSizes, heap_bytes, size_of_record};
pub use snapshot::{KeyedWriter, PendingState, Snapshot, StateEncoder};
pub use state::State;
pub use text::Text;
pub use timer_map::TimerMap;
