//! Parquet.

mod batch;
mod column;
mod column_order;
mod footer;
mod physical;
mod ranges;
mod reader;
mod scalar;
mod schema;
#[cfg(test)]
mod tests;
mod value;
mod writer;
#[cfg(test)]
mod writing_tests;

use std::any::type_name;
use std::marker::PhantomData;

use arrow_schema::{DataType, FieldRef, SchemaRef};
use encoding_rs::{Encoding, UTF_8};
use yarnflow_dataflow::runtime::size_of_record;
use yarnflow_dataflow::{Data, Result};
use yarnflow_storage::{BlockingWriter, Storage};

use self::reader::ParquetReader;
use self::schema::{schema_of, with_leaves};
use self::writer::ParquetFile;
use super::{Format, Joint, ReadFormat, WriteFormat};
use crate::input::FileSplit;

pub(crate) use self::writer::merge;

/// Parquet files, through serde. A record is a struct, and each of its fields a column.
///
/// A source reads only the columns that the struct has, and cuts files between their row groups.
/// A sink derives the schema from the type, and compresses with Snappy.
///
/// ```
/// # use yarnflow_connectors::{FileSink, format::Parquet};
/// # use yarnflow_dataflow::{Stream, Timestamp};
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Visit {
///     time: Timestamp,
///     page: String,
/// }
///
/// # fn job(visits: Stream<Visit>) {
/// visits.sink(FileSink::new("hdfs:///visits", Parquet::new()).partition_by_time("dt=%Y-%m-%d"));
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Parquet<T> {
    /// What a sink writes, once it is planned.
    schema: Option<SchemaRef>,
    is_for_hive: bool,
    records: PhantomData<fn() -> T>,
}

impl<T> Parquet<T> {
    /// The format of records of type `T`.
    pub fn new() -> Self {
        Self { schema: None, is_for_hive: false, records: PhantomData }
    }

    /// Writes only the types that Hive 3.1 and Spark before 3.2 read: times as INT96, a `char` as
    /// text, and unsigned integers as signed ones. A `u64` above `i64::MAX` fails the job.
    pub fn hive() -> Self {
        Self { is_for_hive: true, ..Self::new() }
    }
}

impl<T> Default for Parquet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Data> Format for Parquet<T> {
    type Record = T;
}

impl<T: Data> ReadFormat for Parquet<T> {
    const SOURCE_NAME: &'static str = "read_parquet";
    type Reader = ParquetReader<T>;

    fn plan_reading(&self, encoding: &'static Encoding) -> Result<()> {
        if encoding != UTF_8 {
            return Err("Parquet's text is always UTF-8, so it takes no `encoding`".into());
        }
        Ok(())
    }

    fn open(
        &self,
        storage: &Storage,
        split: FileSplit,
        _: &'static Encoding,
    ) -> Result<Self::Reader> {
        ParquetReader::open(storage, split)
    }
}

impl<T: Data> WriteFormat<T> for Parquet<T> {
    const SINK_NAME: &'static str = "write_parquet";
    type Buffer = Vec<T>;
    type File = ParquetFile<T>;

    fn plan_writing(&mut self) -> Result<()> {
        let schema = schema_of::<T>(self.is_for_hive)
            .map_err(|error| format!("Parquet cannot hold a `{}`: {error}", type_name::<T>()))?;
        self.schema = Some(schema.into());
        Ok(())
    }

    fn warning(&self) -> Option<String> {
        let is_too_new = |column: &&FieldRef| {
            let mut found = false;
            with_leaves(column, &mut |leaf| {
                found |= leaf.is_unsigned_integer() || matches!(leaf, DataType::Timestamp(..));
                leaf.clone()
            });
            found
        };
        let columns = self.schema.as_ref().filter(|_| !self.is_for_hive)?.fields().iter();
        let names = Vec::from_iter(columns.filter(is_too_new).map(|column| column.name().as_str()));
        (!names.is_empty()).then(|| {
            format!(
                "Hive 3.1 cannot read Parquet's times, nor Spark before 3.2 its unsigned integers; \
                 for them, write `{}` with `Parquet::hive()`",
                names.join("`, `"),
            )
        })
    }

    fn extension(&self) -> &'static str {
        ".parquet"
    }

    fn leave_out(&mut self, name: &str) -> Result<()> {
        // `serde_arrow` passes over the fields that a schema lacks.
        let schema = self.schema.as_mut().ok_or("the sink was not planned")?;
        let columns = schema.fields().iter().filter(|column| column.name() != name).cloned();
        *schema = arrow_schema::Schema::new(Vec::from_iter(columns)).into();
        Ok(())
    }

    fn push(&mut self, record: T, buffer: &mut Vec<T>) -> Result<usize> {
        let size = size_of_record(&record);
        buffer.push(record);
        Ok(size)
    }

    fn pack(&self, records: Vec<T>) -> Result<Vec<u8>> {
        batch::pack(self.schema.as_ref().ok_or("the sink was not planned")?, &records)
    }

    fn create(&self, output: BlockingWriter) -> Result<ParquetFile<T>> {
        let schema = self.schema.clone().ok_or("the sink was not planned")?;
        ParquetFile::create(output, schema, self.is_for_hive)
    }

    fn joint(&self) -> Joint {
        Joint::Parquet
    }
}
