//! Reads a file's footer, and mends what other writers leave in it.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};

use super::ranges::Ranges;

pub(super) fn load(file: &Ranges) -> Result<ArrowReaderMetadata, ParquetError> {
    // Without the writer's Arrow types, each Parquet type comes in one form.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let stored = ArrowReaderMetadata::load(file, options.clone())?;
    let mut leaves = stored.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let fields = stored.schema().fields().iter().map(|field| int96_as_micros(field, &mut leaves));
    let schema = Schema::new(Fields::from_iter(fields));
    let is_changed = schema.fields() != stored.schema().fields();
    let options = if is_changed { options.with_schema(Arc::new(schema)) } else { options };
    ArrowReaderMetadata::try_new(with_true_row_count(stored.metadata()), options)
}

/// Nanoseconds, which the `parquet` crate would give, end in the year 2262.
fn int96_as_micros(field: &FieldRef, leaves: &mut impl Iterator<Item = Type>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::List(item) => DataType::List(int96_as_micros(item, leaves)),
        DataType::Map(entry, sorted) => DataType::Map(int96_as_micros(entry, leaves), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| int96_as_micros(field, leaves)).collect())
        }
        leaf => match (leaves.next(), leaf) {
            (Some(Type::INT96), DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => return field.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

/// Early writers counted no rows in the footer, and the `parquet` crate would then read none.
fn with_true_row_count(stored: &Arc<ParquetMetaData>) -> Arc<ParquetMetaData> {
    let (file, groups) = (stored.file_metadata(), stored.row_groups());
    let rows = groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    if rows == file.num_rows() {
        return stored.clone();
    }
    let (writer, schema) = (file.created_by().map(String::from), file.schema_descr_ptr());
    let file = FileMetaData::new(file.version(), rows, writer, None, schema, None);
    Arc::new(ParquetMetaData::new(file, groups.to_vec()))
}
