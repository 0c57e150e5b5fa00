//! Turns a row into a record.

use std::iter;
use std::marker::PhantomData;

use encoding_rs::Encoding;
use yarnflow_dataflow::{Data, Result};

use super::Settings;
use super::layout::Layout;
use super::row::Row;
use super::syntax::{Dialect, HIVE_NULL, Syntax};
use crate::format::Rows;
use crate::format::shape::{Field, Shape};
use crate::format::value::{Cell, Origin, ValueError, excerpt};

/// Decodes the rows of one file, or messages.
#[derive(Debug, Clone)]
pub struct Decoder<T> {
    settings: Settings,
    syntax: Syntax,
    /// How many columns the file's header has.
    header_width: Option<usize>,
    /// Whether `""` is blank in this file, and not empty text.
    quotes_all: bool,
    /// The columns, under the names of their fields where they have any. With a header, those of
    /// `partitions` come last.
    names: Vec<String>,
    /// The values that the file's directories give, by their places in `names`.
    partitions: Vec<(usize, Option<String>)>,
    /// The columns whose fields have refused a cell of white space or `""`, and so take no text.
    /// There such a cell is blank.
    takes_no_text: Vec<bool>,
    /// The text of the current row's cells, and where each ends in it.
    text: String,
    cells: Vec<(usize, Origin)>,
    records: PhantomData<fn() -> T>,
}

impl<T: Data> Decoder<T> {
    /// A decoder for cells in the order of the fields.
    pub(super) fn new(settings: &Settings, partitions: Vec<(Field, Option<String>)>) -> Self {
        let mut names = Vec::from_iter(settings.fields.iter().map(|field| field.name.to_owned()));
        if names.is_empty() {
            names.extend(partitions.iter().map(|(field, _)| field.name.to_owned()));
        }
        let place = |(field, value): (Field, _)| {
            Some((names.iter().position(|name| name == field.name)?, value))
        };
        let mut partitions = Vec::from_iter(partitions.into_iter().filter_map(place));
        partitions.sort();
        Self {
            settings: settings.clone(),
            syntax: settings.syntax(),
            header_width: None,
            quotes_all: false,
            names,
            partitions,
            takes_no_text: Vec::new(),
            text: String::new(),
            cells: Vec::new(),
            records: PhantomData,
        }
    }

    fn adopt(&mut self, header: &[String]) {
        let columns: Vec<_> = header.iter().map(String::as_str).collect();
        let fields = Field::for_columns(&self.settings.fields, &columns);
        let names = iter::zip(fields, columns).map(|(field, name)| field.map_or(name, |f| f.name));
        let mut names = Vec::from_iter(names.map(String::from));
        self.partitions.retain(|(place, _)| !names.contains(&self.names[*place]));
        for (place, _) in &mut self.partitions {
            names.push(self.names[*place].clone());
            *place = names.len() - 1;
        }
        (self.header_width, self.names) = (Some(header.len()), names);
    }

    /// Whether `names` tells each column's place. Without a header, aliases hide that.
    fn knows_places(&self) -> bool {
        self.header_width.is_some() || self.settings.fields.len() == self.settings.positions
    }

    /// How many cells a row has, unless it may have any number.
    fn width(&self) -> Option<usize> {
        // Hive and Spark never write a partition's column.
        let omitted =
            if self.syntax.dialect == Dialect::Standard { 0 } else { self.partitions.len() };
        self.header_width.or_else(|| Some(self.settings.width()?.saturating_sub(omitted)))
    }

    pub(super) fn decode(&mut self, row: &str) -> Result<T> {
        let width = self.width();
        let (count, has_excess) = self.cut(row, width)?;
        let is_short = width.is_some_and(|width| count < width);
        if has_excess || (is_short && self.header_width.is_some()) {
            return Err(self.miscount(count, row).into());
        }
        // Hive leaves its files as they are when a table gains columns, and reads those as null.
        // A lone cell is likelier a whole row with another delimiter.
        if is_short && count > 1 && self.syntax.dialect == Dialect::Hive {
            self.cells.resize(width.unwrap_or(count), (self.text.len(), Origin::Null));
            self.add_partitions();
            match self.deserialize().or_else(|mismatch| self.retry_with_blanks(mismatch)) {
                Ok(record) => return Ok(record),
                Err(_) => self.cut(row, width)?,
            };
        }
        let adds_partitions = self.add_partitions();
        self.deserialize().or_else(|mismatch| self.retry_with_blanks(mismatch)).or_else(
            |mismatch| {
                if is_short && !adds_partitions {
                    Err(self.miscount(count, row).into())
                } else if !mismatch.is_about_names() {
                    Err(mismatch.into())
                } else if self.drop_partition(mismatch.repeated()) {
                    self.decode(row)
                } else {
                    Err(format!("{mismatch}; the columns are `{}`", excerpt(&self.names.join(",")))
                        .into())
                }
            },
        )
    }

    /// A row of empty cells is a record if each field can be `None`. Otherwise it is a gap between
    /// records, such as spreadsheets leave.
    #[cold]
    fn decode_blank(&mut self, row: &str) -> Option<T> {
        let width = self.width();
        let (count, _) = self.cut(row, width).ok()?;
        if !self.text.is_empty() || width.is_some_and(|width| count != width) {
            return None;
        }
        self.cells.fill((0, Origin::Null));
        self.add_partitions();
        self.deserialize().ok()
    }

    /// Forgets the partition of this name, whose field the header has under an alias.
    fn drop_partition(&mut self, name: Option<&str>) -> bool {
        let is_named = |(place, _): &(usize, _)| Some(&*self.names[*place]) == name;
        let Some(index) = self.partitions.iter().position(is_named) else { return false };
        self.names.remove(self.partitions.remove(index).0);
        self.partitions[index..].iter_mut().for_each(|(place, _)| *place -= 1);
        true
    }

    /// Keeps up to `width` cells. Returns how many there are, and whether any further one has text.
    fn cut(&mut self, row: &str, width: Option<usize>) -> Result<(usize, bool)> {
        let Self { text, cells, syntax, settings, quotes_all, .. } = self;
        let (mut count, mut has_excess) = (0, false);
        text.clear();
        cells.clear();
        syntax.cells(row, |cell, is_quoted| {
            count += 1;
            if width.is_some_and(|width| count > width) {
                has_excess |= !cell.trim().is_empty();
                return;
            }
            let cell = if settings.trim && !is_quoted { cell.trim() } else { cell };
            let origin = match syntax.dialect {
                Dialect::Hive if cell == HIVE_NULL => Origin::Null,
                Dialect::Standard | Dialect::Spark
                    if cell.is_empty() && (!is_quoted || *quotes_all) =>
                {
                    Origin::Blank
                }
                Dialect::Standard => Origin::Text,
                // No person's locale has touched these.
                _ => Origin::Number,
            };
            text.push_str(cell);
            cells.push((text.len(), origin));
        })?;
        Ok((count, has_excess))
    }

    /// Adds the directories' values if the row lacks just those, and returns whether it does.
    #[inline]
    fn add_partitions(&mut self) -> bool {
        if self.cells.len() + self.partitions.len() != self.names.len() || !self.knows_places() {
            return false;
        }
        for (place, value) in &self.partitions {
            let start = place.checked_sub(1).map_or(0, |before| self.cells[before].0);
            let Cell { text, origin } = Cell::label(value.as_deref());
            self.text.insert_str(start, text);
            self.cells.insert(*place, (start, origin));
            self.cells[*place..].iter_mut().for_each(|(end, _)| *end += text.len());
        }
        true
    }

    #[inline]
    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut start = 0;
        self.cells.iter().enumerate().map(move |(place, &(end, origin))| {
            let text = &self.text[std::mem::replace(&mut start, end)..end];
            let is_blank = self.takes_no_text.get(place) == Some(&true) && text.trim().is_empty();
            Cell { text, origin: if is_blank { Origin::Blank } else { origin } }
        })
    }

    #[inline]
    fn deserialize(&self) -> Result<T, ValueError> {
        let names = if self.knows_places() { &self.names[..] } else { &[] };
        T::deserialize(Row { cells: self.cells(), names, has_header: self.header_width.is_some() })
    }

    /// Takes the cell that does not fit as a blank, if it is `""` or white space.
    #[cold]
    fn retry_with_blanks(&mut self, mismatch: ValueError) -> Result<T, ValueError> {
        let is_empty = |cell: Cell<'_>| {
            matches!(cell.origin, Origin::Text | Origin::Number) && cell.text.trim().is_empty()
        };
        let place = mismatch.position().or((self.settings.shape == Shape::Other).then_some(0));
        let Some(place) = place.filter(|place| self.cells().nth(*place).is_some_and(is_empty))
        else {
            return Err(mismatch);
        };
        self.takes_no_text.resize(self.takes_no_text.len().max(place + 1), false);
        self.takes_no_text[place] = true;
        let outcome = self.deserialize().or_else(|mismatch| self.retry_with_blanks(mismatch));
        self.takes_no_text[place] = outcome.is_ok();
        outcome
    }

    fn miscount(&self, count: usize, row: &str) -> String {
        let delimiter = char::from(self.syntax.delimiter).escape_debug().to_string();
        let width = self.width().unwrap_or(1);
        let mut names = self.names.clone();
        for (place, _) in self.partitions.iter().rev().take(names.len().saturating_sub(width)) {
            names.remove(*place);
        }
        let expected = match names.get(..width).filter(|_| self.knows_places()) {
            Some(columns) => format!("{width} (`{}`)", excerpt(&columns.join(","))),
            None => width.to_string(),
        };
        format!(
            "`{}` has the wrong number of cells between `{delimiter}`s: {count}, not {expected}",
            excerpt(row)
        )
    }
}

impl<T: Data> Rows for Decoder<T> {
    type Record = T;

    /// Only the bytes before a line break tell whether it is between quotes.
    const SEEKS: bool = false;

    fn begin(&mut self, head: &[u8], is_whole: bool, encoding: &'static Encoding) -> Result<usize> {
        let Layout { syntax, header, is_padded, quotes_all, preamble } =
            Layout::find(&self.settings, head, is_whole, encoding)?;
        (self.syntax, self.quotes_all) = (syntax, quotes_all);
        self.settings.trim |= is_padded;
        if let Some(header) = header {
            self.adopt(&header);
        }
        Ok(preamble)
    }

    fn newline(&self) -> u8 {
        self.syntax.newline
    }

    fn end_of_row(&self, bytes: &[u8]) -> Option<usize> {
        self.syntax.end_of_row(bytes)
    }

    fn parse(&mut self, row: &str) -> Result<Option<T>> {
        if self.syntax.is_blank(row.as_bytes()) {
            return Ok(self.decode_blank(row));
        }
        self.decode(row).map(Some)
    }
}
