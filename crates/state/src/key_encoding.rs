//! The bytes that a key is hashed from. They are never decoded, so they need not be unique.

use std::fmt::Display;

use serde::ser::{self, Serialize};

/// A key's own `Serialize` failed.
#[derive(Debug, thiserror::Error)]
#[error("a value cannot be serialised: {0}")]
pub struct EncodeError(String);

impl ser::Error for EncodeError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

type Result<T = ()> = std::result::Result<T, EncodeError>;

/// Encodes keys into a buffer that it reuses.
#[derive(Debug, Default)]
pub struct KeyEncoder(Vec<u8>);

impl KeyEncoder {
    /// The bytes of `key`.
    #[inline]
    pub fn encode(&mut self, key: &impl Serialize) -> Result<&[u8]> {
        self.0.clear();
        key.serialize(&mut *self)?;
        Ok(&self.0)
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Numbers are widened, so that changing a key from `u32` to `u64` moves no state.
macro_rules! numbers {
    ($($method:ident($type:ty) as $wide:ty,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            self.put(&<$wide>::from(value).to_le_bytes())
        }
    )*};
}

impl ser::Serializer for &mut KeyEncoder {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_bool(bool) as u64,
        serialize_u8(u8) as u64,
        serialize_u16(u16) as u64,
        serialize_u32(u32) as u64,
        serialize_u64(u64) as u64,
        serialize_u128(u128) as u128,
        serialize_i8(i8) as i64,
        serialize_i16(i16) as i64,
        serialize_i32(i32) as i64,
        serialize_i64(i64) as i64,
        serialize_i128(i128) as i128,
        serialize_f32(f32) as f64,
        serialize_f64(f64) as f64,
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.serialize_bytes(value.as_bytes())
    }

    /// Padded to blocks of 16, so that an inline `Text` is its own encoding.
    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result {
        let used = value.len() % 16;
        let mut padding = [0; 16];
        padding[15] = used as u8 + 1;
        self.put(value)?;
        self.put(&padding[used..])
    }

    fn serialize_none(self) -> Result {
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        Ok(())
    }

    /// By name, as state is stored, so that variants can be reordered.
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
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
        self.serialize_str(variant)?;
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        Ok(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.serialize_str(variant).map(|()| self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        Ok(self)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        Ok(self)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.serialize_str(variant).map(|()| self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// A compound value is its parts, one after another.
macro_rules! compounds {
    ($($trait:ident { $($method:ident($($name:ty)?)),+ })*) => {$(
        impl ser::$trait for &mut KeyEncoder {
            type Ok = ();
            type Error = EncodeError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result {
                    value.serialize(&mut **self)
                }
            )+

            #[inline]
            fn end(self) -> Result {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
