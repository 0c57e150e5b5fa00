//! Writes Parquet files, and merges them.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{DataType, Fields, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Type as Physical};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use yarnflow_dataflow::{Data, Result};
use yarnflow_storage::{BlockingWriter, Status, Storage};

use super::batch::{to_batch, unpack};
use super::column_order::Output;
use super::footer;
use super::physical::{INT96_STAND_IN, as_int96, convert, parquet_schema};
use super::ranges::Ranges;
use super::reader::batch_rows;
use super::schema::with_leaves;
use crate::format::{OpenFile, unwritable};

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

/// A Parquet file that is being written.
pub struct ParquetFile<T> {
    writer: Writer,
    schema: SchemaRef,
    records: PhantomData<fn(T)>,
}

/// Gathers batches into row groups.
struct Writer {
    file: SerializedFileWriter<Output>,
    factory: ArrowRowGroupWriterFactory,
    /// The types under which the columns are encoded.
    fields: Fields,
    /// The encoders of the unfinished row group, if it has any `rows`.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

fn is_int96(column: &ColumnDescPtr) -> bool {
    column.physical_type() == Physical::INT96
}

impl Writer {
    fn new(output: BlockingWriter, schema: &Schema, has_int96: bool) -> Result<Self> {
        let mut encoded_as = |leaf: &DataType| match leaf {
            DataType::Timestamp(..) if has_int96 => INT96_STAND_IN,
            _ => leaf.clone(),
        };
        let fields: Fields =
            schema.fields().iter().map(|field| with_leaves(field, &mut encoded_as)).collect();
        let schema = Arc::new(Schema::new(fields.clone()));
        let stored = parquet_schema(&schema, Physical::INT96)?;
        let encoded = parquet_schema(&schema, Physical::FIXED_LEN_BYTE_ARRAY)?;

        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for column in SchemaDescriptor::new(stored.clone()).columns() {
            let statistics = match column.physical_type() {
                // The order of a stand-in's bytes is not that of its times.
                Physical::INT96 => EnabledStatistics::None,
                // In the order that we declare, an index cannot describe a page of NaNs.
                Physical::FLOAT | Physical::DOUBLE => EnabledStatistics::Chunk,
                _ => continue,
            };
            properties =
                properties.set_column_statistics_enabled(column.path().clone(), statistics);
        }
        let properties = Arc::new(properties.build());
        let template = SerializedFileWriter::new(io::sink(), encoded, properties.clone())?;
        Ok(Self {
            file: SerializedFileWriter::new(Output::new(output), stored, properties)?,
            factory: ArrowRowGroupWriterFactory::try_new(&template, schema)?,
            fields,
            columns: Vec::new(),
            rows: 0,
        })
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let rows: ArrayRef = Arc::new(StructArray::from(batch));
        let rows = convert(&rows, &DataType::Struct(self.fields.clone())).map_err(unwritable)?;
        if self.columns.is_empty() {
            self.columns =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut encoders = self.columns.iter_mut();
        for (field, array) in self.fields.iter().zip(rows.as_struct().columns()) {
            for (leaf, encoder) in compute_leaves(field, array)?.iter().zip(&mut encoders) {
                encoder.write(leaf)?;
            }
        }
        self.rows += rows.len();
        let bytes: usize = self.columns.iter().map(|it| it.get_estimated_total_bytes()).sum();
        if bytes >= ROW_GROUP_BYTES || self.rows >= ROW_GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let stored = self.file.schema_descr().columns().to_vec();
        let mut group = self.file.next_row_group()?;
        for (encoder, column) in self.columns.drain(..).zip(stored) {
            let mut chunk = encoder.close()?;
            if is_int96(&column) {
                chunk.close_mut().metadata = as_int96(&chunk.close().metadata, column)?;
            }
            chunk.append_to_row_group(&mut group)?;
        }
        group.close()?;
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.flush()?;
        let columns = self.file.schema_descr().num_columns();
        self.file.inner_mut().begin_footer();
        self.file.into_inner()?.close(columns)
    }
}

impl<T> ParquetFile<T> {
    pub(super) fn create(output: BlockingWriter, schema: SchemaRef, int96: bool) -> Result<Self> {
        Ok(Self { writer: Writer::new(output, &schema, int96)?, schema, records: PhantomData })
    }
}

impl<T: Data> OpenFile for ParquetFile<T> {
    type Buffer = Vec<T>;

    fn append_packed(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.writer.write(unpack(&bytes)?)
    }

    fn append(&mut self, records: Vec<T>) -> Result<()> {
        self.writer.write(to_batch(&self.schema, &records)?)
    }

    fn held_bytes(&self) -> usize {
        self.writer.columns.iter().map(ArrowColumnWriter::memory_size).sum()
    }

    fn release(&mut self) -> Result<()> {
        self.writer.flush()
    }

    fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}

/// Writes the rows of `inputs`, with the schema of the last, in row groups of full size.
pub(crate) fn merge(storage: &Storage, inputs: &[Status], output: BlockingWriter) -> Result<()> {
    let open = |input: &Status| -> Result<_> {
        let file = Ranges::new(storage, &input.path, input.length);
        Ok((footer::load(&file)?, file))
    };
    let (last, _) = open(inputs.last().ok_or("there is nothing to merge")?)?;
    let has_int96 = last.parquet_schema().columns().iter().any(is_int96);
    let mut writer = Writer::new(output, last.schema(), has_int96)?;
    for input in inputs {
        let (metadata, file) = open(input)?;
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let file = file.of_chunks(group.columns());
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone());
            for batch in
                reader.with_row_groups(vec![index]).with_batch_size(batch_rows(group)).build()?
            {
                writer.write(batch?)?;
            }
        }
    }
    writer.finish()
}
