//! The handles through which a process function reaches its states.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::table::{Contents, Expiry, Shared, Table, Written};
use super::{BroadcastContext, KeyContext};
use crate::{Data, Key};

/// The position of a state among those of its function.
pub(super) struct Handle<C> {
    index: usize,
    contents: PhantomData<fn() -> C>,
}

impl<C> Handle<C> {
    pub(super) fn new(index: usize) -> Self {
        Self { index, contents: PhantomData }
    }
}

impl<C: Contents> Handle<C> {
    fn read<'a, K: Key>(&self, cx: &'a KeyContext<'_, K>) -> (Option<&'a C>, Expiry) {
        let table: &Table<K, C> = cx.scope.table(self.index);
        (table.contents.get(cx.key), table.expiry())
    }

    fn table<'a, K: Key>(&self, cx: &'a mut KeyContext<'_, K>) -> (&'a mut Table<K, C>, &'a K) {
        (cx.scope.table_mut(self.index), cx.key)
    }

    fn write<K: Key, R>(
        &self,
        cx: &mut KeyContext<'_, K>,
        write: impl FnOnce(&mut C, Expiry) -> R,
    ) -> R {
        let (table, key) = self.table(cx);
        table.write(key, write)
    }

    fn shrink<K: Key, R>(
        &self,
        cx: &mut KeyContext<'_, K>,
        shrink: impl FnOnce(&mut C, Expiry) -> R,
    ) -> Option<R> {
        let (table, key) = self.table(cx);
        table.shrink(key, shrink)
    }

    /// Removes the key's contents, and returns those that have not expired.
    fn take<K: Key>(&self, cx: &mut KeyContext<'_, K>) -> C {
        let (table, key) = self.table(cx);
        let mut contents = table.contents.remove(key).unwrap_or_default();
        contents.drop_expired(table.expiry());
        contents
    }
}

impl<C> fmt::Debug for Handle<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.index.fmt(f)
    }
}

fn live<V>(value: Option<&Written<V>>, expiry: Expiry) -> Option<&V> {
    value.filter(|value| expiry.spares(value)).map(|value| &value.0)
}

/// One value for each key, from [`States::value`](super::States::value).
#[derive(Debug)]
pub struct ValueState<V>(pub(super) Handle<Option<Written<V>>>);

impl<V: Data> ValueState<V> {
    /// The current key's value.
    pub fn get<'a, K: Key>(&self, cx: &'a KeyContext<'_, K>) -> Option<&'a V> {
        let (value, expiry) = self.0.read(cx);
        live(value?.as_ref(), expiry)
    }

    /// Replaces the current key's value.
    pub fn set<K: Key>(&self, cx: &mut KeyContext<'_, K>, value: V) {
        self.0.write(cx, |slot, expiry| *slot = Some(Written(value, expiry.now)));
    }

    /// Changes the current key's value in place, starting from the type's default if there is none.
    pub fn update<K: Key, R>(
        &self,
        cx: &mut KeyContext<'_, K>,
        change: impl FnOnce(&mut V) -> R,
    ) -> R
    where
        V: Default,
    {
        self.0.write(cx, |slot, expiry| change(slot.get_or_insert_default().renew(expiry)))
    }

    /// Removes the current key's value, and returns it.
    pub fn take<K: Key>(&self, cx: &mut KeyContext<'_, K>) -> Option<V> {
        self.0.take(cx).map(|value| value.0)
    }
}

/// A list for each key, from [`States::list`](super::States::list).
#[derive(Debug)]
pub struct ListState<V>(pub(super) Handle<VecDeque<Written<V>>>);

impl<V: Data> ListState<V> {
    /// The current key's elements, oldest first.
    pub fn iter<'a, K: Key>(&self, cx: &'a KeyContext<'_, K>) -> impl Iterator<Item = &'a V> {
        let (list, expiry) = self.0.read(cx);
        list.into_iter().flatten().filter_map(move |value| live(Some(value), expiry))
    }

    /// Appends an element to the current key's list.
    pub fn push<K: Key>(&self, cx: &mut KeyContext<'_, K>, value: V) {
        self.0.write(cx, |list, expiry| list.push_back(Written(value, expiry.now)));
    }

    /// Keeps only the current key's elements for which `keep` is true.
    pub fn retain<K: Key>(&self, cx: &mut KeyContext<'_, K>, mut keep: impl FnMut(&V) -> bool) {
        self.0
            .shrink(cx, |list, expiry| list.retain(|value| expiry.spares(value) && keep(&value.0)));
    }

    /// Removes the current key's elements, and returns them.
    pub fn take<K: Key>(&self, cx: &mut KeyContext<'_, K>) -> Vec<V> {
        self.0.take(cx).into_iter().map(|value| value.0).collect()
    }
}

/// A map for each key, from [`States::map`](super::States::map).
#[derive(Debug)]
pub struct MapState<M, V>(pub(super) Handle<HashMap<M, Written<V>>>);

impl<M: Key, V: Data> MapState<M, V> {
    /// One entry of the current key's map.
    pub fn get<'a, K: Key>(&self, cx: &'a KeyContext<'_, K>, entry: &M) -> Option<&'a V> {
        let (map, expiry) = self.0.read(cx);
        live(map?.get(entry), expiry)
    }

    /// The entries of the current key's map, in no order.
    pub fn iter<'a, K: Key>(
        &self,
        cx: &'a KeyContext<'_, K>,
    ) -> impl Iterator<Item = (&'a M, &'a V)> {
        let (map, expiry) = self.0.read(cx);
        let entries = map.into_iter().flatten();
        entries.filter_map(move |(entry, value)| Some((entry, live(Some(value), expiry)?)))
    }

    /// Sets an entry, and returns its earlier value.
    pub fn insert<K: Key>(&self, cx: &mut KeyContext<'_, K>, entry: M, value: V) -> Option<V> {
        self.0.write(cx, |map, expiry| {
            let earlier = map.insert(entry, Written(value, expiry.now));
            earlier.filter(|value| expiry.spares(value)).map(|value| value.0)
        })
    }

    /// Changes an entry in place, starting from its default if there is none.
    pub fn update<K: Key, R>(
        &self,
        cx: &mut KeyContext<'_, K>,
        entry: M,
        change: impl FnOnce(&mut V) -> R,
    ) -> R
    where
        V: Default,
    {
        self.0.write(cx, |map, expiry| change(map.entry(entry).or_default().renew(expiry)))
    }

    /// Removes an entry, and returns its value.
    pub fn remove<K: Key>(&self, cx: &mut KeyContext<'_, K>, entry: &M) -> Option<V> {
        let remove = |map: &mut HashMap<_, _>, expiry: Expiry| {
            map.remove(entry).filter(|value| expiry.spares(value))
        };
        self.0.shrink(cx, remove)?.map(|value| value.0)
    }

    /// Removes the entries of the current key's map, and returns them.
    pub fn take<K: Key>(&self, cx: &mut KeyContext<'_, K>) -> HashMap<M, V> {
        self.0.take(cx).into_iter().map(|(entry, value)| (entry, value.0)).collect()
    }
}

/// One value for all keys, from [`States::broadcast`](super::States::broadcast). Only the
/// broadcast side can change it, so that it stays the same in every task.
#[derive(Debug)]
pub struct BroadcastState<V>(pub(super) Handle<V>);

impl<V: Data> BroadcastState<V> {
    /// The value. It does not borrow `cx`, so keyed state can be changed while it is in use.
    pub fn get<K: Key>(&self, cx: &KeyContext<'_, K>) -> Arc<V> {
        cx.scope.table::<Shared<V>>(self.0.index).value.clone()
    }

    /// Gives mutable access to the value.
    pub fn get_mut<'a, K: Key>(&self, cx: &'a mut BroadcastContext<'_, K>) -> &'a mut V {
        Arc::make_mut(&mut cx.scope.table_mut::<Shared<V>>(self.0.index).value)
    }
}
