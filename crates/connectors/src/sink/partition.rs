//! Which directory a record goes to.

use std::fmt::{Display, Write};
use std::sync::Arc;

use serde::Serialize;
use yarnflow_dataflow::{Timestamp, Zone};

use super::time_level::TimeLevel;
use crate::error::FileError;
use crate::format::field_text;
use crate::hive::{DEFAULT_PARTITION, Escaping};

/// What Linux and HDFS allow by default.
const MAX_NAME_BYTES: usize = 255;

type WriteValue<T> = dyn Fn(&T, &mut dyn Write) -> Result<(), FileError> + Send + Sync;

/// The levels of directories between a sink's directory and its files.
#[derive(Clone)]
pub(super) struct Partitioning<T> {
    levels: Vec<Level<T>>,
    path: String,
}

#[derive(Clone)]
enum Level<T> {
    Time(TimeLevel),
    Field { name: String, value: Arc<WriteValue<T>> },
}

impl<T> Default for Partitioning<T> {
    fn default() -> Self {
        Self { levels: Vec::new(), path: String::new() }
    }
}

impl<T> Partitioning<T> {
    pub(super) fn add_time(&mut self, pattern: String) {
        self.levels.push(Level::Time(TimeLevel::new(pattern)));
    }

    pub(super) fn add_field<V: Display>(
        &mut self,
        name: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) {
        let value =
            Arc::new(move |record: &T, out: &mut dyn Write| Ok(write!(out, "{}", value(record))?));
        self.levels.push(Level::Field { name: name.into(), value });
    }

    pub(super) fn add_own_field(&mut self, name: &str)
    where
        T: Serialize,
    {
        let field = name.to_owned();
        let value = Arc::new(move |record: &T, out: &mut dyn Write| {
            let unfit = |source| FileError::PartitionField { name: field.clone(), source };
            Ok(out.write_str(&field_text(record, &field).map_err(unfit)?)?)
        });
        self.levels.push(Level::Field { name: name.into(), value });
    }

    /// Sets the zone of all times, and finds the mistakes that do not depend on a record.
    pub(super) fn plan(&mut self, zone: Zone) -> Result<(), FileError> {
        self.levels.iter_mut().try_for_each(|level| match level {
            Level::Time(level) => level.plan(zone.rules().clone()),
            Level::Field { name, .. } => check_name(name),
        })
    }

    pub(super) fn has_time(&self) -> bool {
        self.levels.iter().any(|level| matches!(level, Level::Time(_)))
    }

    pub(super) fn has_field(&self) -> bool {
        self.levels.iter().any(|level| matches!(level, Level::Field { .. }))
    }

    /// How many directories lie below the last one that is named by time.
    pub(super) fn levels_below_time(&self) -> usize {
        self.levels.iter().rev().take_while(|level| matches!(level, Level::Field { .. })).count()
    }

    /// The last millisecond of the partition that `time` is in, if any level is one of time.
    pub(super) fn last_time(&self, time: Timestamp) -> Option<Timestamp> {
        let last = |level: &Level<T>| match level {
            Level::Time(level) => Some(level.last_time(time)),
            Level::Field { .. } => None,
        };
        self.levels.iter().filter_map(last).min()
    }

    /// The selected directory, relative to the sink's: empty, or with a `/` after each level.
    pub(super) fn path(&self) -> &str {
        &self.path
    }

    /// Finds the record's directory.
    pub(super) fn select(&mut self, record: &T, time: Option<Timestamp>) -> Result<(), FileError> {
        self.path.clear();
        for level in &mut self.levels {
            match level {
                Level::Time(level) => {
                    self.path += level.name(time.ok_or(FileError::NoEventTime)?)?;
                }
                Level::Field { name, value } => {
                    let start = self.path.len();
                    self.path.extend([name, "="]);
                    value(record, &mut Escaping(&mut self.path))?;
                    if self.path.len() == start + name.len() + "=".len() {
                        self.path += DEFAULT_PARTITION;
                    }
                    check_name(&self.path[start..])?;
                }
            }
            self.path.push('/');
        }
        Ok(())
    }
}

pub(super) fn check_name(name: &str) -> Result<(), FileError> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    if fits && !name.starts_with(['.', '_']) && !name.contains([':', '/']) {
        return Ok(());
    }
    Err(FileError::BadPartition(name[..name.floor_char_boundary(2 * MAX_NAME_BYTES)].into()))
}
