//! Reads a file's footer, and mends what other writers leave in it.

use std::sync::Arc;

use arrow_schema::{DataType, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};

use super::ranges::Ranges;
use super::schema::with_leaves;

/// The first and the last bytes of a Parquet file.
const MAGIC: &[u8] = b"PAR1";

pub(super) fn load(file: &Ranges) -> Result<ArrowReaderMetadata> {
    let metadata = Arc::new(mend(ParquetMetaDataReader::new().parse_and_finish(file)?)?);
    // Without the writer's Arrow types, each Parquet type comes in one form.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let stored = ArrowReaderMetadata::try_new(metadata.clone(), options.clone())?;

    // Nanoseconds, which the `parquet` crate would give, end in the year 2262.
    let mut leaves = stored.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let mut int96_as_micros = |leaf: &DataType| match (leaves.next(), leaf) {
        (Some(Type::INT96), DataType::Timestamp(_, zone)) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        _ => leaf.clone(),
    };
    let fields = stored.schema().fields().iter();
    let fields = Fields::from_iter(fields.map(|field| with_leaves(field, &mut int96_as_micros)));
    if fields == *stored.schema().fields() {
        return Ok(stored);
    }
    ArrowReaderMetadata::try_new(metadata, options.with_schema(Arc::new(Schema::new(fields))))
}

/// What a file is, if its ends show that it is no whole Parquet file.
pub(super) fn foreign_kind(file: &Ranges) -> Result<Option<&'static str>> {
    let length = file.len().min(MAGIC.len() as u64);
    let head = file.get_bytes(0, length as usize)?;
    let tail = file.get_bytes(file.len() - length, length as usize)?;
    Ok(Some(match &head[..] {
        MAGIC if tail == MAGIC => return Ok(None),
        MAGIC => "it has no footer, so it was cut short or is still being written",
        b"PARE" => "it is encrypted Parquet, which cannot be read",
        [b'O', b'R', b'C', ..] => "it is an ORC file; convert it to Parquet",
        b"Obj\x01" => "it is an Avro file; convert it to Parquet",
        b"SEQ\x06" => "it is a SequenceFile; convert it to Parquet",
        _ => "it is not a Parquet file",
    }))
}

fn mend(stored: ParquetMetaData) -> Result<ParquetMetaData> {
    let file = stored.file_metadata().clone();
    let mut groups = stored.into_builder().take_row_groups();
    // Some writers give 0 for the place of a dictionary that is absent, or is the first page.
    let has_zero = |chunk: &&mut ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut).filter(has_zero) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    // Early writers counted no rows in the footer, and the `parquet` crate would then read none.
    let rows = groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    let (writer, schema) = (file.created_by().map(String::from), file.schema_descr_ptr());
    let file = FileMetaData::new(file.version(), rows, writer, None, schema, None);
    Ok(ParquetMetaData::new(file, groups))
}
