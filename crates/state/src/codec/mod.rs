//! The encoding of stored values, which `docs/stored-formats.md` specifies.
//!
//! A changed type must be refused and never misread. The common self-describing formats cannot
//! promise that: they store `Some(None)` as `None`, read a tuple as a struct or a number as an
//! enum's variant, and skip the fields that they do not know.

mod decoder;
mod encoder;
#[cfg(test)]
mod tests;

use std::fmt::Display;

pub use decoder::Decoder;
pub use encoder::encode;

/// The name under which this encoding is stored.
pub(super) const NAME: &str = "tagged";

/// How many options, sequences and maps may lie within each other. Each takes some of the stack.
const MAX_DEPTH: u32 = 256;

/// The first byte of each value.
mod tag {
    /// Closes a sequence or a map.
    pub(super) const END: u8 = 0;
    pub(super) const UNIT: u8 = 1;
    pub(super) const NONE: u8 = 2;
    pub(super) const SOME: u8 = 3;
    pub(super) const FALSE: u8 = 4;
    pub(super) const TRUE: u8 = 5;
    pub(super) const NATURAL: u8 = 6;
    pub(super) const NEGATIVE: u8 = 7;
    pub(super) const F32: u8 = 8;
    pub(super) const F64: u8 = 9;
    pub(super) const TEXT: u8 = 10;
    pub(super) const BYTES: u8 = 11;
    pub(super) const SEQUENCE: u8 = 12;
    pub(super) const MAP: u8 = 13;
}

/// A value cannot be encoded, or what is stored does not fit its type.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CodecError(String);

type Result<T = ()> = std::result::Result<T, CodecError>;

/// Goes one level deeper. Writing has the limit too, so that what was stored can be restored.
#[inline]
fn descend(depth: &mut u32) -> Result {
    *depth += 1;
    if *depth <= MAX_DEPTH { Ok(()) } else { Err(too_deep()) }
}

#[cold]
fn too_deep() -> CodecError {
    CodecError(format!("it is nested more than {MAX_DEPTH} levels deep"))
}

impl serde::ser::Error for CodecError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

impl serde::de::Error for CodecError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}
