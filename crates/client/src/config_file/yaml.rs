//! Flattens a YAML document into keys with dots.
//!
//! It works on the parser's events, so that a value stays the text that was written (`1.10` is no
//! number, and `off` no boolean), and so that aliases are counted as they expand.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use yarnflow_core::config::{keys, spell_list};

use super::{Flaw, MAX_BYTES, MAX_SETTINGS, Setting};

const MAX_DEPTH: usize = 32;
/// Aliases and long prefixes let a small file stand for any amount of text.
const MAX_COPIED_BYTES: usize = 4 * MAX_BYTES;

/// One value under a node.
#[derive(Clone)]
struct Entry {
    line: usize,
    /// The way from the node to the value, with a dot before each step.
    path: String,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Text(String),
    List(Vec<String>),
}

pub(super) fn settings(text: &str) -> Result<Vec<Setting>, Flaw> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { parser, line: 1, anchors: HashMap::new(), copied: 0 };
    let mut seen = HashSet::new();
    let setting = |Entry { line, path, value }| {
        let refuse = |reason| Err(Flaw { line, reason });
        let Some(key) = path.strip_prefix('.').map(String::from) else {
            return refuse("expected `key: value`, with a space after the colon".into());
        };
        if !seen.insert(path) {
            return refuse(format!("`{key}` is set twice"));
        }
        Ok(Setting { line, value: value.spell_for(&key), key })
    };
    reader.documents()?.into_iter().map(setting).collect()
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Vec<Entry>>,
    copied: usize,
}

impl<'a> Reader<'a> {
    fn documents(&mut self) -> Result<Vec<Entry>, Flaw> {
        let mut entries = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(entries),
                event => entries.extend(self.node(event, 0)?),
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, Flaw> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(Flaw {
                line: error.marker().line(),
                reason: format!("this is not YAML: {}", error.info()),
            }),
            None => Err(self.flaw("the file ends too early")),
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Vec<Entry>, Flaw> {
        if depth > MAX_DEPTH {
            return Err(self.flaw(format!("the file has more than {MAX_DEPTH} levels")));
        }
        let line = self.line;
        let only = |value| vec![Entry { line, path: String::new(), value }];
        let (anchor, entries) = match event {
            Event::Scalar(text, style, anchor, _) if is_null(&text, style) => (anchor, Vec::new()),
            Event::Scalar(text, _, anchor, _) => (anchor, only(Value::Text(text.into_owned()))),
            Event::SequenceStart(anchor, _) => (anchor, only(Value::List(self.items(depth)?))),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth)?),
            Event::Alias(anchor) => {
                let entries = self.anchors.get(&anchor).cloned();
                let entries = entries.ok_or_else(|| self.flaw("an alias is inside its anchor"))?;
                self.count_copy(entries.iter().map(Entry::bytes).sum())?;
                (0, entries)
            }
            _ => (0, Vec::new()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, entries.clone());
        }
        Ok(entries)
    }

    fn mapping(&mut self, depth: usize) -> Result<Vec<Entry>, Flaw> {
        let mut entries = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(entries),
                Event::Scalar(key, ..) => key,
                _ => return Err(self.flaw("a key must be plain text")),
            };
            let value = self.next()?;
            for entry in self.node(value, depth + 1)? {
                self.count_copy(key.len())?;
                entries.push(Entry { path: format!(".{key}{}", entry.path), ..entry });
            }
            if entries.len() > MAX_SETTINGS {
                return Err(Flaw::too_many(self.line));
            }
        }
    }

    /// A list may hold maps, as Flink's serialiser settings do. No key of ours takes one.
    fn items(&mut self, depth: usize) -> Result<Vec<String>, Flaw> {
        let mut items = Vec::new();
        loop {
            let entries = match self.next()? {
                Event::SequenceEnd => return Ok(items),
                event => self.node(event, depth + 1)?,
            };
            for Entry { path, value, .. } in entries {
                match (path.strip_prefix('.'), value) {
                    (None, Value::Text(item)) => items.push(item),
                    (None, Value::List(inner)) => items.extend(inner),
                    (Some(key), _) => items.push(format!("{key}: …")),
                }
            }
        }
    }

    fn count_copy(&mut self, bytes: usize) -> Result<(), Flaw> {
        self.copied += bytes;
        if self.copied > MAX_COPIED_BYTES {
            let limit = MAX_COPIED_BYTES >> 20;
            return Err(self.flaw(format!("aliases and nested keys expand to over {limit} MiB")));
        }
        Ok(())
    }

    fn flaw(&self, reason: impl Into<String>) -> Flaw {
        Flaw { line: self.line, reason: reason.into() }
    }
}

fn is_null(text: &str, style: ScalarStyle) -> bool {
    style == ScalarStyle::Plain && matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

impl Entry {
    fn bytes(&self) -> usize {
        let texts = match &self.value {
            Value::Text(text) => std::slice::from_ref(text),
            Value::List(items) => items,
        };
        let text_bytes: usize = texts.iter().map(|text| size_of::<String>() + text.len()).sum();
        size_of::<Self>() + self.path.len() + text_bytes
    }
}

impl Value {
    /// The value as `-D` would give it.
    fn spell_for(self, key: &str) -> String {
        let is_hadoops = [keys::HADOOP, keys::YARN].iter().any(|it| key.starts_with(it.name));
        let has_commas = is_hadoops || key == keys::YARN_TAGS.name() || key.ends_with("port");
        match self {
            Self::Text(text) => text,
            Self::List(items) if has_commas => items.join(","),
            Self::List(items) => spell_list(&items),
        }
    }
}
