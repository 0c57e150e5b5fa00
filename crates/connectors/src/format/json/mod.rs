//! JSON, and in files JSON Lines.

mod lenient;
mod strict;
#[cfg(test)]
mod tests;
mod variant;

use std::marker::PhantomData;

use encoding_rs::Encoding;
use serde_json::value::{RawValue, to_raw_value};
use yarnflow_dataflow::{Data, Error, Result};
use yarnflow_storage::{BlockingWriter, Storage};

use self::lenient::{Lenient, Members};
use self::strict::Strict;
use super::fields::Without;
use super::files::push_row;
use super::plain::text;
use super::shape::{Field, Shape};
use super::value::{Spelled, Spelling};
use super::{
    BOM, Decode, Encode, Format, ReadFormat, RowReader, Rows, WriteFormat, check_line_breaks,
};
use crate::input::FileSplit;

/// A JSON value for each record, through serde. In a file, each is a line: JSON Lines.
#[derive(Debug, Clone)]
pub struct Json<T> {
    left_out: Vec<String>,
    records: PhantomData<fn() -> T>,
}

impl<T> Json<T> {
    /// The format of records of type `T`.
    pub fn new() -> Self {
        Self { left_out: Vec::new(), records: PhantomData }
    }
}

impl<T> Default for Json<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Data> Format for Json<T> {
    type Record = T;
}

impl<T: Data> Decode for Json<T> {
    fn decode(&mut self, bytes: &[u8]) -> Result<T> {
        parse(text(bytes)?, &Members::new())
    }
}

impl<T: Data> Encode<T> for Json<T> {
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        let record = &Without(record, &self.left_out);
        Ok(serde_json::to_writer(out, &Spelled::new(record, NonFiniteAsText))?)
    }
}

/// `serde_json` writes NaN and the infinities as `null`.
#[derive(Clone, Copy)]
struct NonFiniteAsText;

impl Spelling for NonFiniteAsText {}

/// Decodes the lines of one file.
pub struct Lines<T> {
    /// The members that the file's directories give.
    partitions: Vec<[Box<RawValue>; 2]>,
    records: PhantomData<fn() -> T>,
}

impl<T: Data> Rows for Lines<T> {
    type Record = T;

    fn begin(&mut self, head: &[u8], _: bool, _: &'static Encoding) -> Result<usize> {
        let text = head.strip_prefix(BOM.as_bytes()).unwrap_or(head);
        let start = text.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2);
        if start.eq(b"[{") && matches!(Shape::of::<T>(), Shape::Struct(_)) {
            return Err(
                "it is one JSON array; write a record on each line, as `jq -c '.[]'` does".into()
            );
        }
        check_line_breaks(head).map(|()| 0)
    }

    #[inline]
    fn parse(&mut self, line: &str) -> Result<Option<T>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let partitions = self.partitions.iter().map(|[name, value]| (&**name, &**value));
        parse(line, &partitions.collect()).map(Some)
    }
}

impl<T: Data> ReadFormat for Json<T> {
    const SOURCE_NAME: &'static str = "read_json";
    type Reader = RowReader<Lines<T>>;

    fn open(
        &self,
        storage: &Storage,
        split: FileSplit,
        encoding: &'static Encoding,
    ) -> Result<Self::Reader> {
        let mut partitions = Vec::new();
        for (field, value) in Field::partitions::<T>(&split.path) {
            partitions.push([to_raw_value(field.name)?, to_raw_value(&value)?]);
        }
        RowReader::open(Lines { partitions, records: PhantomData }, storage, split, encoding)
    }
}

impl<T: Data> WriteFormat<T> for Json<T> {
    const SINK_NAME: &'static str = "write_json";
    type Buffer = Vec<u8>;
    type File = BlockingWriter;

    fn extension(&self) -> &'static str {
        ".jsonl"
    }

    fn leave_out(&mut self, name: &str) -> Result<()> {
        self.left_out.push(name.into());
        Ok(())
    }

    fn push(&mut self, record: T, lines: &mut Vec<u8>) -> Result<usize> {
        push_row(self, &record, lines)
    }

    fn pack(&self, rows: Vec<u8>) -> Result<Vec<u8>> {
        Ok(rows)
    }

    fn create(&self, output: BlockingWriter) -> Result<BlockingWriter> {
        Ok(output)
    }
}

/// Most input is spelled as its type would write it, and `serde_json` reads that in one pass.
#[inline]
fn parse<T: Data>(json: &str, partitions: &Members<'_>) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(json);
    if partitions.is_empty()
        && let Ok(record) = T::deserialize(Strict(&mut parser))
        && parser.end().is_ok()
    {
        return Ok(record);
    }
    let json = serde_json::from_str(json).map_err(no_json)?;
    T::deserialize(Lenient::new(json, partitions)).or_else(|mismatch| {
        // The line may name a partition's field by an alias, or with escapes.
        let is_repeated =
            |name: &RawValue| Some(name.get().trim_matches('"')) == mismatch.repeated();
        let rest = Members::from_iter(partitions.iter().copied().filter(|it| !is_repeated(it.0)));
        if rest.len() < partitions.len() { parse(json.get(), &rest) } else { Err(mismatch.into()) }
    })
}

fn no_json(error: serde_json::Error) -> Error {
    if error.is_eof() {
        return "it ends within a value; JSON Lines has a whole one on each line".into();
    }
    // The parser's "line 1" would contradict the line of the file.
    format!("it is no JSON: {error}").replace(" at line 1 column ", " at column ").into()
}
