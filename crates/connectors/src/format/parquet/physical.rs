//! Stores decimals and times in the forms that Hive reads, which the `parquet` crate does not choose.
//!
//! That crate cannot encode INT96 from Arrow. The pages of 12 fixed bytes are the same, though, so
//! such a column is encoded as those, and only its metadata says INT96.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampMillisecondType};
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, make_array};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};
use yarnflow_dataflow::Result;

use super::scalar::MILLIS_PER_DAY;

const INT96_BYTES: i32 = 12;
/// The type under which an INT96 column is encoded.
pub(super) const INT96_STAND_IN: DataType = DataType::FixedSizeBinary(INT96_BYTES);
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
/// 9999-12-31.
const LAST_JULIAN_DAY: i64 = 5_373_484;

/// The Parquet schema of `schema`. `stand_ins_as` is the type of each [`INT96_STAND_IN`].
pub(super) fn parquet_schema(schema: &Schema, stand_ins_as: Physical) -> Result<TypePtr> {
    retype(&ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr(), stand_ins_as)
}

fn retype(column: &TypePtr, stand_ins_as: Physical) -> Result<TypePtr> {
    let info = column.get_basic_info();
    let leaf = |physical| {
        Type::primitive_type_builder(info.name(), physical).with_repetition(info.repetition())
    };
    Ok(Arc::new(match **column {
        Type::GroupType { ref fields, .. } => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(|it| retype(it, stand_ins_as)).collect::<Result<_>>()?,
        },
        // Hive 3.1 reads no decimal that is stored as an integer.
        Type::PrimitiveType { precision, scale, .. }
            if info.converted_type() == ConvertedType::DECIMAL =>
        {
            let bits = 10_u128.pow(precision.unsigned_abs()).ilog2() + 2;
            leaf(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(bits.div_ceil(8).cast_signed())
                .with_logical_type(info.logical_type_ref().cloned())
                .with_precision(precision)
                .with_scale(scale)
                .build()?
        }
        Type::PrimitiveType { type_length: INT96_BYTES, .. } if stand_ins_as == Physical::INT96 => {
            leaf(Physical::INT96).build()?
        }
        Type::PrimitiveType { .. } => return Ok(column.clone()),
    }))
}

/// The metadata of a stand-in's chunk, as that of an INT96 `column`.
pub(super) fn as_int96(
    chunk: &ColumnChunkMetaData,
    column: ColumnDescPtr,
) -> Result<ColumnChunkMetaData> {
    Ok(ColumnChunkMetaData::builder(column)
        .set_compression_codec(chunk.compression_codec())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_num_values(chunk.num_values())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .build()?)
}

/// `array` as a `target`, from which it may differ in the form of its times.
pub(super) fn convert(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::{Int64, List, Map, Struct, Timestamp};
    let inner = match (array.data_type(), target) {
        (found, _) if found == target => return Ok(array.clone()),
        (Timestamp(TimeUnit::Millisecond, _), &INT96_STAND_IN) => {
            return int96s(array.as_primitive::<TimestampMillisecondType>().iter());
        }
        // A merge reads INT96 as this.
        (Timestamp(TimeUnit::Microsecond, _), &INT96_STAND_IN) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().iter();
            return int96s(micros.map(|micros| Some(micros?.div_euclid(1000))));
        }
        // A restored job may merge files of a release that wrote nested times as integers.
        (Int64, Timestamp(TimeUnit::Millisecond, _)) => &[][..],
        (List(_), List(inner)) | (Map(..), Map(inner, _)) => std::slice::from_ref(inner),
        (Struct(found), Struct(fields))
            if found.iter().map(|it| it.name()).eq(fields.iter().map(|it| it.name())) =>
        {
            fields
        }
        (found, _) => return Err(format!("a column of {found} is now one of {target}").into()),
    };
    let data = array.to_data();
    let children = data.child_data().iter().zip(inner).map(|(child, field)| {
        let child = convert(&make_array(child.clone()), field.data_type());
        Ok(child.map_err(|error| format!("in `{}`, {error}", field.name()))?.to_data())
    });
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(target.clone()).child_data(children).build()?))
}

/// Each is the nanoseconds since midnight, and then the Julian day.
fn int96s(times: impl Iterator<Item = Option<i64>>) -> Result<ArrayRef> {
    let int96 = |millis: i64| {
        let day = millis.div_euclid(MILLIS_PER_DAY) + JULIAN_DAY_OF_1970;
        if !(0..=LAST_JULIAN_DAY).contains(&day) {
            return Err(format!("Hive's timestamps cannot hold the time of {millis} ms"));
        }
        let nanos = millis.rem_euclid(MILLIS_PER_DAY) * 1_000_000;
        Ok((i128::from(day) << 64 | i128::from(nanos)).to_le_bytes())
    };
    let wide = times.map(|time| time.map(int96).transpose()).collect::<Result<Vec<_>, _>>()?;
    let values = wide.iter().map(|bytes| bytes.as_ref().map(|it| &it[..INT96_BYTES as usize]));
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, INT96_BYTES)?))
}
