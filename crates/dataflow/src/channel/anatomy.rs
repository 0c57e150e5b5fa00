//! Proofs that serde sees all of a value, so that a copy by pointer equals a copy by encoding.
//!
//! Serde does not tell of a field that it skips, and such a field can hide in a struct's padding.
//! So these functions only ever prove that there is none, and `false` means "not known".

use std::any::type_name;
use std::fmt::Display;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;

use serde::ser::{self, Impossible, Serialize};
use yarnflow_state::is_standard;

use crate::Either;

/// Remembers which records consist only of what they serialise.
pub(crate) struct Proofs<T>(Vec<(Discriminant<T>, bool)>);

impl<T> Default for Proofs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Serialize> Proofs<T> {
    /// The first record of each variant stands for all of that variant.
    pub(crate) fn cover(&mut self, records: &[T]) -> bool {
        let runs = records.chunk_by(|one, next| discriminant(one) == discriminant(next));
        runs.into_iter().all(|run| self.cover_variant_of(&run[0]))
    }

    fn cover_variant_of(&mut self, record: &T) -> bool {
        let variant = discriminant(record);
        if let Some((_, is_proven)) = self.0.iter().find(|(known, _)| *known == variant) {
            return *is_proven;
        }
        let is_proven = has_only_serialised_fields(record) || is_proven_side(record);
        self.0.push((variant, is_proven));
        is_proven
    }
}

/// Whether `value` is an [`Either`] whose side [has only serialised fields](has_only_serialised_fields).
fn is_proven_side<T: Serialize>(value: &T) -> bool {
    let path = |name: &'static str| name.split('<').next();
    let mut side = Fields { memory: memory_of(value), covered: 0, is_either: true };
    path(type_name::<T>()) == path(type_name::<Either<(), ()>>())
        && value.serialize(&mut side).is_ok()
}

/// Whether every value of this type consists only of what it serialises: it is
/// [standard](is_standard), a tuple of such values, or a struct that they fill without a gap.
fn has_only_serialised_fields<T: Serialize + ?Sized>(value: &T) -> bool {
    if is_standard::<T>() {
        return true;
    }
    let mut fields = Fields { memory: memory_of(value), covered: 0, is_either: false };
    let is_tuple = type_name::<T>().starts_with('(');
    value.serialize(&mut fields).is_ok() && (is_tuple || fields.covered == fields.memory.len())
}

fn memory_of<T: ?Sized>(value: &T) -> Range<usize> {
    let start = std::ptr::from_ref(value).addr();
    start..start + size_of_val(value)
}

/// Adds up the sizes of the fields that a struct or tuple serialises from its own memory.
struct Fields {
    memory: Range<usize>,
    covered: usize,
    is_either: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the value may hold more than it serialises")]
struct Unproven;

impl ser::Error for Unproven {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

type Result<T = ()> = std::result::Result<T, Unproven>;

impl Fields {
    fn add<T: Serialize + ?Sized>(&mut self, field: &T) -> Result {
        let Range { start, end } = memory_of(field);
        self.covered += end - start;
        let is_inside = self.memory.start <= start && end <= self.memory.end;
        if is_inside && has_only_serialised_fields(field) { Ok(()) } else { Err(Unproven) }
    }
}

/// One value of an option, an enum or a collection says nothing about the others, and a type that
/// is serialised as a primitive may hold anything.
macro_rules! unproven {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) $(-> $compound:ident)?;)*) => {$(
        fn $method $(<$generic: Serialize + ?Sized>)? (self, $(_: $argument),*)
            -> Result $(<Self::$compound>)?
        {
            Err(Unproven)
        }
    )*};
}

impl ser::Serializer for &mut Fields {
    type Ok = ();
    type Error = Unproven;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeSeq = Impossible<(), Unproven>;
    type SerializeMap = Impossible<(), Unproven>;
    type SerializeTupleVariant = Impossible<(), Unproven>;
    type SerializeStructVariant = Impossible<(), Unproven>;

    unproven! {
        serialize_bool(bool);
        serialize_u8(u8);
        serialize_u16(u16);
        serialize_u32(u32);
        serialize_u64(u64);
        serialize_i8(i8);
        serialize_i16(i16);
        serialize_i32(i32);
        serialize_i64(i64);
        serialize_f32(f32);
        serialize_f64(f64);
        serialize_char(char);
        serialize_str(&str);
        serialize_bytes(&[u8]);
        serialize_unit();
        serialize_none();
        serialize_some<T>(&T);
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_unit_variant(&'static str, u32, &'static str);
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant;
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, field: &T) -> Result {
        self.add(field)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        side: &T,
    ) -> Result {
        if self.is_either { self.add(side) } else { Err(Unproven) }
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ty)?);)*) => {$(
        impl ser::$trait for &mut Fields {
            type Ok = ();
            type Error = Unproven;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? field: &T) -> Result {
                self.add(field)
            }

            fn end(self) -> Result {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeStruct::serialize_field(&'static str);
}
