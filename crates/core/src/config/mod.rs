//! Configuration under Flink's keys.
//!
//! Keys and values are checked when they are set, so reading one cannot fail.

mod choice;
pub mod flink;
mod job_key;
pub mod keys;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

pub use choice::{
    Architecture, Authentication, HighAvailability, LogLevel, RestartStrategy, Retention, Start,
    StateBackend, Target, ZooKeeperAcl,
};
pub use job_key::{Identity, JobKey};
pub use value::{
    GlibcVersion, MemorySize, PortRange, Sha256Digest, Value, parse_duration, spell_list,
};

/// Found in a key in any letter case, and across its separators.
const SENSITIVE_WORDS: [&str; 9] = [
    "password",
    "passwd",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "accountkey",
    "privatekey",
];

/// A key whose value has the type `T`. [`keys`] lists them all.
#[derive(Debug)]
pub struct Key<T> {
    name: &'static str,
    default: Option<&'static str>,
    value: PhantomData<fn() -> T>,
}

impl<T> Key<T> {
    /// The key as users write it.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

/// A family of keys that share a prefix, such as those that set environment variables.
#[derive(Debug)]
pub struct Prefix {
    /// The prefix, with its final dot.
    pub name: &'static str,
    /// What the keys do.
    pub description: &'static str,
}

/// One row of the table of keys.
#[derive(Debug)]
pub struct KeyInfo {
    /// The key.
    pub name: &'static str,
    /// Its older names.
    pub aliases: &'static [&'static str],
    /// The value that it has unless it is set.
    pub default: Option<&'static str>,
    /// The option's effect, as the reference page prints it.
    pub description: &'static str,
    check: fn(&str) -> Result<(), String>,
}

/// A setting that was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// There is no such key.
    #[error("unknown configuration key `{key}`{}", suggestion(nearest.as_deref()))]
    UnknownKey {
        /// The key as it was given.
        key: String,
        /// The most similar valid key, if any is similar.
        nearest: Option<String>,
    },
    /// Only Flink has this key, and ignoring it would change results.
    #[error("`{key}` is not supported: {instead}")]
    Unsupported {
        /// The key.
        key: String,
        /// What Yarnflow offers instead.
        instead: &'static str,
    },
    /// The key does not take this value.
    #[error("`{key}` cannot be `{value}`: {reason}")]
    BadValue {
        /// The key.
        key: String,
        /// The value as it was given.
        value: String,
        /// What was expected.
        reason: String,
    },
}

/// A set of valid settings.
#[derive(Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Config(BTreeMap<String, String>);

impl Config {
    /// Sets a key, under its current or an older name. The last value set wins.
    pub fn set(&mut self, key: &str, value: impl Into<String>) -> Result<(), ConfigError> {
        let value = value.into();
        let name = match keys::ALL.iter().find(|k| k.name == key || k.aliases.contains(&key)) {
            Some(info) => match (info.check)(&value) {
                Ok(()) => info.name,
                Err(reason) => {
                    return Err(ConfigError::BadValue { key: key.into(), value, reason });
                }
            },
            None if keys::PREFIXES.iter().any(|prefix| prefix.strip(key).is_some()) => key,
            None => return self.set_foreign(key, value),
        };
        self.0.insert(name.to_owned(), value);
        Ok(())
    }

    /// Sets a key that takes a list.
    pub fn set_list(&mut self, key: &Key<Vec<String>>, items: &[String]) {
        self.0.insert(key.name.to_owned(), spell_list(items));
    }

    /// Takes over the settings of `other` whose keys start with one of `prefixes`.
    pub fn adopt(&mut self, other: &Self, prefixes: &[&str]) {
        let adopted =
            other.0.iter().filter(|(key, _)| prefixes.iter().any(|it| key.starts_with(it)));
        self.0.extend(adopted.map(|(key, value)| (key.clone(), value.clone())));
    }

    /// Returns `key` to its default.
    pub fn unset<T>(&mut self, key: &Key<T>) {
        self.0.remove(key.name);
    }

    /// The value of `key`, or its default.
    pub fn get<T: Value>(&self, key: &Key<T>) -> T {
        let text = self.0.get(key.name).map(String::as_str).or(key.default);
        let value = text.map_or_else(T::unset, |text| T::parse(text).ok());
        value.expect("values are checked when they are set, and defaults by a test")
    }

    /// Whether `key` was given a value.
    pub fn is_set<T>(&self, key: &Key<T>) -> bool {
        self.0.contains_key(key.name)
    }

    /// What the job is known by beyond its application, if anything.
    pub fn identity(&self) -> Option<Identity> {
        let request = || self.get(&keys::REQUEST_ID).map(Identity::Request);
        self.get(&keys::JOB_KEY).map(Identity::Key).or_else(request)
    }

    /// The time between periodic checkpoints, if the job takes any. As in Flink, zero means none.
    pub fn checkpoint_interval(&self) -> Option<std::time::Duration> {
        self.get(&keys::CHECKPOINT_INTERVAL).filter(|interval| !interval.is_zero())
    }

    /// Whether the job's checkpoints must outlive it, and no setting gives them a place to. Its own
    /// directory, which holds them otherwise, ends with it unless it has a key.
    pub fn lacks_checkpoint_directory(&self) -> bool {
        self.get(&keys::CHECKPOINT_RETENTION) != Retention::Never
            && !self.is_set(&keys::CHECKPOINT_DIRECTORY)
            && !self.is_set(&keys::JOB_KEY)
    }

    /// Sends the checkpoints to the URL `directory`, if they [lack one](Self::lacks_checkpoint_directory).
    pub fn default_checkpoints_to(&mut self, directory: String) {
        if self.lacks_checkpoint_directory() {
            self.0.insert(keys::CHECKPOINT_DIRECTORY.name.into(), directory);
        }
    }

    /// Adds the defaults that depend on the job. One that never ends would commit no output without
    /// periodic checkpoints, and could not survive a failure.
    pub fn add_defaults_for(&mut self, graph: &crate::JobGraph) {
        if !graph.bounded {
            self.0.entry(keys::CHECKPOINT_INTERVAL.name.into()).or_insert_with(|| "10s".into());
        }
    }

    /// Every setting, fit to be shown: the value of a key that sounds secret is hidden.
    pub fn redacted(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| {
            let letters = key.to_lowercase().replace(['.', '-', '_'], "");
            let sensitive = SENSITIVE_WORDS.iter().any(|word| letters.contains(word));
            (key.as_str(), if sensitive { "******" } else { value })
        })
    }

    /// The settings of one family, without their prefix.
    pub fn with_prefix<'a>(&'a self, prefix: &Prefix) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(|(key, value)| Some((prefix.strip(key)?, value.as_str())))
    }
}

impl Prefix {
    fn strip<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.strip_prefix(self.name).filter(|rest| !rest.is_empty())
    }
}

fn suggestion(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("; the nearest valid one is `{name}`")).unwrap_or_default()
}

/// The valid key that differs least from `key`, and in no more than a third of it.
fn nearest(key: &str) -> Option<String> {
    // A comparison takes time with the square of the length.
    const LONGEST_TYPO: usize = 256;
    if key.len() > LONGEST_TYPO {
        return None;
    }
    let last_word = key.rsplit('.').next().unwrap_or_default();
    let names = keys::ALL.iter().map(|info| info.name.to_owned());
    let members = keys::PREFIXES.iter().map(|prefix| match last_word {
        "" => format!("{}NAME", prefix.name),
        word => format!("{}{word}", prefix.name),
    });
    let distances = names.chain(members).map(|name| (strsim::osa_distance(key, &name), name));
    distances.min().filter(|(distance, _)| 3 * distance <= key.len()).map(|(_, name)| name)
}

impl TryFrom<BTreeMap<String, String>> for Config {
    type Error = ConfigError;

    fn try_from(settings: BTreeMap<String, String>) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        settings.into_iter().try_for_each(|(key, value)| config.set(&key, value))?;
        Ok(config)
    }
}

/// Shows only the keys, because an environment variable's value may be a password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(key: &str, value: &str) -> String {
        Config::default().set(key, value).unwrap_err().to_string()
    }

    #[test]
    fn every_default_is_valid() {
        for key in keys::ALL {
            assert_eq!(key.default.map_or(Ok(()), key.check), Ok(()), "{}", key.name);
        }
    }

    #[test]
    fn an_older_name_sets_the_current_key() {
        let mut config = Config::default();
        config.set("yarn.ship-directories", "a;b").unwrap();
        assert_eq!(config.get(&keys::YARN_SHIP_FILES), ["a", "b"]);
    }

    #[test]
    fn a_misspelt_key_is_refused_with_its_neighbour() {
        assert!(refusal("yarn.aplication.queue", "etl").ends_with("`yarn.application.queue`"));
        assert!(
            refusal("containerised.master.env.TZ", "").ends_with("containerized.master.env.TZ`")
        );
        assert_eq!(refusal("shop.kafka.topic", ""), "unknown configuration key `shop.kafka.topic`");
    }

    #[test]
    fn a_very_long_key_is_compared_with_no_other() {
        let key = format!("containerized.master.emv.{}", "X".repeat(120_000));
        assert_eq!((nearest(&key[..40]).is_some(), nearest(&key)), (true, None));
    }

    #[test]
    fn a_bad_value_is_refused_with_its_key() {
        let message = refusal("taskmanager.numberOfTaskSlots", "0");
        assert!(message.starts_with("`taskmanager.numberOfTaskSlots` cannot be `0`"), "{message}");
    }

    #[test]
    fn values_survive_json_and_stay_out_of_debug_output() {
        let mut config = Config::default();
        config.set("containerized.master.env.PASSWORD", " a\"$b\n").unwrap();
        let copy: Config = serde_json::from_str(&serde_json::to_string(&config).unwrap()).unwrap();
        assert!(copy.with_prefix(&keys::MASTER_ENV).eq([("PASSWORD", " a\"$b\n")]));
        assert_eq!(format!("{config:?}"), r#"{"containerized.master.env.PASSWORD"}"#);
    }
}
