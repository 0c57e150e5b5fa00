//! Tells any client where an application's files are, in tags of the application.
//!
//! YARN makes a tag lower case and limits its length, so the URL is escaped and cut into pieces.

use std::fmt::Write;

use percent_encoding::percent_decode_str;
use yarnflow_storage::StoragePath;

const PREFIX: &str = "yarnflow.staging.";

/// Whether Yarnflow has added `tag` to those that the user gave.
pub fn is_own_tag(tag: &str) -> bool {
    tag.starts_with("yarnflow.")
}

/// The tags that name `root`, unless that takes more than `count` tags of `length` characters.
pub(super) fn encode(root: &StoragePath, count: usize, length: usize) -> Vec<String> {
    let mut escaped = String::new();
    for byte in root.to_string().bytes() {
        let _ = match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-' | b'/' | b':' => {
                escaped.write_char(byte.into())
            }
            _ => write!(escaped, "%{byte:02x}"),
        };
    }
    let pieces = escaped.as_bytes().chunks(length.saturating_sub(PREFIX.len() + 2).max(1));
    if pieces.len() > count.min(10) {
        return Vec::new();
    }
    let tag = |(index, piece)| format!("{PREFIX}{index}:{}", String::from_utf8_lossy(piece));
    pieces.enumerate().map(tag).collect()
}

pub(super) fn decode(tags: &[String]) -> Option<StoragePath> {
    let mut pieces =
        Vec::from_iter(tags.iter().filter_map(|it| it.strip_prefix(PREFIX)?.split_once(':')));
    pieces.sort_unstable();
    let escaped = String::from_iter(pieces.iter().map(|(_, piece)| *piece));
    percent_decode_str(&escaped).decode_utf8().ok().filter(|url| !url.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_survives_yarns_rules_for_tags_or_gets_none() {
        let root: StoragePath = format!("hdfs://nn/Team Ä,%/{}", "x".repeat(150)).parse().unwrap();
        let mut tags = encode(&root, 9, 100);
        assert!(tags.iter().all(|it| it.len() <= 100 && it.is_ascii() && *it == it.to_lowercase()));
        tags.push("team".into());
        tags.reverse();
        assert_eq!(decode(&tags), Some(root.clone()));
        assert_eq!(decode(&encode(&root, 2, 100)), None);
    }
}
