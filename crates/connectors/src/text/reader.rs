//! Turns the bytes of a split into lines, a chunk at a time.

use std::io::{ErrorKind, Read};

use memchr::{memchr, memchr_iter, memrchr};
use yarnflow_dataflow::{Progress, Result, SplitReader};
use yarnflow_storage::{BlockingReader, Storage};

use super::split::TextSplit;
use crate::error::FileError;

/// The longest line, without its terminator.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
/// Small enough that a chunk is still in the processor's cache when its lines are copied out.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
const BOM: &str = "\u{feff}";

/// Reads the lines of a [`TextSplit`].
pub struct LineReader {
    /// What remains to be returned.
    split: TextSplit,
    input: BlockingReader,
    /// The first `filled` bytes have been read and not yet used. Between calls they hold no LF.
    buffer: Vec<u8>,
    filled: usize,
    /// Where in the file the buffer starts: at `split.start` once a line is known to start there,
    /// and until then one byte earlier, where an LF would say so.
    offset: u64,
}

impl LineReader {
    pub(super) fn open(storage: &Storage, split: TextSplit) -> Result<Self, FileError> {
        let offset = split.start.saturating_sub(1);
        let input = storage.open_blocking(&split.path, offset..split.file_length)?;
        Ok(Self { split, input, buffer: Vec::new(), filled: 0, offset })
    }

    fn unread(&self) -> u64 {
        self.split.file_length.saturating_sub(self.offset + self.filled as u64)
    }

    fn read_chunk(&mut self) -> Result<()> {
        let end = self.filled + self.unread().min(CHUNK_BYTES as u64) as usize;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        match self.input.read_exact(&mut self.buffer[self.filled..end]) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                let (path, length) = (self.split.path.clone(), self.split.file_length);
                return Err(FileError::Shrunk { path, length }.into());
            }
            result => result?,
        }
        self.filled = end;
        Ok(())
    }

    fn consume(&mut self, length: usize) {
        self.buffer.copy_within(length..self.filled, 0);
        self.filled -= length;
        self.offset += length as u64;
        self.split.start = self.offset;
        // Give back what a very long line took.
        if self.buffer.len() > 16 * CHUNK_BYTES {
            self.buffer = self.buffer[..self.filled].to_vec();
        }
    }

    /// Drops the rest of a line that started in an earlier split.
    fn skip_to_line(&mut self) {
        match memchr(b'\n', &self.buffer[..self.filled]) {
            Some(newline) => self.consume(newline + 1),
            None => {
                self.consume(self.filled);
                self.split.start += 1;
            }
        }
    }

    /// How many buffered bytes are complete lines of this split. The first `searched` hold no LF.
    fn complete_bytes(&self, searched: usize) -> usize {
        let bytes = &self.buffer[..self.filled];
        // The split's last line is the one that holds its last byte.
        let last_byte = (self.split.end - 1 - self.offset).min(bytes.len() as u64) as usize;
        let from = last_byte.max(searched);
        match memchr(b'\n', &bytes[from..]) {
            Some(newline) => from + newline + 1,
            None if self.unread() == 0 => bytes.len(),
            None => memrchr(b'\n', &bytes[searched..]).map_or(0, |newline| searched + newline + 1),
        }
    }

    fn take_lines(&mut self, length: usize, lines: &mut Vec<String>) -> Result<(), FileError> {
        let text = simdutf8::compat::from_utf8(&self.buffer[..length]).map_err(|error| {
            let offset = self.offset + error.valid_up_to() as u64;
            FileError::NotUtf8 { path: self.split.path.clone(), offset }
        })?;
        let text = text.strip_prefix(BOM).filter(|_| self.offset == 0).unwrap_or(text);
        let first = lines.len();
        let mut start = 0;
        for newline in memchr_iter(b'\n', text.as_bytes()) {
            let line = &text[start..newline];
            lines.push(line.strip_suffix('\r').unwrap_or(line).to_owned());
            start = newline + 1;
        }
        if start < text.len() {
            lines.push(text[start..].to_owned());
        }
        // All other lines lie within one chunk.
        if lines.get(first).is_some_and(|line| line.len() > MAX_LINE_BYTES) {
            return Err(self.line_too_long());
        }
        self.consume(length);
        Ok(())
    }

    fn line_too_long(&self) -> FileError {
        FileError::LineTooLong { path: self.split.path.clone(), offset: self.offset }
    }

    fn progress(&self) -> Progress {
        if self.split.start < self.split.end { Progress::More } else { Progress::End }
    }
}

impl SplitReader for LineReader {
    type Record = String;
    type Split = TextSplit;

    fn read(&mut self, lines: &mut Vec<String>) -> Result<Progress> {
        if self.progress() == Progress::End {
            return Ok(Progress::End);
        }
        let searched = self.filled;
        self.read_chunk()?;
        if self.offset < self.split.start {
            self.skip_to_line();
        }
        if self.offset == self.split.start && self.progress() == Progress::More {
            match self.complete_bytes(searched) {
                0 if self.filled > BOM.len() + MAX_LINE_BYTES + "\r".len() => {
                    return Err(self.line_too_long().into());
                }
                0 => {}
                length => self.take_lines(length, lines)?,
            }
        }
        Ok(self.progress())
    }

    fn remainder(&self) -> TextSplit {
        TextSplit { start: self.split.start.min(self.split.end), ..self.split.clone() }
    }
}
