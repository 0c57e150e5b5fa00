//! A job's durable name.

use std::fmt;

use super::Value;

/// YARN refuses a tag of more than 100 characters.
const MAX_LENGTH: usize = 80;
const KEY_TAG: &str = "yarnflow.job-key:";
const REQUEST_TAG: &str = "yarnflow.request:";

/// Names a job across its applications. It is safe as the name of a directory, and is in lower
/// case, as YARN's tags are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobKey(String);

/// What the applications of one job have in common: its key, or without one its request id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    /// The job's key.
    Key(JobKey),
    /// The id of the request that started a job without a key.
    Request(JobKey),
}

impl Identity {
    /// The identity among the tags of an application, if it has one.
    pub fn from_tags(tags: &[String]) -> Option<Self> {
        let after =
            |prefix| tags.iter().find_map(|tag| JobKey::parse(tag.strip_prefix(prefix)?).ok());
        after(KEY_TAG).map(Self::Key).or_else(|| after(REQUEST_TAG).map(Self::Request))
    }

    /// The tag of the job's applications.
    pub fn tag(&self) -> String {
        match self {
            Self::Key(key) => format!("{KEY_TAG}{key}"),
            Self::Request(id) => format!("{REQUEST_TAG}{id}"),
        }
    }

    /// The key or the request id.
    pub fn as_str(&self) -> &str {
        let (Self::Key(text) | Self::Request(text)) = self;
        text.as_str()
    }
}

impl JobKey {
    /// The key's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Value for JobKey {
    fn parse(text: &str) -> Result<Self, String> {
        let is_valid = text.len() <= MAX_LENGTH
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'));
        is_valid.then(|| Self(text.to_ascii_lowercase())).ok_or_else(|| {
            format!(
                "expected up to {MAX_LENGTH} ASCII letters, digits, `.`, `_` and `-`, starting with \
                 a letter or a digit"
            )
        })
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_one_plain_file_name() {
        assert_eq!(JobKey::parse("Orders_v2.eu-1").unwrap().as_str(), "orders_v2.eu-1");
        for text in ["", "..", ".hidden", "a/b", "a b", "a:b", "é", &"k".repeat(MAX_LENGTH + 1)] {
            assert!(JobKey::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_longest_key_fits_a_tag_and_is_read_back_from_it() {
        let key = JobKey::parse(&"K".repeat(MAX_LENGTH)).unwrap();
        for identity in [Identity::Key(key.clone()), Identity::Request(key)] {
            assert!(identity.tag().len() <= 100);
            assert_eq!(Identity::from_tags(&["team".into(), identity.tag()]), Some(identity));
        }
    }
}
