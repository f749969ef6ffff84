//! Prints a table's rows, which come as JSON lines in pieces. Only a grid is held whole.

use serde_json::Value;
use tabletide_common::{Code, Context, Result};

use super::{Format, Output, grid, printable, yaml};

const MALFORMED: &str = "the server sent a malformed row";

pub(crate) struct Rows<'a> {
    out: &'a Output,
    columns: Vec<String>,
    /// The start of a line whose end is in a later piece.
    pending: Vec<u8>,
    grid: Vec<Vec<String>>,
    count: u64,
}

impl<'a> Rows<'a> {
    pub(crate) fn new(out: &'a Output, columns: Vec<String>) -> Self {
        Self { out, columns, pending: Vec::new(), grid: Vec::new(), count: 0 }
    }

    pub(crate) fn feed(&mut self, piece: &[u8]) -> Result<()> {
        let mut text = String::new();
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend(part);
            if part.ends_with(b"\n") {
                let line = String::from_utf8(std::mem::take(&mut self.pending));
                text += &self.add(line.context(Code::Internal, MALFORMED)?.trim_end())?;
            }
        }
        self.out.text(&text)
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self.out.output {
            Format::Table => {
                let header = self.columns.iter().map(|name| grid::one_line(name)).collect();
                self.out.text(&grid::grid(header, self.grid))
            }
            Format::Json | Format::Yaml if self.count == 0 => self.out.text("[]\n"),
            Format::Json => self.out.text("\n]\n"),
            Format::Yaml => Ok(()),
        }
    }

    /// What can be printed now.
    fn add(&mut self, line: &str) -> Result<String> {
        self.count += 1;
        match self.out.output {
            Format::Json => Ok(format!("{}\n  {line}", if self.count == 1 { "[" } else { "," })),
            Format::Yaml => yaml(&[parse(line)?], || format!("- {line}\n")),
            Format::Table => {
                let row = parse(line)?;
                let cell = |name: &String| match &row[name] {
                    Value::String(text) => grid::one_line(text),
                    other => grid::one_line(&other.to_string()),
                };
                self.grid.push(self.columns.iter().map(cell).collect());
                Ok(String::new())
            }
        }
    }
}

/// JSON is also YAML, whose parser keeps the last digit of a float; serde_json's may not.
fn parse(line: &str) -> Result<Value> {
    serde_norway::from_str(&printable(line)).context(Code::Internal, MALFORMED)
}
