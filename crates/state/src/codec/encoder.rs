//! Writes values.

use serde::ser::{self, Serialize};

use super::{CodecError, Result, descend, tag};

/// Appends `value` to `out`.
pub fn encode(out: &mut Vec<u8>, value: &impl Serialize) -> Result {
    value.serialize(&mut Encoder { out, depth: 0 })
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    depth: u32,
}

impl Encoder<'_> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result {
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    /// Seven bits a byte, lowest first.
    #[inline]
    fn number(&mut self, tag: u8, mut number: u128) -> Result {
        self.out.push(tag);
        while number >= 0x80 {
            self.out.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.put(&[number as u8])
    }

    #[inline]
    fn open(&mut self, tag: u8) -> Result<&mut Self> {
        descend(&mut self.depth)?;
        self.out.push(tag);
        Ok(self)
    }

    #[inline]
    fn close(&mut self) -> Result {
        self.depth -= 1;
        self.put(&[tag::END])
    }

    /// Opens the map whose one entry is an enum's variant.
    fn open_variant(&mut self, variant: &str) -> Result<&mut Self> {
        variant.serialize(self.open(tag::MAP)?)?;
        Ok(self)
    }
}

/// Integers are stored without their width.
macro_rules! integers {
    ($($method:ident($type:ty))* => $wide:ident) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            self.$wide(value.into())
        }
    )*};
}

impl ser::Serializer for &mut Encoder<'_> {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    integers! {
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) => serialize_u128
    }
    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) => serialize_i128
    }

    #[inline]
    fn serialize_u128(self, value: u128) -> Result {
        self.number(tag::NATURAL, value)
    }

    #[inline]
    fn serialize_i128(self, value: i128) -> Result {
        match value {
            0.. => self.number(tag::NATURAL, value.cast_unsigned()),
            _ => self.number(tag::NEGATIVE, (!value).cast_unsigned()),
        }
    }

    fn serialize_bool(self, value: bool) -> Result {
        self.put(&[if value { tag::TRUE } else { tag::FALSE }])
    }

    fn serialize_f32(self, value: f32) -> Result {
        self.out.push(tag::F32);
        self.put(&value.to_le_bytes())
    }

    fn serialize_f64(self, value: f64) -> Result {
        self.out.push(tag::F64);
        self.put(&value.to_le_bytes())
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.number(tag::TEXT, value.len() as u128)?;
        self.put(value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.number(tag::BYTES, value.len() as u128)?;
        self.put(value)
    }

    fn serialize_none(self) -> Result {
        self.put(&[tag::NONE])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self.open(tag::SOME)?)?;
        self.depth -= 1;
        Ok(())
    }

    fn serialize_unit(self) -> Result {
        self.put(&[tag::UNIT])
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.open_variant(variant)?.put(&[tag::UNIT])?;
        self.close()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        value.serialize(self.open_variant(variant)?)?;
        self.close()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.open(tag::SEQUENCE)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.open(tag::SEQUENCE)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.open(tag::SEQUENCE)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.open_variant(variant)?.open(tag::SEQUENCE)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        self.open(tag::MAP)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.open(tag::MAP)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.open_variant(variant)?.open(tag::MAP)
    }
}

/// Each kind of compound value: how it takes its parts, and how many levels it has to close.
macro_rules! compounds {
    ($($trait:ident { $($method:ident($($name:ident)?)),+ } closes $levels:literal;)*) => {$(
        impl ser::$trait for &mut Encoder<'_> {
            type Ok = ();
            type Error = CodecError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(
                    &mut self,
                    $($name: &'static str,)?
                    value: &T,
                ) -> Result {
                    $($name.serialize(&mut **self)?;)?
                    value.serialize(&mut **self)
                }
            )+

            #[inline]
            fn end(self) -> Result {
                (0..$levels).try_for_each(|_| self.close())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() } closes 1;
    SerializeTuple { serialize_element() } closes 1;
    SerializeTupleStruct { serialize_field() } closes 1;
    SerializeTupleVariant { serialize_field() } closes 2;
    SerializeMap { serialize_key(), serialize_value() } closes 1;
    SerializeStruct { serialize_field(name) } closes 1;
    SerializeStructVariant { serialize_field(name) } closes 2;
}
