//! Pages through an SQL table by key. A [`Database`] says how it compares keys and runs a query.

mod bound;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use tabletide_common::{Code, Context, Error, Result};

use super::Parameter;
use crate::{KeySpan, PagedTable, Pager};

/// Many times what a page is meant to hold, which is judged by the rows before it.
const MAX_PAGE_BYTES: usize = 32 << 20;
/// The service log needs a row and the one after it.
const MIN_PAGE_ROWS: usize = 2;

/// An end of a [`KeySpan`].
#[derive(Clone, Copy)]
pub enum Edge {
    After,
    Until,
}

impl Edge {
    /// How a key inside the span compares with this end.
    pub fn operator(self) -> &'static str {
        match self {
            Self::After => ">",
            Self::Until => "<=",
        }
    }
}

#[async_trait]
pub trait Database: Send + 'static {
    /// Compares the first key columns, taken together, with `bound`, which has a value for each.
    /// Adds to `values` what its placeholders stand for.
    fn condition(
        &self,
        edge: Edge,
        bound: Vec<Parameter>,
        values: &mut Vec<Parameter>,
    ) -> Result<String>;

    /// At least one batch, each added by [`gather`].
    async fn rows(&mut self, sql: &str, values: &[Parameter]) -> Result<Vec<RecordBatch>>;

    /// Whether the query's plan sorts rows, for want of an index.
    async fn sorts(&mut self, sql: &str) -> Result<bool>;

    /// What reading has had to warn of since the last call.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// A table, in pieces of SQL.
pub struct Layout {
    pub table: String,
    pub keys: Vec<Key>,
    pub values: Vec<String>,
    /// The statement that makes an index in the order of the keys, if there can be one.
    pub create_index: Option<String>,
}

pub struct Key {
    pub name: String,
    pub sql: String,
    /// An expression that sorts as the service log does.
    pub order: String,
    pub is_nullable: bool,
}

/// Where the keys, and the values, are among a table's `columns`.
pub fn pick(table: &PagedTable, columns: &[&str]) -> Result<(Vec<usize>, Vec<usize>)> {
    let find = |name: &String| {
        columns.iter().position(|column| column == name).ok_or_else(|| {
            Code::SourceSetup
                .because(format!("it has no column {name:?}"))
                .fix(format!("The table's columns are {}.", columns.join(", ")))
        })
    };
    let keys = table.keys.iter().map(find).collect::<Result<Vec<_>>>()?;
    let values = match &table.values {
        Some(names) => names.iter().map(find).collect::<Result<_>>()?,
        None => (0..columns.len()).filter(|at| !keys.contains(at)).collect(),
    };
    Ok((keys, values))
}

/// Adds a batch to those of a page, unless the page has become too large to hold.
pub fn gather(page: &mut Vec<RecordBatch>, batch: RecordBatch) -> Result<()> {
    page.push(batch);
    let rows: usize = page.iter().map(RecordBatch::num_rows).sum();
    let bytes: usize = page.iter().map(RecordBatch::get_array_memory_size).sum();
    if rows > MIN_PAGE_ROWS && bytes > MAX_PAGE_BYTES {
        return Err(Code::TooLarge.because("a page has too many bytes"));
    }
    Ok(())
}

#[cold]
pub fn null_key(name: &str) -> Error {
    Code::SourceSetup
        .because(format!("the key {name:?} is null in a row"))
        .fix("Fill or remove such rows, or scan a view or table without them.")
}

/// For a value that has no Arrow form. `reason` completes "a value …".
#[cold]
pub fn value_error(column: &str, reason: &str) -> Error {
    Code::Value
        .because(format!("a value of column {column:?} {reason}"))
        .fix("Leave the column out with value_columns, or scan a view that casts it to text.")
}

pub struct KeysetPager<D> {
    database: D,
    layout: Layout,
    schema: SchemaRef,
}

impl<D: Database> KeysetPager<D> {
    pub async fn open(database: D, layout: Layout) -> Result<Box<dyn Pager>> {
        let mut pager = Self { database, layout, schema: Schema::empty().into() };
        pager.schema = pager.page(&KeySpan::default(), 0).await?.schema();
        Ok(Box::new(pager))
    }

    fn keys(&self, spell: impl Fn(&Key) -> String) -> String {
        self.layout.keys.iter().map(spell).collect::<Vec<_>>().join(", ")
    }

    /// The keys and `columns` of the first `limit` rows of the span, and what is bound to that.
    fn select(
        &self,
        columns: &[String],
        span: &KeySpan,
        limit: usize,
    ) -> Result<(String, Vec<Parameter>)> {
        let mut sql = format!("SELECT {}", self.keys(|key| key.sql.clone()));
        sql.extend(columns.iter().flat_map(|column| [", ", column]));
        sql += &format!(" FROM {}", self.layout.table);
        let mut values = Vec::new();
        for (edge, key) in [(Edge::After, &span.after), (Edge::Until, &span.until)] {
            let Some(key) = key else { continue };
            sql += if values.is_empty() { " WHERE " } else { " AND " };
            sql += &self.database.condition(edge, bound::of(key, &self.schema)?, &mut values)?;
        }
        Ok((format!("{sql} ORDER BY {} LIMIT {limit}", self.keys(|key| key.order.clone())), values))
    }
}

#[async_trait]
impl<D: Database> Pager for KeysetPager<D> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn inspect(&mut self) -> Result<Option<String>> {
        let Layout { table, keys, create_index, .. } = &self.layout;
        // No comparison finds a null, so a page would pass over it.
        for Key { name, sql, .. } in keys.iter().filter(|key| key.is_nullable) {
            let null = format!("SELECT 1 FROM {table} WHERE {sql} IS NULL LIMIT 1");
            if self.database.rows(&null, &[]).await?.iter().any(|rows| rows.num_rows() > 0) {
                return Err(null_key(name));
            }
        }
        let remedy = create_index.as_ref().map_or_else(
            || "Keys of another type, such as integers, can have one.".to_owned(),
            |statement| {
                format!("If it is a view, index the table behind it. Else run: {statement}")
            },
        );
        let warning = format!(
            "no index of {table} has the keys in the order of the scan, so each page sorts the \
             table. {remedy}"
        );
        let (first, _) = self.select(&[], &KeySpan::default(), 1)?;
        Ok(self.database.sorts(&first).await?.then_some(warning))
    }

    async fn page(&mut self, span: &KeySpan, limit: usize) -> Result<RecordBatch> {
        let (sql, values) = self.select(&self.layout.values, span, limit)?;
        joined(&self.database.rows(&sql, &values).await?)
    }

    async fn stride(&mut self, after: Option<&RecordBatch>, limit: usize) -> Result<RecordBatch> {
        let span = KeySpan { after: after.cloned(), until: None };
        let (page, values) = self.select(&[], &span, limit)?;
        let backwards = self.keys(|key| format!("{} DESC", key.order));
        let last = format!("SELECT * FROM ({page}) AS page ORDER BY {backwards} LIMIT 1");
        joined(&self.database.rows(&last, &values).await?)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let warnings = self.database.take_warnings().into_iter();
        warnings.map(|warning| format!("{}: {warning}", self.layout.table)).collect()
    }
}

fn joined(batches: &[RecordBatch]) -> Result<RecordBatch> {
    match batches {
        [] => Err(Code::Internal.because("a query gave no batch")),
        [only] => Ok(only.clone()),
        [first, ..] => concat_batches(&first.schema(), batches).context(Code::TooLarge, "a page"),
    }
}
