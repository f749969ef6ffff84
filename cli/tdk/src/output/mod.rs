//! Everything that `tdk` prints.
//!
//! A command hands over JSON values, and each format is made from those, so the three cannot drift
//! apart. All text passes [`printable`] on its way out: data cannot steer a terminal.

mod grid;
mod progress;
mod rows;
mod view;

use std::cell::Cell;
use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};

use clap::{Args, ValueEnum};
use serde_json::Value;
use tabletide_common::{Code, Context, Result};

pub(crate) use self::progress::Progress;
pub(crate) use self::rows::Rows;
pub(crate) use self::view::{View, failure_text, keys, label, modes};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(Args)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[arg(skip)]
    closed: Cell<bool>,
}

impl Output {
    pub(crate) fn is_for_people(&self) -> bool {
        self.output == Format::Table
    }

    /// Whether the reader has gone, as `head` does. That is no error, and changes no exit code.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.get()
    }

    pub(crate) fn one(&self, value: &Value) -> Result<()> {
        match self.output {
            Format::Table => self.fields(value, &[]),
            Format::Json => self.text(&format!("{value:#}\n")),
            Format::Yaml => self.text(&yaml(value, || format!("{value:#}\n"))?),
        }
    }

    /// A table shows only `columns`; each is a key, or a path such as `head/rows`.
    pub(crate) fn list(&self, items: &[impl View], columns: &[&str], more: bool) -> Result<()> {
        let views: Vec<_> = items.iter().map(View::view).collect();
        if self.is_for_people() {
            let (summary, left_out) = grid::summary(&views, columns);
            self.text(&summary)?;
            if !left_out.is_empty() {
                note(format_args!("No room for {}; -o yaml shows all.", left_out.join(", ")));
            }
        } else {
            self.one(&views.into())?;
        }
        if more {
            note("There are more. Raise --max-result to see them.");
        }
        Ok(())
    }

    /// `text` for people, and `value` for programs.
    pub(crate) fn either(&self, text: impl Display, value: &Value) -> Result<()> {
        if !self.is_for_people() {
            return self.one(value);
        }
        let text = text.to_string();
        self.text(&text)?;
        self.text(if text.is_empty() || text.ends_with('\n') { "" } else { "\n" })
    }

    /// Like `either`, for a `text` that is YAML already.
    pub(crate) fn document(&self, text: &str, value: &Value) -> Result<()> {
        if self.output == Format::Json { self.one(value) } else { self.text(text) }
    }

    /// An object for people, a field on each line.
    pub(crate) fn fields(&self, value: &Value, except: &[&str]) -> Result<()> {
        self.text(&grid::fields(value, except))
    }

    pub(crate) fn text(&self, text: &str) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(printable(text).as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed.set(true);
                Ok(())
            }
            written => written.context(Code::Storage, "cannot write to standard output"),
        }
    }
}

/// A line on standard error.
pub(crate) fn note(text: impl Display) {
    let line = printable(text.to_string().trim_end());
    // If standard error fails, there is nowhere left to say so.
    let _ = progress::LINES.suspend(|| writeln!(io::stderr(), "{line}"));
}

pub(crate) fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// YAML reads an escape only in quotes, so a value that needs one goes as JSON, which is YAML too.
fn yaml(value: &impl serde::Serialize, as_json: impl FnOnce() -> String) -> Result<String> {
    let text = serde_norway::to_string(value).context(Code::Internal, "cannot write YAML")?;
    Ok(if printable(&text) == text { text } else { as_json() })
}

/// Spells out what is not meant to be seen, as `\u001b`. JSON keeps its meaning under this.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let steers_layout = matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        match c {
            '\n' | '\t' => shown.push(c),
            '\r' if chars.peek() == Some(&'\n') => {}
            _ if c.is_control() || steers_layout || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                let _ = write!(shown, "\\u{:04x}", u32::from(c));
            }
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("é\x1b[2J\ra\r\n\tb\u{9b}"), "é\\u001b[2J\\u000da\n\tb\\u009b");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = Value::from("\0\r\n\x7f\u{9b}\u{202e}\\");
        assert_eq!(serde_json::from_str::<Value>(&printable(&value.to_string())).unwrap(), value);
    }
}
