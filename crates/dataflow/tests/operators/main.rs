//! The stateful operators, run through `TestJob` and compared with naive models and with Flink.
#![cfg(test)]

mod async_calls;
mod bounded_joins;
mod calendar;
mod deduplication;
mod evolution;
mod extension;
mod flink;
mod joins;
mod lookup;
mod maps;
mod process;
mod records;
mod script;
mod sinks;
mod time;
mod top;
mod values;
mod windows;

use std::time::Duration;

fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
