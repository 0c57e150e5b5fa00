//! Hive's `name=value` directories, which Spark and Flink write too.

use std::borrow::Cow;
use std::fmt::{self, Write};

use percent_encoding::percent_decode_str;
use yarnflow_storage::StoragePath;

/// What Hive escapes in a partition's value, besides control characters.
const ESCAPED: &str = "\"#%'*/:=?[\\]^{";
/// What Hive writes for a value that is empty or null.
pub(crate) const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column whose value a directory's name gives to all files under it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Partition {
    pub(crate) name: String,
    pub(crate) value: Option<String>,
}

impl Partition {
    /// What a directory of this name stands for.
    pub(crate) fn parse(directory: &str) -> Option<Self> {
        let unescape = |text| percent_decode_str(text).decode_utf8().unwrap_or(Cow::from(text));
        let (name, value) = directory.split_once('=')?;
        let value = (value != DEFAULT_PARTITION).then(|| unescape(value).into());
        Some(Self { name: unescape(name).into(), value })
    }

    /// Those of the directories above `file`, the innermost first.
    pub(crate) fn above(file: &StoragePath) -> impl Iterator<Item = Self> {
        file.path().rsplit('/').skip(1).filter_map(Self::parse)
    }
}

/// Appends text to a directory's name.
pub(crate) struct Escaping<'a>(pub(crate) &'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| {
            if c.is_ascii_control() || ESCAPED.contains(c) {
                write!(self.0, "%{:02X}", u32::from(c))
            } else {
                self.0.write_char(c)
            }
        })
    }
}
