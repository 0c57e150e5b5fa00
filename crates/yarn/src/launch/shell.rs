//! Keeps text intact on its way through bash.

/// YARN replaces this with the container's log directory.
const LOG_DIRECTORY: &str = "<LOG_DIR>";
/// Linux refuses to start a process with a longer `NAME=value`.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 1;

/// Escapes text that YARN rewrites and then pastes between double quotes.
pub(super) fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '"' | '$' | '\\' | '`' => escaped.extend(['\\', character]),
            // Closing and opening the quotes breaks up `{{`, `}}`, `<CPS>` and their like.
            '{' | '}' | '<' => escaped.extend([character, '"', '"']),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Escapes a command so that bash parses it once, with only the log directory filled in.
pub(super) fn command(text: &str) -> String {
    text.split(LOG_DIRECTORY).map(literal).collect::<Vec<_>>().join(LOG_DIRECTORY)
}

/// A script to be sourced, which ends the container at the first step that fails.
pub(super) fn script(steps: &[String]) -> String {
    format!("set -e\n{}\nset +e\n", steps.join("\n"))
}

pub(super) fn export(name: &str, value: &str) -> Result<String, &'static str> {
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err("must end in a variable's name: letters, digits and `_`, with no digit first");
    }
    if value.contains('\0') {
        return Err("holds a NUL byte, which no environment can");
    }
    if name.len() + 1 + value.len() > MAX_VARIABLE_BYTES {
        return Err("is over the 128 KiB that Linux allows a variable; ship it as a file");
    }
    Ok(format!("export {name}={}", quote(value)))
}

/// Gives a file a name that YARN's own script would mangle.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Link {
    /// Where YARN puts the file.
    pub(crate) localized: String,
    /// Where the job expects it.
    pub(crate) name: String,
}

impl Link {
    pub(super) fn command(&self) -> String {
        let target = "../".repeat(self.name.matches('/').count()) + &self.localized;
        let link = format!("ln -s -- {} {}", quote(&target), quote(&self.name));
        match self.name.rsplit_once('/') {
            Some((parent, _)) => format!("mkdir -p -- {}\n{link}", quote(parent)),
            None => link,
        }
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
