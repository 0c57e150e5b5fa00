//! CSV and TSV.

mod decoder;
mod encoder;
mod layout;
mod row;
mod syntax;
#[cfg(test)]
mod tests;

use std::any::type_name;
use std::io::Write;

use encoding_rs::{Encoding, UTF_8};
use yarnflow_dataflow::{Data, Result};
use yarnflow_storage::{BlockingWriter, Storage};

use self::decoder::Decoder;
use self::syntax::{Dialect, Syntax};
use super::fields::Without;
use super::files::push_row;
use super::plain::text;
use super::shape::{Field, Shape};
use super::{BOM, Decode, Encode, Format, Joint, ReadFormat, RowReader, WriteFormat};
use crate::input::FileSplit;

/// Rows of delimited cells, through serde. A record is a struct or a tuple of plain values.
///
/// A file has a header, which gives each field its column whatever their order and case. The
/// delimiter is `,`, `;`, a tab or `|`, whichever fits. A byte order mark, any kind of line break,
/// empty rows and a title above the header are accepted. A message is one row, with a cell for each
/// field in order.
///
/// ```
/// # use yarnflow_connectors::{FileSource, format::Csv};
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Sale {
///     shop: String,
///     cents: i64,
///     note: Option<String>,
/// }
///
/// # fn job(env: &yarnflow_dataflow::Environment) {
/// let sales = env.source(FileSource::new("hdfs:///sales", Csv::<Sale>::new()));
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Csv<T> {
    settings: Settings,
    /// Made for the first message, and kept for its buffers.
    decoder: Option<Decoder<T>>,
    /// What starts each file that is written. It is learnt from the first record.
    header_row: Vec<u8>,
    left_out: Vec<String>,
}

#[derive(Debug, Clone)]
struct Settings {
    delimiter: Option<u8>,
    dialect: Dialect,
    header: Header,
    trim: bool,
    is_for_spreadsheets: bool,
    shape: Shape,
    fields: Vec<Field>,
    /// How many fields a struct has, without their aliases.
    positions: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Header {
    Required,
    Optional,
    Absent,
}

impl<T: Data> Csv<T> {
    /// The format of records of type `T`. It writes commas.
    pub fn new() -> Self {
        let (shape, fields) = (Shape::of::<T>(), Field::all_of::<T>());
        let settings = Settings {
            delimiter: None,
            dialect: Dialect::Standard,
            header: Header::Required,
            trim: false,
            is_for_spreadsheets: false,
            shape,
            fields,
            positions: Shape::count_fields::<T>(),
        };
        Self { settings, decoder: None, header_row: Vec::new(), left_out: Vec::new() }
    }

    /// The text of a Hive table: no header, Ctrl-A between cells, `\N` for `None`, and no quotes.
    /// Writing text that this cannot hold, such as a line break, fails the job.
    pub fn hive() -> Self {
        let mut format = Self::new().delimiter(1).without_header();
        format.settings.dialect = Dialect::Hive;
        format
    }

    /// CSV as Spark writes it, with a backslash before a quote between quotes. A file is read by
    /// its header if it has one.
    pub fn spark() -> Self {
        let mut format = Self::new().delimiter(b',').optional_header();
        format.settings.dialect = Dialect::Spark;
        format
    }

    /// Writes files for people to open: they start with a byte order mark, and text that a
    /// spreadsheet would take for a formula gets a `'` before it.
    #[must_use]
    pub fn for_spreadsheets(mut self) -> Self {
        self.settings.is_for_spreadsheets = true;
        self
    }

    /// Reads and writes this delimiter alone: `b'\t'` for TSV.
    #[must_use]
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.settings.delimiter = Some(delimiter);
        self
    }

    /// Files have no header, and their cells are in the order of the fields.
    #[must_use]
    pub fn without_header(mut self) -> Self {
        self.settings.header = Header::Absent;
        self
    }

    /// Reads a file by its header if it has one, and otherwise in the order of the fields.
    #[must_use]
    pub fn optional_header(mut self) -> Self {
        self.settings.header = Header::Optional;
        self
    }

    /// Drops the white space around text that has no quotes, as it always is around other values.
    #[must_use]
    pub fn trim(mut self) -> Self {
        self.settings.trim = true;
        self
    }

    fn check_names(&self) -> Result<()> {
        if self.settings.header == Header::Required && self.settings.fields.is_empty() {
            let name = type_name::<T>();
            return Err(format!("`{name}` has no names for a header; call `without_header`").into());
        }
        Ok(())
    }
}

impl<T: Data> Default for Csv<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl Settings {
    fn syntax(&self) -> Syntax {
        Syntax { delimiter: self.delimiter.unwrap_or(b','), newline: b'\n', dialect: self.dialect }
    }

    /// How many cells a record has, unless it takes any number.
    fn width(&self) -> Option<usize> {
        match self.shape {
            Shape::Struct(_) => Some(self.positions),
            Shape::Tuple(length) => Some(length),
            Shape::Collection | Shape::Flattened => None,
            _ => Some(1),
        }
    }

    fn check(&self) -> Result<()> {
        match self.delimiter {
            Some(byte)
                if byte.is_ascii_alphanumeric()
                    || b"\" \r\n.-".contains(&byte)
                    || !byte.is_ascii() =>
            {
                Err(format!("`{}` cannot be the delimiter of CSV", byte.escape_ascii()).into())
            }
            _ => Ok(()),
        }
    }
}

impl<T: Data> Format for Csv<T> {
    type Record = T;
}

impl<T: Data> Decode for Csv<T> {
    fn decode(&mut self, bytes: &[u8]) -> Result<T> {
        self.settings.check()?;
        let row = text(bytes)?.trim_start_matches(BOM).trim_end_matches(['\r', '\n']);
        if self.settings.syntax().end_of_row(row.as_bytes()).is_some() {
            return Err("it has more than one row".into());
        }
        self.decoder.get_or_insert_with(|| Decoder::new(&self.settings, Vec::new())).decode(row)
    }
}

impl<T: Data> Encode<T> for Csv<T> {
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        self.settings.check()?;
        encoder::encode(&self.settings, &Without(record, &self.left_out), out)
    }
}

impl<T: Data> ReadFormat for Csv<T> {
    const SOURCE_NAME: &'static str = "read_csv";
    /// Each piece's reader passes over all before it, so more would only multiply the traffic.
    const MAX_PIECES: u32 = 8;
    type Reader = RowReader<Decoder<T>>;

    fn plan_reading(&self, encoding: &'static Encoding) -> Result<()> {
        let keeps_ascii = encoding == UTF_8 || encoding.is_single_byte();
        if self.settings.dialect == Dialect::Spark && !keeps_ascii {
            let name = encoding.name();
            return Err(format!("Spark's backslashes cannot be told from parts of {name}").into());
        }
        // A map or a list takes whichever columns a file has.
        if !matches!(self.settings.shape, Shape::Collection | Shape::Flattened) {
            self.check_names()?;
        }
        self.settings.check()
    }

    fn open(
        &self,
        storage: &Storage,
        split: FileSplit,
        encoding: &'static Encoding,
    ) -> Result<Self::Reader> {
        let partitions = Field::partitions::<T>(&split.path);
        RowReader::open(Decoder::new(&self.settings, partitions), storage, split, encoding)
    }
}

impl<T: Data> WriteFormat<T> for Csv<T> {
    const SINK_NAME: &'static str = "write_csv";
    type Buffer = Vec<u8>;
    type File = BlockingWriter;

    fn plan_writing(&mut self) -> Result<()> {
        self.check_names()?;
        self.settings.check()
    }

    fn extension(&self) -> &'static str {
        match (self.settings.dialect, self.settings.delimiter) {
            (Dialect::Hive, _) => "",
            (_, Some(b'\t')) => ".tsv",
            _ => ".csv",
        }
    }

    fn leave_out(&mut self, name: &str) -> Result<()> {
        self.left_out.push(name.into());
        Ok(())
    }

    fn push(&mut self, record: T, rows: &mut Vec<u8>) -> Result<usize> {
        let has_header = self.settings.header != Header::Absent && !self.settings.fields.is_empty();
        if self.header_row.is_empty() {
            if self.settings.is_for_spreadsheets {
                self.header_row.extend(BOM.as_bytes());
            }
            if has_header {
                self.header_row
                    .extend(encoder::header(&self.settings, &Without(&record, &self.left_out))?);
            }
        }
        push_row(self, &record, rows)
    }

    fn pack(&self, rows: Vec<u8>) -> Result<Vec<u8>> {
        Ok(rows)
    }

    fn create(&self, mut output: BlockingWriter) -> Result<BlockingWriter> {
        output.write_all(&self.header_row)?;
        Ok(output)
    }

    fn header(&self) -> &[u8] {
        &self.header_row
    }

    fn joint(&self) -> Joint {
        Joint::Rows { header_bytes: self.header_row.len() as u64 }
    }
}
