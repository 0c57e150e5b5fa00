//! Reads values, and refuses a type that would lose or alter anything of them.

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Error as _, Expected, Visitor};
use serde::forward_to_deserialize_any;

use super::{CodecError, Result, descend, tag};

/// Reads values that lie one after another.
pub struct Decoder<'de> {
    rest: &'de [u8],
    /// Whether a stored field that the type does not have is dropped instead of refused.
    drops_fields: bool,
    /// The name that was read last, for messages.
    field: &'de str,
    depth: u32,
}

impl<'de> Decoder<'de> {
    /// A decoder at the start of `bytes`.
    pub fn new(bytes: &'de [u8]) -> Self {
        Self { rest: bytes, drops_fields: false, field: "", depth: 0 }
    }

    /// Makes it drop the stored fields that a type lacks, instead of refusing them.
    pub fn dropping_fields(self, drops_fields: bool) -> Self {
        Self { drops_fields, ..self }
    }

    /// Whether all values have been read.
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Reads the next value.
    pub fn value<T: Deserialize<'de>>(&mut self) -> Result<T> {
        T::deserialize(self)
    }

    fn peek(&self) -> Result<u8> {
        self.rest.first().copied().ok_or_else(damaged)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk().ok_or_else(damaged)?;
        self.rest = rest;
        Ok(*array)
    }

    fn number(&mut self) -> Result<u128> {
        let mut number = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let [byte] = self.array()?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }

    fn bytes(&mut self) -> Result<&'de [u8]> {
        let length = self.number()?.try_into().map_err(|_| damaged())?;
        self.rest.split_off(..length).ok_or_else(damaged)
    }

    fn text(&mut self) -> Result<&'de str> {
        str::from_utf8(self.bytes()?).map_err(|_| damaged())
    }

    /// Refuses the next value unless it has one of `tags`. Serde's visitors would take more.
    fn require(&self, tags: &[u8], expected: &dyn Expected) -> Result {
        let stored = match self.peek()? {
            found if tags.contains(&found) => return Ok(()),
            tag::UNIT => "a unit",
            tag::NONE | tag::SOME => "an option",
            tag::FALSE | tag::TRUE => "a boolean",
            tag::NATURAL | tag::NEGATIVE => "an integer",
            tag::F32 => "an f32",
            tag::F64 => "an f64",
            tag::TEXT => "a string",
            tag::BYTES => "bytes",
            tag::SEQUENCE => "a sequence or tuple",
            tag::MAP => "a map, struct or enum",
            _ => return Err(damaged()),
        };
        Err(CodecError::invalid_type(de::Unexpected::Other(stored), expected))
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        descend(&mut self.depth)?;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Lets `visit` read the parts of a sequence or map, all of which it must take.
    fn parts<T>(
        &mut self,
        named: bool,
        visit: impl FnOnce(Parts<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        let value = self.nested(|decoder| visit(Parts { decoder, named }))?;
        match self.array()? {
            [tag::END] => Ok(value),
            _ => Err(CodecError::custom("more elements are stored than the type has")),
        }
    }

    /// Opens a map whose keys are the names of fields or of a variant.
    fn open_named(&mut self, expected: &dyn Expected) -> Result<&mut Self> {
        self.require(&[tag::MAP], expected)?;
        self.array::<1>()?;
        Ok(self)
    }
}

fn damaged() -> CodecError {
    CodecError::custom("the bytes are no valid value")
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = CodecError;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct identifier
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let [tag] = self.array()?;
        match tag {
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::SOME => self.nested(|inner| visitor.visit_some(inner)),
            tag::FALSE | tag::TRUE => visitor.visit_bool(tag == tag::TRUE),
            tag::NATURAL => {
                let wide = self.number()?;
                match wide.try_into() {
                    Ok(narrow) => visitor.visit_u64(narrow),
                    Err(_) => visitor.visit_u128(wide),
                }
            }
            tag::NEGATIVE => {
                let wide = !self.number()?.cast_signed();
                match wide.try_into() {
                    Ok(narrow) => visitor.visit_i64(narrow),
                    Err(_) => visitor.visit_i128(wide),
                }
            }
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            tag::TEXT => visitor.visit_borrowed_str(self.text()?),
            tag::BYTES => visitor.visit_borrowed_bytes(self.bytes()?),
            tag::SEQUENCE => self.parts(false, |parts| visitor.visit_seq(parts)),
            tag::MAP => self.parts(false, |parts| visitor.visit_map(parts)),
            _ => Err(damaged()),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.require(&[tag::F32], &visitor)?;
        self.deserialize_any(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.require(&[tag::F32, tag::F64], &visitor)?;
        self.deserialize_any(visitor)
    }

    /// A value may become optional.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            tag::NONE | tag::SOME => self.deserialize_any(visitor),
            _ => self.nested(|inner| visitor.visit_some(inner)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.require(&[tag::MAP], &visitor)?;
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.open_named(&visitor)?.parts(true, |fields| visitor.visit_map(fields))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let decoder = self.open_named(&visitor)?;
        decoder.parts(true, |variant| visitor.visit_enum(MapAccessDeserializer::new(variant)))
    }

    /// A derived `Deserialize` asks for this when it meets a field that it does not know.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.drops_fields {
            return self.deserialize_any(visitor);
        }
        Err(CodecError::custom(format_args!(
            "it no longer has the field `{}`; `--allowNonRestoredState` drops that",
            self.field
        )))
    }
}

/// The inside of a sequence or map.
struct Parts<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    /// Whether the keys must be names. Serde would take a number as a field's position.
    named: bool,
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de> {
    type Error = CodecError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.decoder.peek()? {
            tag::END => Ok(None),
            _ => seed.deserialize(&mut *self.decoder).map(Some),
        }
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.decoder.peek()? {
            tag::END => return Ok(None),
            tag::TEXT => self.decoder.field = Decoder::new(self.decoder.rest).value()?,
            _ if self.named => self.decoder.require(&[tag::TEXT], &"a name")?,
            _ => {}
        }
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }
}
