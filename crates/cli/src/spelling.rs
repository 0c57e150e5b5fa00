//! Tells our arguments from the job's, and respells Flink's options as clap knows them.
//!
//! clap can do neither: it would read a job's `-size` as our `-s ize`, and it has no single-dash
//! words such as `-sae`.

use std::ffi::{OsStr, OsString};

/// Flink's single-dash words, and the options that they stand for.
const WORDS: &[(&str, &str)] = &[
    ("-sae", "--shutdownOnAttachedExit"),
    ("-cm", "--claimMode"),
    ("-rm", "--claimMode"),
    ("-detached", "--detached"),
    ("-yD", "-D"),
    ("-yat", "--yarnapplicationType"),
    ("-yd", "--detached"),
    ("-yid", "--yarnapplicationId"),
    ("-yj", "--yarnjar"),
    ("-yjm", "--yarnjobManagerMemory"),
    ("-ynl", "--yarnnodeLabel"),
    ("-ynm", "--yarnname"),
    ("-yqu", "--queue"),
    ("-ys", "--yarnslots"),
    ("-yt", "--yarnship"),
    ("-ytm", "--yarntaskManagerMemory"),
    ("-yz", "--yarnzookeeperNamespace"),
];

/// Letters that only the `yarnflow` command takes. A job that is run directly keeps them for itself.
pub(crate) const LETTERS: &[(&str, &str)] =
    &[("-e", "--target"), ("-m", "--jobmanager"), ("-z", "--yarnzookeeperNamespace")];

/// The options of one command.
pub(crate) struct Grammar<'a> {
    pub(crate) command: &'a clap::Command,
    pub(crate) letters: &'a [(&'a str, &'a str)],
}

impl Grammar<'_> {
    /// Moves the options at the front of `words` to `ours`, and leaves the rest untouched.
    pub(crate) fn take_options(&self, words: &mut Vec<OsString>, ours: &mut Vec<OsString>) {
        let mut end = 0;
        while let Some(word) = words.get_mut(end) {
            let respelt = self.respell(word);
            let Some(width) = self.width(&respelt.to_string_lossy()) else { break };
            *word = respelt;
            end += width;
        }
        ours.extend(words.drain(..end.min(words.len())));
    }

    /// For a command that passes nothing on to a job.
    pub(crate) fn respell(&self, word: &OsStr) -> OsString {
        let Some(text) = word.to_str() else { return word.to_owned() };
        let (name, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        let known = WORDS.iter().chain(self.letters).find(|(flinks, _)| *flinks == name);
        match (known, text.strip_prefix("-yD")) {
            (Some((_, ours)), _) => format!("{ours}{value}").into(),
            (None, Some(definition)) => format!("-D{definition}").into(),
            (None, None) => word.to_owned(),
        }
    }

    /// How many words the option that starts with `word` has, if it is one of the command's.
    fn width(&self, word: &str) -> Option<usize> {
        let is_joined = match (word.strip_prefix("-D"), word.strip_prefix("-p")) {
            (Some(definition), _) => definition.contains('='),
            (_, Some(number)) => number.parse::<u32>().is_ok(),
            _ => false,
        };
        if is_joined {
            return Some(1);
        }
        let (name, value) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
        let option = self.command.get_arguments().find(|option| {
            let mut longs =
                option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
            longs.any(|long| name.strip_prefix("--") == Some(long))
                || option.get_short().is_some_and(|short| name.chars().eq(['-', short]))
        })?;
        Some(if option.get_action().takes_values() && value.is_none() { 2 } else { 1 })
    }
}

/// Removes a `--` from the front of `words`, and says whether there was one.
pub(crate) fn strip_separator(words: &mut Vec<OsString>) -> bool {
    let found = words.first().is_some_and(|word| word == "--");
    if found {
        words.remove(0);
    }
    found
}

pub(crate) fn is_option(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}
