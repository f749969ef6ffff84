//! Rows for a page. Each cell is text or null, since JavaScript would round a large number.

use std::collections::HashMap;
use std::pin::pin;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tabletide_common::{Code, Context, Result};

/// No further row is begun after this many bytes.
const ENOUGH_BYTES: usize = 4 << 20;
const CELL_BYTES: usize = 2000;

/// `columns` are names with their types, and `lines` are JSON lines in pieces that end anywhere.
pub(super) async fn grid(
    columns: Vec<(String, String)>,
    lines: impl Stream<Item = Result<Bytes>>,
) -> Result<Value> {
    let mut lines = pin!(lines);
    let (mut rows, mut line, mut bytes) = (Vec::new(), Vec::new(), 0);
    while (bytes < ENOUGH_BYTES || rows.is_empty())
        && let Some(piece) = lines.try_next().await?
    {
        bytes += piece.len();
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                rows.push(row(&columns, &line).context(Code::Internal, "a malformed row")?);
                line.clear();
            }
        }
    }
    Ok(json!({ "columns": columns, "rows": rows }))
}

fn row(columns: &[(String, String)], line: &[u8]) -> serde_json::Result<Vec<Option<String>>> {
    let values: HashMap<String, &RawValue> = serde_json::from_slice(line)?;
    let cells = columns.iter().map(|(name, _)| match values.get(name).map(|raw| raw.get()) {
        None | Some("null") => Ok(None),
        Some(quoted) if quoted.starts_with('"') => serde_json::from_str(quoted).map(cut).map(Some),
        Some(literal) => Ok(Some(cut(literal.to_owned()))),
    });
    cells.collect()
}

fn cut(text: String) -> String {
    match text.floor_char_boundary(CELL_BYTES) {
        end if end == text.len() => text,
        end => format!("{}… ({} more bytes)", &text[..end], text.len() - end),
    }
}
