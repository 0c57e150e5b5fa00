//! The columns of a batch, made ready for reading one row at a time.

use std::cell::OnceCell;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{self, ArrowPrimitiveType, DecimalType};
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{DataType, Fields, TimeUnit};

use super::scalar::Scalar;
use crate::format::shape::Field;

pub(super) struct Column<'a> {
    /// Set only if some rows are null.
    nullable: Option<&'a dyn Array>,
    pub(super) values: Values<'a>,
}

pub(super) enum Values<'a> {
    /// The commonest types, which are read without a call for each value.
    Longs(&'a [i64]),
    Texts(&'a StringArray),
    Scalars(Box<dyn Fn(usize) -> Scalar<'a> + 'a>),
    List {
        offsets: &'a [i32],
        items: Box<Column<'a>>,
    },
    Map {
        offsets: &'a [i32],
        entries: Box<[Column<'a>; 2]>,
    },
    Struct(Group<'a>),
    /// The value that a directory gives to each row.
    Partition(Option<&'a str>),
    Unsupported(&'a DataType),
}

pub(super) struct Group<'a> {
    pub(super) names: Vec<&'a str>,
    pub(super) columns: Vec<Column<'a>>,
    /// `names` as the struct that reads the group spells them.
    field_names: OnceCell<Vec<&'a str>>,
}

impl<'a> Group<'a> {
    pub(super) fn new(fields: &'a Fields, arrays: &'a [ArrayRef]) -> Self {
        let names = fields.iter().map(|field| field.name().as_str()).collect();
        let columns = arrays.iter().map(|array| Column::new(array)).collect();
        Self { names, columns, field_names: OnceCell::new() }
    }

    pub(super) fn add_partition(&mut self, name: &'a str, value: Option<&'a str>) {
        self.names.push(name);
        self.columns.push(Values::Partition(value).into());
    }

    #[inline]
    pub(super) fn names_among(&self, fields: &'static [&'static str]) -> &[&'a str] {
        self.field_names.get_or_init(|| {
            let fields = Field::named(fields);
            let found = Field::for_columns(&fields, &self.names).into_iter().zip(&self.names);
            found.map(|(field, name)| field.map_or(*name, |field| field.name)).collect()
        })
    }
}

impl<'a> From<Values<'a>> for Column<'a> {
    fn from(values: Values<'a>) -> Self {
        Self { nullable: None, values }
    }
}

impl<'a> Column<'a> {
    fn new(array: &'a dyn Array) -> Self {
        Self { nullable: (array.null_count() > 0).then_some(array), values: values_of(array) }
    }

    #[inline]
    pub(super) fn is_null(&self, row: usize) -> bool {
        matches!(self.values, Values::Partition(None))
            || self.nullable.is_some_and(|array| array.is_null(row))
    }
}

/// The items that a row of a list or a map has.
pub(super) fn items_of(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Without the writer's Arrow schema, the `parquet` crate makes only these types.
fn values_of(array: &dyn Array) -> Values<'_> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond};
    let signed = |number: i64| Scalar::Signed(number);
    match *array.data_type() {
        DataType::Null => Values::Partition(None),
        DataType::Boolean => scalars(array.as_boolean(), |it, row| Scalar::Bool(it.value(row))),
        DataType::Int8 => numbers::<types::Int8Type>(array, move |it| signed(it.into())),
        DataType::Int16 => numbers::<types::Int16Type>(array, move |it| signed(it.into())),
        DataType::Int32 => numbers::<types::Int32Type>(array, move |it| signed(it.into())),
        DataType::Int64 => Values::Longs(array.as_primitive::<types::Int64Type>().values()),
        DataType::UInt8 => numbers::<types::UInt8Type>(array, |it| Scalar::Unsigned(it.into())),
        DataType::UInt16 => numbers::<types::UInt16Type>(array, |it| Scalar::Unsigned(it.into())),
        DataType::UInt32 => numbers::<types::UInt32Type>(array, |it| Scalar::Unsigned(it.into())),
        DataType::UInt64 => numbers::<types::UInt64Type>(array, Scalar::Unsigned),
        DataType::Float16 => numbers::<types::Float16Type>(array, |it| Scalar::Float(it.into())),
        DataType::Float32 => numbers::<types::Float32Type>(array, Scalar::Float),
        DataType::Float64 => numbers::<types::Float64Type>(array, Scalar::Double),
        DataType::Decimal128(..) => decimals::<types::Decimal128Type>(array),
        DataType::Decimal256(..) => decimals::<types::Decimal256Type>(array),
        DataType::Utf8 => Values::Texts(array.as_string()),
        DataType::Binary => {
            scalars(array.as_binary::<i32>(), |it, row| Scalar::Bytes(it.value(row)))
        }
        DataType::FixedSizeBinary(16) => {
            scalars(array.as_fixed_size_binary(), |it, row| Scalar::Uuid(it.value(row)))
        }
        DataType::FixedSizeBinary(_) => {
            scalars(array.as_fixed_size_binary(), |it, row| Scalar::Bytes(it.value(row)))
        }
        DataType::Date32 => numbers::<types::Date32Type>(array, Scalar::Date),
        DataType::Time32(Millisecond) => {
            numbers::<types::Time32MillisecondType>(array, |it| Scalar::Clock(it.into(), 1))
        }
        DataType::Time64(Microsecond) => {
            numbers::<types::Time64MicrosecondType>(array, |it| Scalar::Clock(it, 1000))
        }
        DataType::Time64(Nanosecond) => {
            numbers::<types::Time64NanosecondType>(array, |it| Scalar::Clock(it, 1_000_000))
        }
        DataType::Timestamp(unit, ref zone) => {
            let is_utc = zone.is_some();
            let time = |per_milli| move |count| Scalar::Time { count, per_milli, is_utc };
            match unit {
                Millisecond => numbers::<types::TimestampMillisecondType>(array, time(1)),
                Microsecond => numbers::<types::TimestampMicrosecondType>(array, time(1000)),
                Nanosecond => numbers::<types::TimestampNanosecondType>(array, time(1_000_000)),
                TimeUnit::Second => Values::Unsupported(array.data_type()),
            }
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            Values::List { offsets: list.value_offsets(), items: Column::new(list.values()).into() }
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = [Column::new(map.keys()), Column::new(map.values())].into();
            Values::Map { offsets: map.value_offsets(), entries }
        }
        DataType::Struct(ref fields) => {
            Values::Struct(Group::new(fields, array.as_struct().columns()))
        }
        ref other => Values::Unsupported(other),
    }
}

fn scalars<'a, A>(array: &'a A, read: impl Fn(&'a A, usize) -> Scalar<'a> + 'a) -> Values<'a> {
    Values::Scalars(Box::new(move |row| read(array, row)))
}

fn numbers<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    wrap: impl Fn(T::Native) -> Scalar<'a> + 'a,
) -> Values<'a> {
    scalars(array.as_primitive::<T>(), move |array, row| wrap(array.value(row)))
}

fn decimals<T: DecimalType>(array: &dyn Array) -> Values<'_> {
    scalars(array.as_primitive::<T>(), |array, row| Scalar::Decimal(array.value_as_string(row)))
}
