//! Hands a row, an object or a list to serde, and names the entry that does not fit.

use std::fmt::Display;
use std::iter::Enumerate;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::ValueError;

/// Values, each with its name.
pub(crate) struct Entries<I, K, V> {
    rest: Enumerate<I>,
    /// The entry whose name has been taken.
    pending: Option<(usize, (K, V))>,
}

impl<I: Iterator<Item = (K, V)>, K, V> Entries<I, K, V> {
    #[inline]
    pub(crate) fn new(entries: I) -> Self {
        Self { rest: entries.enumerate(), pending: None }
    }
}

impl<'de, I, K, V> Entries<I, Option<K>, V>
where
    I: Iterator<Item = (Option<K>, V)>,
    K: Display,
    V: Deserializer<'de, Error = ValueError>,
{
    /// Gives the values in order, and fails if `visitor` leaves any. Names are only for messages.
    #[inline]
    pub(crate) fn visit_all<T: Visitor<'de>>(mut self, visitor: T) -> Result<T::Value, ValueError> {
        let value = visitor.visit_seq(&mut self)?;
        match self.rest.next() {
            Some((taken, _)) => Err(ValueError::new(format_args!("has more values than {taken}"))),
            None => Ok(value),
        }
    }
}

impl<'de, I, K, V> Entries<I, K, V>
where
    Self: MapAccess<'de, Error = ValueError>,
    K: Display,
{
    /// Gives the values with their names.
    #[inline]
    pub(crate) fn visit_named<T: Visitor<'de>>(
        mut self,
        visitor: T,
    ) -> Result<T::Value, ValueError> {
        visitor.visit_map(&mut self).map_err(|mismatch| {
            mismatch.at_name(self.pending.as_ref().map(|(_, (name, _))| name as &dyn Display))
        })
    }
}

impl<'de, I, K, V> MapAccess<'de> for Entries<I, K, V>
where
    I: Iterator<Item = (K, V)>,
    K: Deserializer<'de, Error = ValueError> + Copy + Display,
    V: Deserializer<'de, Error = ValueError>,
{
    type Error = ValueError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ValueError> {
        self.pending = self.rest.next();
        self.pending.as_ref().map(|(_, (name, _))| seed.deserialize(*name)).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, ValueError> {
        let early = || ValueError::custom("it asked for a value before its name");
        let (position, (name, value)) = self.pending.take().ok_or_else(early)?;
        seed.deserialize(value).map_err(|mismatch| mismatch.within(position, Some(&name)))
    }
}

impl<'de, I, K, V> SeqAccess<'de> for Entries<I, Option<K>, V>
where
    I: Iterator<Item = (Option<K>, V)>,
    K: Display,
    V: Deserializer<'de, Error = ValueError>,
{
    type Error = ValueError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ValueError> {
        let Some((position, (name, value))) = self.rest.next() else { return Ok(None) };
        let name = name.as_ref().map(|name| name as &dyn Display);
        seed.deserialize(value).map(Some).map_err(|mismatch| mismatch.within(position, name))
    }

    fn size_hint(&self) -> Option<usize> {
        self.rest.size_hint().1
    }
}
