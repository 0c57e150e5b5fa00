//! Where rows and cells end.
//!
//! The `csv` crate's reader cannot pass over rows without parsing them, and it takes a stray quote
//! for the start of a cell that swallows the rows after it. Here that is an error.

use memchr::{memchr, memchr2};
use yarnflow_dataflow::Result;

/// What Hive's `LazySimpleSerDe` writes for a null.
pub(super) const HIVE_NULL: &str = r"\N";

/// The bytes that give a file its structure.
#[derive(Debug, Clone, Copy)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    pub(super) newline: u8,
    pub(super) dialect: Dialect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// RFC 4180: between quotes, a quote is doubled.
    Standard,
    /// Between quotes, a backslash comes before a quote or a backslash.
    Spark,
    /// Quotes are text, and every line is a row.
    Hive,
}

impl Syntax {
    /// The index of the first line break in `bytes` that is not between quotes.
    pub(super) fn end_of_row(self, bytes: &[u8]) -> Option<usize> {
        if self.dialect == Dialect::Hive {
            return memchr(self.newline, bytes);
        }
        let mut at = 0;
        loop {
            at += memchr2(self.newline, b'"', &bytes[at..])?;
            if bytes[at] == self.newline {
                return Some(at);
            }
            let before = bytes[..at].iter().rfind(|byte| !b" \n".contains(byte));
            if before.is_none_or(|byte| *byte == self.delimiter) {
                at = self.closing_quote(bytes, at)?;
            }
            at += 1;
        }
    }

    /// Whether a row has nothing but delimiters and white space.
    pub(super) fn is_blank(self, row: &[u8]) -> bool {
        self.dialect != Dialect::Hive
            && row.iter().all(|byte| *byte == self.delimiter || byte.is_ascii_whitespace())
    }

    /// Calls `take` with the text of each cell, and whether it had quotes.
    pub(super) fn cells(self, row: &str, mut take: impl FnMut(&str, bool)) -> Result<()> {
        let mut rest = without_leading(b'\n', row.trim_end_matches('\r'));
        loop {
            let unpadded = without_leading(b' ', rest);
            if unpadded.as_bytes().first() == Some(&b'"') && self.dialect != Dialect::Hive {
                let end =
                    self.closing_quote(unpadded.as_bytes(), 0).ok_or("a quote is never closed")?;
                match &unpadded[1..end] {
                    text if self.dialect == Dialect::Spark && text.contains('\\') => {
                        let parts = text.split(r"\\").map(|part| part.replace("\\\"", "\""));
                        take(&Vec::from_iter(parts).join(r"\"), true);
                    }
                    text if text.contains('"') => take(&text.replace("\"\"", "\""), true),
                    text => take(text, true),
                }
                rest = without_leading(b' ', &unpadded[end + 1..]);
            } else {
                let end = memchr(self.delimiter, rest.as_bytes()).unwrap_or(rest.len());
                take(&rest[..end], false);
                rest = &rest[end..];
            }
            if rest.is_empty() {
                return Ok(());
            }
            rest = rest.get(1..).filter(|_| rest.as_bytes()[0] == self.delimiter).ok_or(
                "text follows a closing quote; double a quote within quotes, or read Spark's files \
                 with `Csv::spark`",
            )?;
        }
    }

    fn closing_quote(self, bytes: &[u8], opening: usize) -> Option<usize> {
        let escape = if self.dialect == Dialect::Spark { b'\\' } else { b'"' };
        let mut at = opening + 1;
        loop {
            at += memchr2(b'"', escape, bytes.get(at..)?)?;
            if bytes[at] == b'"' && bytes.get(at + 1) != Some(&b'"') {
                return Some(at);
            }
            at += 2;
        }
    }
}

/// As `trim_start_matches` for an ASCII character, without decoding any.
#[inline]
fn without_leading(ascii: u8, text: &str) -> &str {
    &text[text.bytes().take_while(|byte| *byte == ascii).count()..]
}
