//! JSON values laid out for people.

use comfy_table::presets::NOTHING;
use comfy_table::{ContentArrangement, Table};
use serde_json::Value;

use super::printable;

const GAP: u16 = 2;
/// A column is not wrapped to less than this, which holds a timestamp.
const READABLE_WIDTH: u16 = 27;
/// With fewer columns a list says too little, so it turns into blocks instead.
const FEWEST_COLUMNS: usize = 3;

/// One line for each item, with the chosen columns. Of a long text only the first line shows.
/// A narrow terminal loses columns from the right; their titles come second.
pub(super) fn summary(items: &[Value], columns: &[&str]) -> (String, Vec<String>) {
    let title = |path: &&str| path.rsplit('/').next().unwrap_or(path).to_uppercase();
    let row = |item: &Value| {
        let cell =
            |path: &&str| describe(item.pointer(&format!("/{path}")).unwrap_or(&Value::Null));
        columns.iter().map(|path| one_line(cell(path).lines().next().unwrap_or(""))).collect()
    };
    let mut header: Vec<_> = columns.iter().map(title).collect();
    let mut rows: Vec<Vec<_>> = items.iter().map(row).collect();
    let room = columns_that_fit(&table([&header].into_iter().chain(&rows).cloned()));
    let kept = if room < FEWEST_COLUMNS { header.len() } else { room };
    rows.iter_mut().for_each(|row| row.truncate(kept));
    let left_out = header.split_off(kept);
    (grid(header, rows), left_out)
}

pub(super) fn fields(object: &Value, except: &[&str]) -> String {
    let fields = object.as_object().into_iter().flatten();
    let shown = fields.filter(|(key, _)| !except.contains(&key.as_str()));
    let rows = shown.map(|(key, value)| vec![key.clone(), printable(&describe(value))]);
    render(&table(rows))
}

/// A grid, or a block for each row if a terminal is too narrow for that.
pub(super) fn grid(header: Vec<String>, rows: Vec<Vec<String>>) -> String {
    let whole = table([&header].into_iter().chain(&rows).cloned());
    if rows.is_empty() || columns_that_fit(&whole) == header.len() {
        return render(&whole);
    }
    let block = |row: Vec<String>| {
        render(&table(header.iter().cloned().zip(row).map(|(name, cell)| vec![name, cell])))
    };
    rows.into_iter().map(block).collect::<Vec<_>>().join("\n")
}

fn columns_that_fit(table: &Table) -> usize {
    let window = table.width().filter(|width| *width > 0).map_or(usize::MAX, usize::from);
    let right_edges = table.column_max_content_widths().into_iter().scan(0, |edge, width| {
        *edge += usize::from(width.min(READABLE_WIDTH) + GAP);
        Some(*edge)
    });
    right_edges.take_while(|edge| *edge <= window).count()
}

pub(super) fn one_line(text: &str) -> String {
    printable(&text.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t"))
}

fn describe(value: &Value) -> String {
    let commas = |parts: Vec<String>| if parts.is_empty() { "-".into() } else { parts.join(", ") };
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.trim_end().into(),
        Value::Array(items) => commas(items.iter().map(describe).collect()),
        Value::Object(fields) => match (value["table"].as_str(), value["version"].as_u64()) {
            (Some(table), Some(version)) => format!("{table}@{version}"),
            _ => {
                let set = fields.iter().filter(|(_, value)| !value.is_null());
                commas(set.map(|(key, value)| format!("{key}={value}")).collect())
            }
        },
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// Wraps to the terminal's width, and not at all into a pipe.
fn table(rows: impl Iterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    if table.width().is_some_and(|width| width > 0) {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, GAP));
    }
    table
}

fn render(table: &Table) -> String {
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_summary_has_one_line_an_item() {
        let items = [
            json!({"n": "a\nb", "head": {"rows": 7}, "r": [{"table": "c/t", "version": 2}]}),
            json!({"n": "\x07", "head": null, "r": []}),
        ];
        let expected = "N       ROWS  R\na       7     c/t@2\n\\u0007  -     -\n";
        assert_eq!(summary(&items, &["n", "head/rows", "r"]).0, expected);
    }
}
