//! Where a process function declares its states.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use yarnflow_state::Restore;

use super::handles::{BroadcastState, Handle, ListState, MapState, ValueState};
use super::table::{AnyTable, Contents, Shared, Table};
use crate::{Context, Data, Key, Result};

/// The name of a keyed state, and how long its contents live. A `&str` converts to one.
#[derive(Debug, Clone)]
pub struct StateName {
    name: String,
    ttl: Option<Duration>,
}

impl StateName {
    /// A state whose value, list elements or map entries each expire `ttl` after they were last
    /// written, in processing time. What has expired is never returned, and its memory is freed.
    pub fn expiring(name: &str, ttl: Duration) -> Self {
        Self { name: name.to_owned(), ttl: Some(ttl) }
    }
}

impl From<&str> for StateName {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), ttl: None }
    }
}

/// Declares the states of a [`Process`](super::Process), and restores them by name. A declaration
/// fails if the name is taken, or if the stored state has another type.
pub struct States<'a, K> {
    context: &'a Context,
    restore: &'a mut Restore,
    names: HashSet<String>,
    pub(super) tables: Vec<Box<dyn AnyTable>>,
    keys: PhantomData<fn(K)>,
}

impl<'a, K: Key> States<'a, K> {
    pub(super) fn new(context: &'a Context, restore: &'a mut Restore) -> Self {
        Self { context, restore, names: HashSet::new(), tables: Vec::new(), keys: PhantomData }
    }

    /// The task that runs the function.
    pub fn context(&self) -> &Context {
        self.context
    }

    /// One value for each key.
    pub fn value<V: Data>(&mut self, name: impl Into<StateName>) -> Result<ValueState<V>> {
        self.keyed("value", name.into()).map(ValueState)
    }

    /// A list for each key.
    pub fn list<V: Data>(&mut self, name: impl Into<StateName>) -> Result<ListState<V>> {
        self.keyed("list", name.into()).map(ListState)
    }

    /// A map for each key.
    pub fn map<M: Key, V: Data>(&mut self, name: impl Into<StateName>) -> Result<MapState<M, V>> {
        self.keyed("map", name.into()).map(MapState)
    }

    /// One value for all keys, which starts as its default.
    pub fn broadcast<V: Data + Default>(&mut self, name: &str) -> Result<BroadcastState<V>> {
        let name = self.reserve("broadcast", name)?;
        let value = Arc::<V>::new(self.restore.broadcast(&name)?.unwrap_or_default());
        Ok(BroadcastState(self.add(Shared { name, value })))
    }

    fn keyed<C: Contents>(&mut self, kind: &str, name: StateName) -> Result<Handle<C>> {
        let stored_name = self.reserve(kind, &name.name)?;
        let table = Table::<K, C>::restore(stored_name, name.ttl, self.context, self.restore)?;
        Ok(self.add(table))
    }

    /// The stored name has the kind in it, so that a list is never read as a value.
    fn reserve(&mut self, kind: &str, name: &str) -> Result<String> {
        if !self.names.insert(name.to_owned()) {
            return Err(format!("the state `{name}` is declared twice").into());
        }
        Ok(format!("{kind} {name}"))
    }

    fn add<C>(&mut self, table: impl AnyTable) -> Handle<C> {
        self.tables.push(Box::new(table));
        Handle::new(self.tables.len() - 1)
    }
}

impl<K> fmt::Debug for States<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(&self.names).finish()
    }
}
