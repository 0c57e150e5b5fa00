//! What a process function can reach while it handles a record or a timer.

use std::any::Any;
use std::fmt;

use super::Timer;
use super::table::AnyTable;
use super::timers::Timers;
use crate::{Context, Key, Timestamp};

const FOREIGN_HANDLE: &str = "a state's handle works only in the function that declared it";

/// The states and timers of all keys of one task.
pub(super) struct Scope<K> {
    pub(super) context: Context,
    pub(super) tables: Vec<Box<dyn AnyTable>>,
    pub(super) event_timers: Timers<K>,
    pub(super) clock_timers: Timers<K>,
    pub(super) watermark: Timestamp,
}

impl<K> Scope<K> {
    pub(super) fn table<T: AnyTable>(&self, index: usize) -> &T {
        let table = self.tables.get(index).map(|table| &**table as &dyn Any);
        table.and_then(|table| table.downcast_ref()).expect(FOREIGN_HANDLE)
    }

    pub(super) fn table_mut<T: AnyTable>(&mut self, index: usize) -> &mut T {
        let table = self.tables.get_mut(index).map(|table| &mut **table as &mut dyn Any);
        table.and_then(|table| table.downcast_mut()).expect(FOREIGN_HANDLE)
    }
}

/// The current key, with its time and timers. State handles take it to know the key.
pub struct KeyContext<'a, K> {
    pub(super) scope: &'a mut Scope<K>,
    pub(super) key: &'a K,
    pub(super) time: Timestamp,
}

impl<'a, K: Key> KeyContext<'a, K> {
    /// The key of the record or timer.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The event time of the record or of the event-time timer, if it has one.
    pub fn time(&self) -> Option<Timestamp> {
        (self.time != Timestamp::MIN).then_some(self.time)
    }

    /// How far event time has come. It is [`Timestamp::MAX`] at the end of the input, so a timer
    /// that always sets another must stop there. A restore keeps it.
    pub fn watermark(&self) -> Timestamp {
        self.scope.watermark
    }

    /// The processing time.
    pub fn now(&self) -> Timestamp {
        self.scope.context.now()
    }

    /// Sets a timer for this key. One that is already due fires with the next watermark or tick.
    pub fn set_timer(&mut self, timer: Timer) {
        match timer {
            Timer::EventTime(time) => self.scope.event_timers.set(self.key, time),
            Timer::ProcessingTime(time) => self.scope.clock_timers.set(self.key, time),
        }
    }

    /// Takes a timer of this key back, if it is set.
    pub fn cancel_timer(&mut self, timer: Timer) {
        match timer {
            Timer::EventTime(time) => self.scope.event_timers.cancel(self.key, time),
            Timer::ProcessingTime(time) => self.scope.clock_timers.cancel(self.key, time),
        }
    }
}

impl<K> fmt::Debug for KeyContext<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyContext").field("time", &self.time).finish_non_exhaustive()
    }
}

/// The right to change [`BroadcastState`](super::BroadcastState).
pub struct BroadcastContext<'a, K> {
    pub(super) scope: &'a mut Scope<K>,
}

impl<K> fmt::Debug for BroadcastContext<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BroadcastContext").finish_non_exhaustive()
    }
}
