//! The record of a stream that has two types.

use serde::{Deserialize, Serialize};

/// A record of one of two types.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Either<L, R> {
    /// From the first input, or for the main output.
    Left(L),
    /// From the second input, or for the side output.
    Right(R),
}
