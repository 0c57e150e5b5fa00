//! Writes Parquet files, and merges them.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use yarnflow_dataflow::{Data, Result};
use yarnflow_storage::{BlockingWriter, Status, Storage};

use super::ranges::Ranges;
use super::reader::batch_rows;
use crate::format::OpenFile;
use crate::format::shape::Field;

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// A Parquet file that is being written.
pub struct ParquetFile<T> {
    writer: ArrowWriter<BlockingWriter>,
    schema: SchemaRef,
    records: PhantomData<fn(T)>,
}

pub(super) fn schema_of<T: Data>() -> Result<SchemaRef> {
    let options = TracingOptions::default()
        .map_as_struct(false)
        .enums_without_data_as_strings(true)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .bytes_as_large_binary(false);
    let fields = Field::all_of::<T>();
    let with_time = |column: FieldRef| {
        if !fields.iter().any(|field| field.name == column.name() && field.is_time) {
            return column;
        }
        let time = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
        Arc::new(column.as_ref().clone().with_data_type(time))
    };
    let columns: Vec<_> =
        Vec::<FieldRef>::from_type::<T>(options)?.into_iter().map(with_time).collect();
    let schema = Schema::new(columns);
    // The `parquet` crate panics at these.
    let is_union =
        |column: &&arrow_schema::Field| matches!(column.data_type(), DataType::Union(..));
    if let Some(column) = schema.flattened_fields().into_iter().find(is_union) {
        return Err(format!("`{}` is an enum whose variants hold data", column.name()).into());
    }
    parquet::arrow::ArrowSchemaConverter::new().convert(&schema)?;
    Ok(Arc::new(schema))
}

fn start(output: BlockingWriter, schema: SchemaRef) -> Result<ArrowWriter<BlockingWriter>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .build();
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(output, schema, options)?)
}

impl<T> ParquetFile<T> {
    pub(super) fn create(output: BlockingWriter, schema: SchemaRef) -> Result<Self> {
        Ok(Self { writer: start(output, schema.clone())?, schema, records: PhantomData })
    }
}

impl<T: Data> OpenFile for ParquetFile<T> {
    type Buffer = Vec<T>;

    fn pack(records: Vec<T>) -> Result<Vec<u8>> {
        yarnflow_dataflow::runtime::to_stored(&records)
    }

    fn unpack(bytes: Vec<u8>) -> Result<Vec<T>> {
        yarnflow_dataflow::runtime::from_stored(&bytes)
    }

    fn append(&mut self, records: Vec<T>) -> Result<()> {
        Ok(self.writer.write(&serde_arrow::to_record_batch(self.schema.fields(), &records)?)?)
    }

    fn held_bytes(&self) -> usize {
        self.writer.memory_size()
    }

    fn release(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }

    fn finish(self) -> Result<()> {
        Ok(self.writer.into_inner()?.close()?)
    }
}

/// Writes the rows of `inputs`, which have one schema, in row groups of full size.
pub(crate) fn merge(storage: &Storage, inputs: &[Status], output: BlockingWriter) -> Result<()> {
    let open = |input: &Status| -> Result<_> {
        let file = Ranges::new(storage, &input.path, input.length);
        Ok((ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?, file))
    };
    let (first, _) = open(inputs.first().ok_or("there is nothing to merge")?)?;
    let mut writer = start(output, first.schema().clone())?;
    for input in inputs {
        let (metadata, file) = open(input)?;
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let file = file.of_chunks(group.columns());
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone());
            for batch in
                reader.with_row_groups(vec![index]).with_batch_size(batch_rows(group)).build()?
            {
                writer.write(&batch?)?;
            }
        }
    }
    Ok(writer.into_inner()?.close()?)
}
