//! The formats that give bytes no structure.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr;
use yarnflow_dataflow::Result;
use yarnflow_storage::{BlockingWriter, Storage};

use super::files::push_row;
use super::value::excerpt;
use super::{Decode, Encode, Format, ReadFormat, RowReader, Rows, WriteFormat};
use crate::input::FileSplit;

/// Text. It reads a `String`, and writes any record's [`Display`] form, with nothing escaped.
///
/// In a file, each record is a line, so one that holds an LF fails the job.
#[derive(Debug, Default, Clone, Copy)]
pub struct Utf8;

impl Format for Utf8 {
    type Record = String;
}

impl Decode for Utf8 {
    fn decode(&mut self, bytes: &[u8]) -> Result<String> {
        Ok(text(bytes)?.to_owned())
    }
}

impl<T: Display> Encode<T> for Utf8 {
    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        write!(Appending(out), "{record}")
            .map_err(|_| "the `Display` implementation of a record failed".into())
    }
}

impl Rows for Utf8 {
    type Record = String;

    #[inline]
    fn parse(&mut self, line: &str) -> Result<Option<String>> {
        Ok(Some(line.to_owned()))
    }
}

impl ReadFormat for Utf8 {
    const SOURCE_NAME: &'static str = "read_text";
    type Reader = RowReader<Self>;

    fn open(
        &self,
        storage: &Storage,
        split: FileSplit,
        encoding: &'static Encoding,
    ) -> Result<Self::Reader> {
        RowReader::open(Self, storage, split, encoding)
    }
}

impl<T: Display> WriteFormat<T> for Utf8 {
    const SINK_NAME: &'static str = "write_lines";
    type Buffer = Vec<u8>;
    type File = BlockingWriter;

    fn extension(&self) -> &'static str {
        ""
    }

    fn push(&mut self, record: T, lines: &mut Vec<u8>) -> Result<usize> {
        let length = push_row(self, &record, lines)?;
        let line = &lines[lines.len() - length..lines.len() - 1];
        if memchr(b'\n', line).is_some() || line.ends_with(b"\r") {
            let message = format!(
                "the record `{}` has a line break, and would not be read back whole; split it into \
                 its lines, or write JSON or CSV",
                excerpt(&String::from_utf8_lossy(line))
            );
            return Err(super::unwritable(message));
        }
        Ok(length)
    }

    fn pack(&self, rows: Vec<u8>) -> Result<Vec<u8>> {
        Ok(rows)
    }

    fn create(&self, output: BlockingWriter) -> Result<BlockingWriter> {
        Ok(output)
    }
}

/// Unlike `io::Write`, this does not panic when a `Display` implementation fails.
struct Appending<'a>(&'a mut Vec<u8>);

impl Write for Appending<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

pub(super) fn text(bytes: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(bytes)
        .map_err(|error| format!("byte {} is not UTF-8", error.valid_up_to() + 1).into())
}

/// A row of a file.
pub(crate) fn decode_text<'a>(
    bytes: &'a [u8],
    encoding: &'static Encoding,
) -> Result<Cow<'a, str>> {
    if encoding == UTF_8 {
        let advise = |error| format!("{error}; name the file's encoding with `encoding`").into();
        return text(bytes).map(Cow::from).map_err(advise);
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.ok_or_else(|| format!("it is no text in {}", encoding.name()).into())
}

/// A message's bytes as they are.
#[derive(Debug, Default, Clone, Copy)]
pub struct Raw;

impl Format for Raw {
    type Record = Vec<u8>;
}

impl Decode for Raw {
    fn decode(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(bytes.to_vec())
    }
}

impl Encode<Vec<u8>> for Raw {
    fn encode(&mut self, record: &Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(record);
        Ok(())
    }
}
