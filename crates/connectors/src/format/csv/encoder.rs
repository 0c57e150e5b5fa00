//! Turns a record into a row.
//!
//! The `csv` crate spells numbers and joins cells. The quotes are ours, since it writes `None` and
//! `Some("")` alike.

use std::borrow::Cow;
use std::cell::Cell;

use csv::{QuoteStyle, WriterBuilder};
use memchr::memchr2_iter;
use serde::ser::{Error, Serialize, Serializer};
use yarnflow_dataflow::{Result, Timestamp};

use super::Settings;
use super::syntax::{Dialect, HIVE_NULL, Syntax};
use crate::format::unwritable;
use crate::format::value::{Spelled, Spelling, as_sql_time, excerpt};

/// What a spreadsheet takes for the start of a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Spells the text of one row.
struct Quoting {
    syntax: Syntax,
    guards_formulas: bool,
    /// Whether empty text gets quotes even where it cannot be taken for `None`.
    quotes_empty: bool,
    has_written_text: Cell<bool>,
}

/// Appends `record`, with no line break.
pub(super) fn encode(
    settings: &Settings,
    record: &impl Serialize,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (start, syntax) = (out.len(), settings.syntax());
    let guards_formulas = settings.is_for_spreadsheets;
    let quoting = Quoting {
        syntax,
        guards_formulas,
        quotes_empty: false,
        has_written_text: Cell::new(false),
    };
    quoting.write(record, out)?;
    if syntax.is_blank(&out[start..]) {
        // Only a record that is all `None` is read from such a row.
        out.truncate(start);
        Quoting { quotes_empty: true, ..quoting }.write(record, out)?;
    }
    Ok(())
}

/// The row that names the fields of `record`, with its line break.
pub(super) fn header(settings: &Settings, record: &impl Serialize) -> Result<Vec<u8>> {
    let syntax = Syntax { dialect: Dialect::Standard, ..settings.syntax() };
    let mut writer = WriterBuilder::new().delimiter(syntax.delimiter).from_writer(Vec::new());
    writer.serialize(record)?;
    let mut rows = writer.into_inner()?;
    rows.truncate(syntax.end_of_row(&rows).map_or(0, |end| end + 1));
    Ok(rows)
}

impl Quoting {
    fn write(&self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<()> {
        let (start, mut builder) = (out.len(), WriterBuilder::new());
        builder.delimiter(self.syntax.delimiter).has_headers(false).quote_style(QuoteStyle::Never);
        let mut writer = builder.buffer_capacity(256).from_writer(&mut *out);
        writer.serialize(Spelled::new(record, self)).map_err(unwritable)?;
        writer.flush()?;
        drop(writer);
        out.pop();
        // The crate gives a lone empty cell quotes of its own.
        if out[start..] == *b"\"\"" && !self.has_written_text.get() {
            out.truncate(start);
        }
        Ok(())
    }

    fn spell<'a>(&self, text: &'a str, is_optional: bool) -> Result<Cow<'a, str>, String> {
        let Syntax { delimiter, dialect, .. } = self.syntax;
        let ends_cell = |byte| byte == delimiter || byte == b'\n' || byte == b'\r';
        if dialect == Dialect::Hive {
            if text == HIVE_NULL || text.bytes().any(ends_cell) {
                let text = excerpt(text);
                return Err(format!("Hive's text has no quotes, and so cannot hold `{text}`"));
            }
            return Ok(text.into());
        }
        let text = match self.guards_formulas
            && text.trim_start_matches(' ').starts_with(FORMULA_STARTS)
        {
            true => Cow::from(format!("'{text}")),
            false => Cow::from(text),
        };
        let looks_blank =
            text.trim_ascii().is_empty() && (is_optional || self.quotes_empty || !text.is_empty());
        let needs_quotes = looks_blank || text.bytes().any(|it| ends_cell(it) || it == b'"');
        let escape = if dialect == Dialect::Spark { '\\' } else { '"' };
        Ok(if needs_quotes { quoted(&text, escape).into() } else { text })
    }
}

/// `text` between quotes, with `escape` before each quote and before itself.
fn quoted(text: &str, escape: char) -> String {
    let mut cell = String::with_capacity(text.len() + 8);
    let mut start = 0;
    cell.push('"');
    for at in memchr2_iter(b'"', escape as u8, text.as_bytes()) {
        cell.push_str(&text[std::mem::replace(&mut start, at)..at]);
        cell.push(escape);
    }
    cell.push_str(&text[start..]);
    cell.push('"');
    cell
}

impl Spelling for &Quoting {
    fn text<S: Serializer>(self, text: &str, is_optional: bool, to: S) -> Result<S::Ok, S::Error> {
        let cell = self.spell(text, is_optional).map_err(S::Error::custom)?;
        self.has_written_text.set(self.has_written_text.get() || !cell.is_empty());
        to.serialize_str(&cell)
    }

    fn bytes<S: Serializer>(
        self,
        bytes: &[u8],
        is_optional: bool,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let no_text = |_| S::Error::custom("CSV cannot hold bytes that are not UTF-8");
        self.text(str::from_utf8(bytes).map_err(no_text)?, is_optional, to)
    }

    fn time(self, time: impl FnOnce() -> Option<Timestamp>) -> Option<String> {
        match self.syntax.dialect {
            Dialect::Standard if !self.guards_formulas => None,
            Dialect::Spark => Some(as_sql_time(time()?)?.replace(' ', "T") + "Z"),
            _ => as_sql_time(time()?),
        }
    }

    fn none<S: Serializer>(self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(if self.syntax.dialect == Dialect::Hive { HIVE_NULL } else { "" })
    }
}
