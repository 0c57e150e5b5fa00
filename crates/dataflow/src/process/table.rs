//! The storage behind each state of a process function.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow_state::Restore;

use crate::operator::{StateVisitor, TimerMap};
use crate::{Context, Data, Key, Result, Timestamp};

/// A state of any type.
pub(super) trait AnyTable: Any {
    fn visit(&mut self, visit: &mut StateVisitor<'_>);

    /// Frees what has expired, and says when to call again.
    fn expire(&mut self, _now: Timestamp) -> Option<Timestamp> {
        None
    }
}

/// A value, and the processing time at which it was written. That is [`Timestamp::MIN`] in a state
/// that does not expire.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Written<V>(pub(super) V, pub(super) Timestamp);

impl<V: Default> Default for Written<V> {
    fn default() -> Self {
        Self(V::default(), Timestamp::MAX)
    }
}

impl<V: Default> Written<V> {
    /// The value, to be written now. One that has expired starts again from its default.
    pub(super) fn renew(&mut self, expiry: Expiry) -> &mut V {
        if !expiry.spares(self) {
            self.0 = V::default();
        }
        self.1 = expiry.now;
        &mut self.0
    }
}

/// Tells what has expired at one moment.
#[derive(Clone, Copy)]
pub(super) struct Expiry {
    /// The stamp of what is written now.
    pub(super) now: Timestamp,
    ttl: Option<Duration>,
}

impl Expiry {
    pub(super) fn spares<V>(self, value: &Written<V>) -> bool {
        self.ttl.is_none_or(|ttl| self.now < value.1 + ttl)
    }

    /// When what is written now expires.
    fn deadline(self) -> Option<Timestamp> {
        self.ttl.map(|ttl| self.now + ttl)
    }
}

/// What one key holds in one state. Each element expires on its own.
pub(super) trait Contents: Data + Default {
    fn stamps(&mut self) -> impl Iterator<Item = &mut Timestamp>;
    fn drop_expired(&mut self, expiry: Expiry);
}

impl<V: Data> Contents for Option<Written<V>> {
    fn stamps(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.iter_mut().map(|value| &mut value.1)
    }

    fn drop_expired(&mut self, expiry: Expiry) {
        self.take_if(|value| !expiry.spares(value));
    }
}

impl<V: Data> Contents for VecDeque<Written<V>> {
    fn stamps(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.iter_mut().map(|value| &mut value.1)
    }

    fn drop_expired(&mut self, expiry: Expiry) {
        self.retain(|value| expiry.spares(value));
    }
}

impl<M: Key, V: Data> Contents for HashMap<M, Written<V>> {
    fn stamps(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.values_mut().map(|value| &mut value.1)
    }

    fn drop_expired(&mut self, expiry: Expiry) {
        self.retain(|_, value| expiry.spares(value));
    }
}

/// One keyed state.
pub(super) struct Table<K, C> {
    name: String,
    ttl: Option<Duration>,
    context: Context,
    pub(super) contents: TimerMap<K, C>,
}

impl<K: Key, C: Contents> Table<K, C> {
    pub(super) fn restore(
        name: String,
        ttl: Option<Duration>,
        context: &Context,
        restore: &mut Restore,
    ) -> Result<Self> {
        let now = context.now();
        let contents = TimerMap::restore(restore, &name, |contents: &mut C| {
            let ttl = ttl?;
            // What was written before the state had a time to live gets all of it.
            contents.stamps().filter(|stamp| **stamp == Timestamp::MIN).for_each(|s| *s = now);
            contents.stamps().min().map(|oldest| *oldest + ttl)
        })?;
        Ok(Self { name, ttl, context: context.clone(), contents })
    }

    pub(super) fn expiry(&self) -> Expiry {
        Expiry { now: self.ttl.map_or(Timestamp::MIN, |_| self.context.now()), ttl: self.ttl }
    }

    /// Lets `write` add to a key's contents, and makes sure that those expire.
    pub(super) fn write<R>(&mut self, key: &K, write: impl FnOnce(&mut C, Expiry) -> R) -> R {
        let expiry = self.expiry();
        let result = write(self.contents.get_or_insert_with(key, C::default), expiry);
        self.contents.register_timer(key, expiry.deadline());
        result
    }

    /// Lets `shrink` take from a key's contents, and forgets the key if none are left.
    pub(super) fn shrink<R>(
        &mut self,
        key: &K,
        shrink: impl FnOnce(&mut C, Expiry) -> R,
    ) -> Option<R> {
        let expiry = self.expiry();
        let contents = self.contents.get_mut(key)?;
        let result = shrink(contents, expiry);
        if contents.stamps().next().is_none() {
            self.contents.remove(key);
        }
        Some(result)
    }
}

impl<K: Key, C: Contents> AnyTable for Table<K, C> {
    fn visit(&mut self, visit: &mut StateVisitor<'_>) {
        visit(&self.name, &mut self.contents);
    }

    fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        let ttl = self.ttl?;
        // Reads skip what has expired, so a key whose elements expire one by one can wait, and is
        // not swept for each.
        let not_before = now + (ttl / 4).max(Duration::from_millis(1));
        while let Some((_, key)) = self.contents.pop_due(now) {
            let oldest = self.shrink(&key, |contents, expiry| {
                contents.drop_expired(expiry);
                contents.stamps().min().copied()
            });
            self.contents
                .register_timer(&key, oldest.flatten().map(|oldest| not_before.max(oldest + ttl)));
        }
        self.contents.next_due()
    }
}

/// One broadcast state. A snapshot shares the value, and a change copies it if it must.
pub(super) struct Shared<V> {
    pub(super) name: String,
    pub(super) value: Arc<V>,
}

impl<V: Data> AnyTable for Shared<V> {
    fn visit(&mut self, visit: &mut StateVisitor<'_>) {
        visit(&self.name, &mut self.value);
    }
}
