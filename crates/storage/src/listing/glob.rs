//! Globs, matched one directory level at a time so that they mean the same on every file system.

use crate::{Status, Storage, StoragePath};
use glob::Pattern;

use super::ListingError;
use super::{Everything, Lister, Walk, tables};

/// The most names that the braces of one component may stand for.
const MAX_ALTERNATIVES: usize = 10_000;

pub(super) struct Glob {
    /// The longest part of the path that exists. It is literal, whatever characters it has: it
    /// may come from the working directory.
    base: Status,
    components: Vec<Component>,
}

/// One component of a glob.
enum Component {
    /// The only kind that can name something hidden.
    Literal(String),
    AnyOf(Vec<Pattern>),
    /// `**`: a directory, and all directories under it.
    AnyDepth,
}

impl Glob {
    /// Reads a path that does not exist as a glob.
    pub(super) fn new(storage: &Storage, path: &StoragePath) -> Result<Self, ListingError> {
        let mut components = Vec::new();
        let mut rest = path.clone();
        while let Some(parent) = rest.parent() {
            let component = Component::parse(rest.name());
            components.insert(
                0,
                component.map_err(|reason| ListingError::BadGlob { path: path.clone(), reason })?,
            );
            if let Some(base) = storage.block_on(storage.try_status(&parent))? {
                return Ok(Self { base, components });
            }
            rest = parent;
        }
        Err(ListingError::NoMatch(path.clone()))
    }

    pub(super) fn base(&self) -> &StoragePath {
        &self.base.path
    }

    pub(super) fn starts_with_wildcard(&self) -> bool {
        !matches!(self.components.first(), Some(Component::Literal(_)))
    }

    pub(super) fn matches(&self, lister: Lister<'_>) -> Result<Vec<Status>, ListingError> {
        self.components.iter().try_fold(vec![self.base.clone()], |reached, component| {
            let mut next = Vec::new();
            for directory in reached.into_iter().filter(|entry| entry.is_dir) {
                next.extend(component.matches_in(lister, directory)?);
            }
            next.sort_by(|a, b| a.path.cmp(&b.path));
            next.dedup_by(|a, b| a.path == b.path);
            Ok(next)
        })
    }
}

impl Component {
    fn parse(component: &str) -> Result<Self, String> {
        if component == "**" {
            return Ok(Self::AnyDepth);
        }
        if !component.contains(['*', '?', '[', '{']) {
            return Ok(Self::Literal(component.into()));
        }
        // Hadoop negates a class with `^`, and shells with `!`.
        let alternatives = expand_braces(&component.replace("[^", "[!"))?;
        let patterns = alternatives.iter().map(|text| Pattern::new(text).map_err(|e| e.msg.into()));
        patterns.collect::<Result<_, _>>().map(Self::AnyOf)
    }

    fn matches_in(
        &self,
        lister: Lister<'_>,
        directory: Status,
    ) -> Result<Vec<Status>, ListingError> {
        let storage = lister.storage;
        match self {
            Self::Literal(name) => {
                let found = storage.block_on(storage.try_status(&directory.path.join(name)))?;
                if let Some(found) = &found {
                    tables::check_parent(storage, &found.path)?;
                }
                Ok(found.into_iter().collect())
            }
            Self::AnyOf(patterns) => {
                let mut entries = lister.visible_entries(&directory.path)?;
                entries.retain(|entry| patterns.iter().any(|p| p.matches(entry.path.name())));
                Ok(entries)
            }
            Self::AnyDepth => Walk::new(lister, directory, &Everything).collect(),
        }
    }
}

/// Turns `a{b,c}` into `ab` and `ac`.
fn expand_braces(component: &str) -> Result<Vec<String>, String> {
    let mut expanded = vec![String::new()];
    let mut rest = component;
    while let Some((before, opened)) = rest.split_once('{') {
        let (choices, after) = opened
            .split_once('}')
            .filter(|(choices, _)| !choices.contains('{'))
            .ok_or("braces must close within one name, and cannot nest")?;
        if expanded.len() * choices.split(',').count() > MAX_ALTERNATIVES {
            return Err(format!("its braces stand for more than {MAX_ALTERNATIVES} names"));
        }
        let extend = |start: String| choices.split(',').map(move |c| format!("{start}{before}{c}"));
        expanded = expanded.into_iter().flat_map(extend).collect();
        rest = after;
    }
    Ok(expanded.into_iter().map(|start| start + rest).collect())
}
