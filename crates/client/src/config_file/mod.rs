//! Flink's two configuration files.

#[cfg(test)]
mod tests;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use yarnflow_core::Config;
use yarnflow_core::config::keys;

use crate::error::{Error, ErrorKind, Explain, Result};

/// Looks like YAML, but Flink reads it line by line.
const LINE_FILE: &str = "flink-conf.yaml";
const YAML_FILE: &str = "config.yaml";
const MAX_BYTES: usize = 1 << 20;
const MAX_SETTINGS: usize = 10_000;
/// How many refused settings one message names.
const MAX_FLAWS: usize = 20;

/// What a configuration file says.
#[derive(Debug, Default)]
pub(crate) struct ConfigFile {
    pub(crate) config: Config,
    /// The lines that were skipped.
    pub(crate) warnings: Vec<String>,
}

struct Setting {
    line: usize,
    key: String,
    value: String,
}

/// What is wrong with one line.
struct Flaw {
    line: usize,
    reason: String,
}

impl ConfigFile {
    /// Reads a file, or the one that Flink would choose in a directory. This blocks.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let path = choose(path)?;
        let unreadable = format!("cannot read the configuration file `{}`", path.display());
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .context(ErrorKind::Configuration, &unreadable)?;
        if bytes.len() > MAX_BYTES {
            let message = format!("{unreadable}: it is larger than {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        // This follows a byte order mark. A comment may be in any encoding, so only a setting that
        // holds a replacement character is refused.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let explain = |Flaw { line, reason }| format!("{}:{line}: {reason}", path.display());
        let refuse = |flaw| Error::new(ErrorKind::Configuration, explain(flaw));
        let (settings, skipped) = if path.file_name().is_some_and(|name| name == LINE_FILE) {
            lines(&text)
        } else {
            (yaml::settings(&text).map_err(refuse)?, Vec::new())
        };
        Ok(Self {
            config: apply(settings).map_err(refuse)?,
            warnings: skipped.into_iter().map(explain).collect(),
        })
    }
}

fn choose(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    // A file that we may not look at is chosen, so that reading it says why.
    let mut files = [LINE_FILE, YAML_FILE].into_iter().map(|name| path.join(name));
    files.find(|file| file.try_exists().unwrap_or(true)).ok_or_else(|| {
        let message = format!("`{}` has neither {YAML_FILE} nor {LINE_FILE}", path.display());
        Error::new(ErrorKind::Configuration, message)
    })
}

/// The settings of a [`LINE_FILE`], and the lines that are none.
fn lines(text: &str) -> (Vec<Setting>, Vec<Flaw>) {
    let (mut settings, mut skipped) = (Vec::new(), Vec::new());
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (line, text) in (1..).zip(lines) {
        let text = text.split('#').next().unwrap_or_default().trim();
        match text.split_once(": ") {
            Some((key, value)) if !key.is_empty() => {
                settings.push(Setting { line, key: key.trim().into(), value: value.trim().into() });
            }
            None if text.is_empty() || text.ends_with(':') => {}
            // The line is not quoted, because it may hold a password.
            _ => skipped.push(Flaw { line, reason: "skipped, as it is no `key: value`".into() }),
        }
    }
    (settings, skipped)
}

fn apply(mut settings: Vec<Setting>) -> Result<Config, Flaw> {
    if let Some(excess) = settings.get(MAX_SETTINGS) {
        return Err(Flaw::too_many(excess.line));
    }
    // Every stock file has this key, for a standalone cluster. Two masters on one of YARN's nodes
    // could not both have that port.
    settings.retain(|setting| setting.key != keys::MASTER_RPC_PORT.name());
    settings.sort_by_key(|setting| is_current_name(&setting.key));
    let (mut config, mut flaws) = (Config::default(), Vec::new());
    for Setting { line, key, value } in settings {
        if [&key, &value].iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Flaw { line, reason: "this is not UTF-8; save the file as that".into() });
        }
        let refusal = config.set(&key, value).err();
        flaws.extend(refusal.map(|error| Flaw { line, reason: error.to_string() }));
        if flaws.len() == MAX_FLAWS {
            break;
        }
    }
    flaws.sort_by_key(|flaw| flaw.line);
    let join = |all: Flaw, Flaw { line, reason }| Flaw {
        reason: format!("{}\n  and in line {line}: {reason}", all.reason),
        ..all
    };
    flaws.into_iter().reduce(join).map_or(Ok(config), Err)
}

fn is_current_name(key: &str) -> bool {
    keys::ALL.iter().any(|info| info.name == key)
        || keys::PREFIXES.iter().any(|prefix| key.starts_with(prefix.name))
}

impl Flaw {
    fn too_many(line: usize) -> Self {
        Self { line, reason: format!("the file has more than {MAX_SETTINGS} settings") }
    }
}
