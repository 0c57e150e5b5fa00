//! The bytes that a file source reads: ranges of files, which may be compressed.

mod compression;
mod open;
mod split;

pub use self::compression::Compression;
pub(crate) use self::open::{check_signature, open};
pub(crate) use self::split::{FileSplit, Version, divide};
