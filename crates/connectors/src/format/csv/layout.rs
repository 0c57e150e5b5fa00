//! Finds a file's delimiter and header, from its first bytes.

use std::cmp::Reverse;
use std::iter;

use encoding_rs::Encoding;
use yarnflow_dataflow::Result;

use super::syntax::{Dialect, Syntax};
use super::{Header, Settings};
use crate::format::BOM;
use crate::format::shape::{Field, Shape};
use crate::format::value::excerpt;

/// Those that are tried, in the order in which they win a tie.
const DELIMITERS: [u8; 4] = *b",;\t|";
/// Among how many rows that are not blank the header is looked for.
const MAX_HEADER_ROW: usize = 20;

/// How one file is laid out.
pub(super) struct Layout {
    pub(super) syntax: Syntax,
    pub(super) header: Option<Vec<String>>,
    /// Whether the header has a space after each delimiter, as the rows then do.
    pub(super) is_padded: bool,
    /// Whether each cell of the header and of the first rows has quotes, as even blank ones then do.
    pub(super) quotes_all: bool,
    /// How many bytes come before the first record.
    pub(super) preamble: usize,
}

/// One of the first rows, as one delimiter cuts it.
struct Row {
    syntax: Syntax,
    /// Without white space around them, or empty ones at the end.
    cells: Vec<String>,
    is_padded: bool,
    quotes_all: bool,
    /// Where the next row starts.
    end: usize,
    /// The most cells with text that a row above it has.
    widest_above: usize,
}

impl Layout {
    /// `head` is the start of a file, or with `is_whole` all of it.
    pub(super) fn find(
        settings: &Settings,
        head: &[u8],
        is_whole: bool,
        encoding: &'static Encoding,
    ) -> Result<Self> {
        let dialect = settings.dialect;
        let newline = newline_of(head, dialect);
        let delimiters = settings.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let syntaxes = delimiters.iter().map(|&delimiter| Syntax { delimiter, newline, dialect });
        let readings: Vec<_> =
            syntaxes.map(|syntax| first_rows(syntax, head, is_whole, encoding)).collect();
        let firsts = || readings.iter().filter_map(|rows| rows.first());
        let plain = |syntax| Self {
            syntax,
            header: None,
            is_padded: false,
            quotes_all: false,
            preamble: 0,
        };

        let header = match (settings.header, settings.shape) {
            (Header::Absent, _) => None,
            (_, Shape::Struct(_)) => header_of_struct(settings, readings.iter().flatten()),
            (Header::Optional, _) => None,
            (Header::Required, _) => firsts().min_by_key(|row| Reverse(row.cells.len())),
        };
        if let Some(row) = header {
            let header = Some(row.cells.clone());
            let is_from_header =
                |it: &&Row| it.syntax.delimiter == row.syntax.delimiter && it.end >= row.end;
            return Ok(Self {
                syntax: row.syntax,
                header,
                is_padded: row.is_padded,
                quotes_all: readings
                    .iter()
                    .flatten()
                    .filter(is_from_header)
                    .all(|it| it.quotes_all),
                preamble: row.end,
            });
        }
        let is_empty = is_whole && readings.iter().any(Vec::is_empty);
        if settings.header == Header::Required && !is_empty {
            return Err(no_header(settings, head).into());
        }
        let width = settings.width().filter(|width| *width > 1);
        let fitting = firsts().find(|row| row.cells.len() > 1 && width >= Some(row.cells.len()));
        let exact = firsts().find(|row| width == Some(row.cells.len()));
        // Where only blank rows came, they are blank by the right delimiter.
        let blank = iter::zip(delimiters, &readings).find(|(_, rows)| is_empty && rows.is_empty());
        let delimiter = blank.map_or(delimiters[0], |(delimiter, _)| *delimiter);
        Ok(plain(
            exact.or(fitting).map_or(Syntax { delimiter, newline, dialect }, |row| row.syntax),
        ))
    }
}

/// CR if the first line break outside quotes is one alone, and otherwise LF.
fn newline_of(head: &[u8], dialect: Dialect) -> u8 {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let first = head.iter().position(|byte| {
        is_quoted ^= *byte == b'"' && !is_escaped && dialect != Dialect::Hive;
        is_escaped = *byte == b'\\' && !is_escaped && is_quoted && dialect == Dialect::Spark;
        !is_quoted && matches!(byte, b'\r' | b'\n')
    });
    let ends_with_lf = match first {
        Some(first) => head[first..].iter().find(|byte| **byte != b'\r') == Some(&b'\n'),
        None => head.contains(&b'\n') || !head.contains(&b'\r'),
    };
    if ends_with_lf { b'\n' } else { b'\r' }
}

/// The first row that names the most fields. A title has fewer cells than the header below it, so
/// records are not mistaken for one.
fn header_of_struct<'a>(
    settings: &Settings,
    rows: impl Iterator<Item = &'a Row>,
) -> Option<&'a Row> {
    let named = |row: &Row| {
        let cells: Vec<_> = row.cells.iter().map(String::as_str).collect();
        Field::for_columns(&settings.fields, &cells).iter().flatten().count()
    };
    // Where there may be no header, a record that happens to hold a field's name is none.
    let least = |row: &Row| match (settings.header, row.widest_above) {
        (Header::Required, 0) => 1,
        (Header::Required, _) => settings.positions.min(2),
        _ => row.width() / 2 + 1,
    };
    rows.filter(|row| row.widest_above < row.width() && named(row) >= least(row))
        .min_by_key(|row| (Reverse(named(row)), row.end))
}

fn no_header(settings: &Settings, head: &[u8]) -> String {
    let head = String::from_utf8_lossy(head);
    format!(
        "it has no header for the columns `{}`, and starts with `{}`; \
         for a file that has none, call `without_header`",
        Field::list(&settings.fields),
        excerpt(head.trim_start_matches(BOM).trim_start().lines().next().unwrap_or_default()),
    )
}

fn first_rows(
    syntax: Syntax,
    head: &[u8],
    is_whole: bool,
    encoding: &'static Encoding,
) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut start = if head.starts_with(BOM.as_bytes()) { BOM.len() } else { 0 };
    let mut widest_above = 0;
    while start < head.len() && rows.len() < MAX_HEADER_ROW {
        let rest = &head[start..];
        let Some(length) = syntax.end_of_row(rest).or(is_whole.then_some(rest.len())) else {
            break;
        };
        start = head.len().min(start + length + 1);
        let (text, mut cells) =
            (encoding.decode_without_bom_handling(&rest[..length]).0, Vec::new());
        let mut gaps = text.split(char::from(syntax.delimiter)).skip(1).peekable();
        let is_padded = gaps.peek().is_some() && gaps.all(|rest| rest.starts_with(' '));
        let mut quotes_all = true;
        let take = |cell: &str, is_quoted| {
            cells.push(cell.trim().to_owned());
            quotes_all &= is_quoted;
        };
        if syntax.cells(&text, take).is_err() {
            cells = vec![text.into_owned()];
        }
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if !cells.is_empty() {
            let row = Row { syntax, cells, is_padded, quotes_all, end: start, widest_above };
            widest_above = widest_above.max(row.width());
            rows.push(row);
        }
    }
    rows
}

impl Row {
    /// How many cells have text.
    fn width(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}
