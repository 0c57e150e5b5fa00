//! Which directory a record goes to.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use yarnflow_dataflow::Timestamp;

use crate::error::FileError;

/// What Linux and HDFS allow by default.
const MAX_NAME_BYTES: usize = 255;
/// What Hive escapes in a partition's value, besides control characters.
const ESCAPED: &str = "\"#%'*/:=?[\\]^{";

type WriteValue<T> = dyn Fn(&T, &mut dyn Write) -> fmt::Result + Send + Sync;

/// The levels of directories between a sink's directory and its files.
#[derive(Clone)]
pub(super) struct Bucketing<T> {
    levels: Vec<Level<T>>,
    path: String,
}

#[derive(Clone)]
enum Level<T> {
    Time(TimeLevel),
    Field { name: String, value: Arc<WriteValue<T>> },
}

#[derive(Clone)]
struct TimeLevel {
    format: String,
    /// The last second that was formatted. Most records share it with the one before.
    second: Option<i64>,
    formatted: String,
}

impl<T> Default for Bucketing<T> {
    fn default() -> Self {
        Self { levels: Vec::new(), path: String::new() }
    }
}

impl<T> Bucketing<T> {
    pub(super) fn add_time(&mut self, format: String) {
        self.levels.push(Level::Time(TimeLevel { format, second: None, formatted: String::new() }));
    }

    pub(super) fn add_field<V: Display>(
        &mut self,
        name: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) {
        let value =
            Arc::new(move |record: &T, out: &mut dyn Write| write!(out, "{}", value(record)));
        self.levels.push(Level::Field { name: name.into(), value });
    }

    /// Finds the mistakes that do not depend on a record.
    pub(super) fn check(&mut self) -> Result<(), FileError> {
        self.levels.iter_mut().try_for_each(|level| match level {
            Level::Time(level) => level.name(Timestamp::from_millis(0)).map(drop),
            Level::Field { name, .. } => check_name(name),
        })
    }

    /// The record's directory, relative to the sink's: empty, or with a `/` after each level.
    pub(super) fn of(&mut self, record: &T, time: Option<Timestamp>) -> Result<&str, FileError> {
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
                    check_name(&self.path[start..])?;
                }
            }
            self.path.push('/');
        }
        Ok(&self.path)
    }
}

impl TimeLevel {
    fn name(&mut self, time: Timestamp) -> Result<&str, FileError> {
        let (millis, format) = (time.as_millis(), &self.format);
        let second = millis.div_euclid(1000);
        if self.second != Some(second) {
            let formatted = jiff::Timestamp::from_second(second)
                .and_then(|time| jiff::fmt::strtime::format(format, time))
                .map_err(|source| FileError::BadTime { millis, format: format.clone(), source })?;
            formatted.split('/').try_for_each(check_name)?;
            (self.second, self.formatted) = (Some(second), formatted);
        }
        Ok(&self.formatted)
    }
}

fn check_name(name: &str) -> Result<(), FileError> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    if fits && !name.starts_with(['.', '_']) && !name.contains([':', '/']) {
        return Ok(());
    }
    Err(FileError::BadBucket(name[..name.floor_char_boundary(2 * MAX_NAME_BYTES)].into()))
}

struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| {
            if c.is_ascii_control() || ESCAPED.contains(c) {
                write!(self.0, "%{:02X}", u32::from(c))
            } else {
                self.0.write_char(c)
            }
        })
    }
}
