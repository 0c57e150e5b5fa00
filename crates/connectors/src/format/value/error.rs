//! Says which value does not fit its field, and what would.

use std::fmt::{self, Display, Write};

use serde::de::{self, Expected, Unexpected};

/// How much of a row or a value a message quotes.
const EXCERPT_BYTES: usize = 200;

/// Boxed, since every value that is decoded returns a `Result` with this.
#[derive(Debug)]
pub(crate) struct ValueError(Box<Details>);

#[derive(Debug, Default)]
struct Details {
    /// From the value outwards.
    path: Vec<PathSegment>,
    /// Completes a sentence about the value.
    problem: String,
    is_about_names: bool,
    /// The place, among the record's columns, of the one that holds the value.
    position: Option<usize>,
    /// The name of the record's column that gave a field its second value.
    repeated: Option<String>,
}

#[derive(Debug)]
enum PathSegment {
    Name(String),
    Index(usize),
}

impl ValueError {
    pub(crate) fn new(problem: impl Display) -> Self {
        Self(Box::new(Details { problem: problem.to_string(), ..Details::default() }))
    }

    /// The value is spelled `text`, and is not `wanted`.
    #[cold]
    pub(crate) fn of(text: &str, wanted: impl Display) -> Self {
        Self::new(format_args!("has `{}`, which is not {wanted}", excerpt(text)))
    }

    #[cold]
    pub(crate) fn null() -> Self {
        Self::new("has no value, which only an `Option` takes")
    }

    /// The value is within the entry at `position`, which may have a name.
    #[cold]
    pub(super) fn within(mut self, position: usize, name: Option<&dyn Display>) -> Self {
        let named = |name: &dyn Display| PathSegment::Name(excerpt(&name.to_string()));
        self.0.path.push(name.map_or(PathSegment::Index(position), named));
        self.0.position = Some(position);
        self
    }

    /// The type gave up after it had taken this name, and before the value.
    #[cold]
    pub(super) fn at_name(mut self, name: Option<&dyn Display>) -> Self {
        self.0.repeated = name.filter(|_| self.0.is_about_names).map(ToString::to_string);
        self
    }

    pub(crate) fn repeated(&self) -> Option<&str> {
        self.0.repeated.as_deref()
    }

    pub(crate) fn position(&self) -> Option<usize> {
        self.0.position
    }

    /// Whether a field is missing or repeated.
    pub(crate) fn is_about_names(&self) -> bool {
        self.0.is_about_names
    }

    fn of_field(name: &str, problem: &str) -> Self {
        let (path, problem) = (vec![PathSegment::Name(excerpt(name))], problem.into());
        Self(Box::new(Details { path, problem, is_about_names: true, ..Details::default() }))
    }
}

impl Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { path, problem, .. } = &*self.0;
        let mut name = String::new();
        for segment in path.iter().rev() {
            match segment {
                PathSegment::Name(field) => write!(name, ".{field}")?,
                PathSegment::Index(index) => write!(name, "[{index}]")?,
            }
        }
        match path[..] {
            [] => write!(f, "it {problem}"),
            [PathSegment::Index(index)] => write!(f, "column {} {problem}", index + 1),
            _ => write!(f, "column `{}` {problem}", name.strip_prefix('.').unwrap_or(&name)),
        }
    }
}

impl std::error::Error for ValueError {}

impl de::Error for ValueError {
    fn custom<M: Display>(message: M) -> Self {
        Self::new(format_args!("is refused by its type: {message}"))
    }

    fn invalid_type(found: Unexpected<'_>, wanted: &dyn Expected) -> Self {
        Self::new(format_args!("has {}, and needs {wanted}", excerpt(&found.to_string())))
    }

    fn invalid_value(found: Unexpected<'_>, wanted: &dyn Expected) -> Self {
        match found {
            Unexpected::Str(text) => Self::of(text, wanted),
            _ => Self::invalid_type(found, wanted),
        }
    }

    fn invalid_length(length: usize, wanted: &dyn Expected) -> Self {
        Self::new(format_args!("has {length} values, and needs {wanted}"))
    }

    fn unknown_variant(text: &str, variants: &'static [&'static str]) -> Self {
        Self::of(text, format_args!("one of `{}`", variants.join("`, `")))
    }

    fn unknown_field(name: &str, _: &'static [&'static str]) -> Self {
        Self::of_field(name, "has no field, and the type denies unknown ones")
    }

    fn missing_field(name: &'static str) -> Self {
        Self::of_field(name, "is missing")
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::of_field(name, "appears twice")
    }
}

/// The start of some input, fit for a message of one line.
pub(crate) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    let shown = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    start.chars().map(shown).chain((start.len() < text.len()).then(|| "...".into())).collect()
}
