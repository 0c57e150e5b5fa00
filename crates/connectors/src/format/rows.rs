//! Cuts a text file into rows, a chunk at a time.
//!
//! A row belongs to the split in which it starts, so any cuts give the same rows.

use std::io::{BufRead, BufReader, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memchr_iter, memrchr};
use yarnflow_core::{Failure, describe};
use yarnflow_dataflow::{Error, Progress, Result};
use yarnflow_storage::Storage;

use super::{FileReader, Undecodable, decode_text};
use crate::error::{FileError, MAX_RECORD_BYTES};
use crate::input;
use crate::input::{Compression, FileSplit};

/// Small enough that a chunk is still in the processor's cache when its rows are copied out.
pub(crate) const CHUNK_BYTES: usize = 64 << 10;
pub(crate) const BOM: &str = "\u{feff}";

/// A format of text, in which each record ends with a line break.
pub trait Rows: 'static {
    type Record;

    /// Whether every line break ends a row, so that a reader can start anywhere.
    const SEEKS: bool = true;

    /// Sees the first chunk of a file, and says how many of its bytes come before the records.
    fn begin(&mut self, head: &[u8], _is_whole: bool, _: &'static Encoding) -> Result<usize> {
        check_line_breaks(head).map(|()| 0)
    }

    /// The byte that ends a line. A CR before it is dropped.
    fn newline(&self) -> u8 {
        b'\n'
    }

    /// The index of the byte that ends the first row.
    #[inline]
    fn end_of_row(&self, bytes: &[u8]) -> Option<usize> {
        memchr(b'\n', bytes)
    }

    /// The row's record, unless it is blank.
    fn parse(&mut self, row: &str) -> Result<Option<Self::Record>>;
}

/// Refuses a file that would pass for one long line.
pub(crate) fn check_line_breaks(head: &[u8]) -> Result<()> {
    if !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') {
        return Err("its lines end with CR alone; save it with LF or CRLF".into());
    }
    Ok(())
}

/// Whether the `last` row of a file has a quote that is never closed, and further lines after it.
fn swallows_lines(rows: &impl Rows, last: &[u8]) -> bool {
    let newline = rows.newline();
    last.trim_ascii_end().contains(&newline)
        && rows.end_of_row(&[last, &[newline]].concat()).is_none()
}

/// How far a file's text goes, in decompressed bytes.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    /// Up to the line break that ends the last row which has one.
    pub(crate) whole_rows: u64,
    pub(crate) all: u64,
}

/// Reads the rows of a [`FileSplit`].
pub struct RowReader<R> {
    rows: R,
    split: FileSplit,
    /// Rows are found before they are decoded, so it must spell line breaks as ASCII does.
    encoding: &'static Encoding,
    input: Box<dyn Read>,
    /// The first `filled` bytes have been read and not yet used.
    buffer: Vec<u8>,
    filled: usize,
    /// Whether the file has no bytes after those.
    is_at_end: bool,
    /// Whether the last read has stopped at its limit. Otherwise the buffer holds no whole row.
    has_rows_left: bool,
    /// Where in the file the buffer starts. Rows that start before the split are passed over.
    offset: u64,
    has_begun: bool,
    has_ended: bool,
    lines: LineCount,
}

/// The lines before a reader's buffer.
struct LineCount {
    storage: Storage,
    /// How many bytes at the file's start the reader has jumped over. Only a message needs their
    /// lines to be counted.
    uncounted: u64,
    counted: u64,
}

impl<R: Rows> RowReader<R> {
    pub(crate) fn open(
        rows: R,
        storage: &Storage,
        split: FileSplit,
        encoding: &'static Encoding,
    ) -> Result<Self> {
        let seeks = R::SEEKS && Compression::of(&split.path).is_none();
        // A line break in the byte before the split tells that a row starts with it.
        let offset = if seeks { split.start.saturating_sub(1) } else { 0 };
        Ok(Self {
            rows,
            encoding,
            input: input::open(storage, &split, offset)?,
            buffer: Vec::new(),
            filled: 0,
            is_at_end: false,
            has_rows_left: false,
            offset,
            has_begun: offset > 0,
            has_ended: split.start >= split.end,
            lines: LineCount { storage: storage.clone(), uncounted: offset, counted: 0 },
            split,
        })
    }

    /// Reads a chunk, and returns whether the file has ended.
    fn fill(&mut self) -> Result<bool> {
        // Larger steps through a long row, which is searched again after each.
        let end = self.filled + CHUNK_BYTES.max(self.filled / 8);
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        while self.filled < end {
            match self.input.read(&mut self.buffer[self.filled..end]) {
                Ok(0) => return Ok(true),
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    return Err(error.downcast::<Failure>().map_or_else(Error::from, Error::from));
                }
            }
        }
        Ok(false)
    }

    fn begin(&mut self, is_whole: bool) -> Result<()> {
        let (path, head) = (&self.split.path, &self.buffer[..self.filled]);
        input::check_signature(path, head).map_err(FileError::unrecoverable)?;
        let preamble = match self.encoding != UTF_8 && head.starts_with(BOM.as_bytes()) {
            true => Err(format!("it is marked as UTF-8, not {}", self.encoding.name()).into()),
            false => self.rows.begin(head, is_whole, self.encoding),
        };
        let preamble = preamble.map_err(|error| {
            FileError::Unreadable { path: path.clone(), reason: describe(&*error) }.unrecoverable()
        })?;
        self.has_begun = true;
        self.consume(preamble);
        Ok(())
    }

    fn check_row_length(&mut self) -> Result<()> {
        if self.filled > BOM.len() + MAX_RECORD_BYTES + "\r".len() {
            return Err(self.lines.too_long(&self.split, self.rows.newline(), &[]));
        }
        Ok(())
    }

    fn consume(&mut self, length: usize) {
        self.lines.counted +=
            memchr_iter(self.rows.newline(), &self.buffer[..length]).count() as u64;
        self.buffer.copy_within(length..self.filled, 0);
        self.filled -= length;
        self.offset += length as u64;
        // Give back what a very long row took.
        if length > 0 && self.buffer.len() > 16 * CHUNK_BYTES {
            self.buffer = self.buffer[..self.filled].to_vec();
        }
    }

    /// Hands over up to `limit` of the whole rows in the buffer, and returns how many bytes they took.
    fn take_rows(
        &mut self,
        mut limit: usize,
        mut take: impl FnMut(Result<R::Record, Undecodable>) -> Result<()>,
    ) -> Result<usize> {
        let at_end = self.is_at_end;
        let Self { rows, split, lines, offset, encoding, .. } = self;
        let (mut bytes, newline) = (&self.buffer[..self.filled], rows.newline());
        if !at_end {
            bytes = &bytes[..memrchr(newline, bytes).map_or(0, |last| last + 1)];
        }
        let within =
            |position: u64| position.saturating_sub(*offset).min(bytes.len() as u64) as usize;
        let (first, end) = (within(split.start), within(split.end));
        // One check of the chunk is much quicker than one of each row.
        let checked = (first < end && *encoding == UTF_8)
            .then(|| simdutf8::basic::from_utf8(bytes).ok())
            .flatten();

        let mut start = 0;
        let mut from =
            if *offset == 0 && bytes.starts_with(BOM.as_bytes()) { BOM.len() } else { 0 };
        while start < end && from < bytes.len() && limit > 0 {
            let (to, next) = match rows.end_of_row(&bytes[from..]).map(|length| from + length) {
                Some(to) => (to - usize::from(bytes[from..to].ends_with(b"\r")), to + 1),
                None if at_end && swallows_lines(rows, &bytes[from..]) => {
                    let line = lines.number(split, newline, &bytes[..start])?;
                    let reason =
                        format!("in the row that starts in line {line}, a quote is never closed");
                    return Err(
                        FileError::Unreadable { path: split.path.clone(), reason }.unrecoverable()
                    );
                }
                None if at_end => (bytes.len(), bytes.len()),
                None => break,
            };
            if to - from > MAX_RECORD_BYTES {
                return Err(lines.too_long(split, newline, &bytes[..start]));
            }
            if start >= first {
                limit -= 1;
                let record = match checked {
                    Some(all) => rows.parse(&all[from..to]),
                    None => {
                        decode_text(&bytes[from..to], encoding).and_then(|row| rows.parse(&row))
                    }
                };
                match record {
                    Ok(Some(record)) => take(Ok(record))?,
                    Ok(None) => limit += 1,
                    Err(error) => {
                        let line = lines.number(split, newline, &bytes[..start])?;
                        let origin = format_args!("line {line} of {}", split.path);
                        let mut input = Undecodable::new(origin, &*error, &bytes[from..to]);
                        input.text = encoding.decode_without_bom_handling(&input.bytes).0.into();
                        take(Err(input))?;
                    }
                }
            }
            (start, from) = (next, next);
        }
        self.has_rows_left = limit == 0 && start < bytes.len();
        Ok(start)
    }
}

impl<R: Rows> FileReader for RowReader<R> {
    type Record = R::Record;

    fn read(
        &mut self,
        limit: usize,
        take: impl FnMut(Result<R::Record, Undecodable>) -> Result<()>,
    ) -> Result<Progress> {
        if !self.has_ended {
            if !self.has_rows_left {
                self.is_at_end = self.fill()?;
            }
            if !self.has_begun {
                self.begin(self.is_at_end)?;
            }
            let used = self.take_rows(limit, take)?;
            self.consume(used);
            self.has_ended = self.is_at_end && !self.has_rows_left || self.offset >= self.split.end;
        }
        if self.has_ended {
            return Ok(Progress::End);
        }
        if !self.has_rows_left {
            self.check_row_length()?;
        }
        Ok(Progress::More)
    }

    fn remainder(&self) -> FileSplit {
        let start = if self.has_ended { self.split.end } else { self.split.start.max(self.offset) };
        FileSplit { start, ..self.split.clone() }
    }

    fn measure(mut self) -> Result<Option<Extent>> {
        loop {
            let at_end = self.fill()?;
            if !self.has_begun {
                self.begin(at_end)?;
            }
            let mut whole = 0;
            while let Some(length) = self.rows.end_of_row(&self.buffer[whole..self.filled]) {
                whole += length + 1;
            }
            self.consume(whole);
            if at_end {
                let all = self.offset + self.filled as u64;
                return Ok(Some(Extent { whole_rows: self.offset, all }));
            }
            self.check_row_length()?;
        }
    }
}

impl LineCount {
    /// The number of the line that follows `buffered`, the first bytes of the buffer.
    #[cold]
    fn number(&mut self, split: &FileSplit, newline: u8, buffered: &[u8]) -> Result<u64> {
        if self.uncounted > 0 {
            let jumped = input::open(&self.storage, split, 0)?.take(self.uncounted);
            let mut jumped = BufReader::with_capacity(CHUNK_BYTES, jumped);
            while let chunk @ [_, ..] = jumped.fill_buf()? {
                let length = chunk.len();
                self.counted += memchr_iter(newline, chunk).count() as u64;
                jumped.consume(length);
            }
            self.uncounted = 0;
        }
        Ok(self.counted + memchr_iter(newline, buffered).count() as u64 + 1)
    }

    #[cold]
    fn too_long(&mut self, split: &FileSplit, newline: u8, buffered: &[u8]) -> Error {
        match self.number(split, newline, buffered) {
            Ok(line) => FileError::TooLong { path: split.path.clone(), line }.unrecoverable(),
            Err(error) => error,
        }
    }
}
