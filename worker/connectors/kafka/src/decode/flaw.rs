//! What is wrong with a message or a schema, and the limits that keep a hostile one harmless.

use std::fmt;

pub(super) const MAX_NESTING: usize = 128;
/// A few bytes can stand for many values: an empty object has a null in each of its columns.
const SPARE_VALUES: usize = 4 << 20;
const NAMES_LEFT_OUT: usize = 5;
const QUOTED_CHARS: usize = 64;

pub(crate) type Fit<T = ()> = Result<T, Flaw>;

/// Boxed, so that a `Fit` travels in a register.
#[derive(Debug)]
pub(crate) struct Flaw(Box<Details>);

#[derive(Debug)]
struct Details {
    cause: String,
    /// The innermost field first.
    path: Vec<String>,
}

impl Flaw {
    #[cold]
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { cause: cause.to_string(), path: Vec::new() }))
    }

    #[cold]
    pub(super) fn within(mut self, field: &str) -> Self {
        self.0.path.push(field.to_owned());
        self
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.is_empty() {
            let path: Vec<_> = self.0.path.iter().rev().map(String::as_str).collect();
            write!(f, "field {:?}: ", shortened(&path.join(".")))?;
        }
        f.write_str(&self.0.cause)
    }
}

/// Outside text, cut to fit a message.
pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Fit<&str> {
    str::from_utf8(bytes).map_err(|_| Flaw::new("the text is not UTF-8"))
}

/// The level inside a value that is at `depth`.
#[inline]
pub(super) fn deeper(depth: usize) -> Fit<usize> {
    if depth >= MAX_NESTING {
        return Err(Flaw::new(format_args!(
            "it nests deeper than the limit of {MAX_NESTING} levels"
        )));
    }
    Ok(depth + 1)
}

/// What reading a message has cost, and what it has passed over.
pub(super) struct Tally<'a> {
    pub(super) values: usize,
    limit: usize,
    /// The first few fields, of this message and earlier ones, that have no column.
    left_out: &'a mut Vec<String>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(message: &[u8], left_out: &'a mut Vec<String>) -> Self {
        Self { values: 0, limit: SPARE_VALUES + message.len(), left_out }
    }

    #[inline]
    pub(super) fn spend(&mut self, values: usize) -> Fit {
        self.values += values;
        if self.values > self.limit {
            return Err(Flaw::new(format_args!("it unfolds into more than {} values", self.limit)));
        }
        Ok(())
    }

    pub(super) fn leave_out(&mut self, name: &str) {
        if self.left_out.len() < NAMES_LEFT_OUT && !self.left_out.iter().any(|each| each == name) {
            self.left_out.push(name.to_owned());
        }
    }
}
