//! Turns records into Arrow's columns, and those into bytes that can wait on disk.

use arrow_array::RecordBatch;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::Schema;
use serde::Serialize;
use serde_json::Value;
use yarnflow_dataflow::Result;

use crate::format::unwritable;

/// The least that Arrow allows. With many partitions, most batches have only a few rows.
const ALIGNMENT: usize = 8;

pub(super) fn to_batch<T: Serialize>(schema: &Schema, records: &[T]) -> Result<RecordBatch> {
    serde_arrow::to_record_batch(schema.fields(), &records).map_err(|error| {
        let values = records.iter().filter_map(|record| serde_json::to_value(record).ok());
        let mut columns = values.flat_map(|record| match record {
            Value::Object(columns) => columns,
            _ => Default::default(),
        });
        match columns.find_map(|(name, value)| Some((name, above_bigint(&value)?))) {
            Some((name, number)) if error.message().contains("integer") => {
                unwritable(format_args!(
                    "column `{name}` has `{number}`, and Hive's `BIGINT` cannot hold more than {}; \
                 make it a `Decimal<20, 0>`",
                    i64::MAX
                ))
            }
            _ => unwritable(format_args!("Parquet cannot hold a record: {error}")),
        }
    })
}

fn above_bigint(value: &Value) -> Option<u64> {
    match value {
        Value::Array(items) => items.iter().find_map(above_bigint),
        Value::Object(members) => members.values().find_map(above_bigint),
        _ => value.as_u64().filter(|_| !value.is_i64()),
    }
}

pub(super) fn pack<T: Serialize>(schema: &Schema, records: &[T]) -> Result<Vec<u8>> {
    let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
    let mut stream = StreamWriter::try_new_with_options(Vec::new(), schema, options)?;
    stream.write(&to_batch(schema, records)?)?;
    Ok(stream.into_inner()?)
}

pub(super) fn unpack(bytes: &[u8]) -> Result<RecordBatch> {
    Ok(StreamReader::try_new(bytes, None)?.next().ok_or("a spilled batch is missing")??)
}
