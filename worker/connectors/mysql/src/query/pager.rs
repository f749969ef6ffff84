//! A table for the service log: how MySQL is made to order keys by value, and text by its bytes.
//!
//! Of its collations only `utf8mb4_0900_bin` does so: the other binary ones pad with spaces.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use mysql_async::Row;
use serde_json::Value;
use tabletide_common::Result;
use tabletide_connector::sql_source::Parameter;
use tabletide_connector::sql_source::keyset::{self, Database, Edge, Key, KeysetPager, Layout};
use tabletide_connector::{PagedTable, Pager};

use super::arguments::Argument;
use super::reading::Prepared;
use crate::endpoint::{Endpoint, Session};
use crate::failure::unexpected;
use crate::table_name::{TableName, quote};

const BY_BYTES: &str = "utf8mb4_0900_bin";
/// `EXPLAIN` of a view needs a privilege that reading it does not.
const CANNOT_EXPLAIN_VIEW: u16 = 1345;

struct Column {
    name: String,
    /// As in `CREATE TABLE`.
    type_name: String,
    collation: Option<String>,
    is_nullable: bool,
}

impl Column {
    fn read(row: &Row) -> Option<Self> {
        Some(Self {
            name: row.get_opt("Field")?.ok()?,
            type_name: row.get_opt("Type")?.ok()?,
            collation: row.get_opt("Collation")?.ok()?,
            is_nullable: row.get_opt::<String, _>("Null")?.ok()? == "YES",
        })
    }

    /// An `ENUM` or a `SET` sorts by its members' numbers, whatever its collation.
    fn is_in_byte_order(&self) -> bool {
        let has_members = ["enum", "set"].iter().any(|word| self.type_name.starts_with(word));
        self.collation.as_deref() == Some(BY_BYTES) && !has_members
    }
}

pub(crate) async fn open(connection: &Value, paged: &PagedTable) -> Result<Box<dyn Pager>> {
    let (endpoint, name) = (Endpoint::parse(connection)?, TableName::parse(&paged.table)?);
    name.database_or(endpoint.database.as_deref())?;
    let (table, mut session) = (name.sql(), endpoint.connect().await?);
    let columns: Vec<Row> = session.rows(&format!("SHOW FULL COLUMNS FROM {table}")).await?;
    let columns: Option<Vec<_>> = columns.iter().map(Column::read).collect();
    let columns = columns.ok_or_else(|| unexpected("a strange description of a column"))?;
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    let (keys, values) = keyset::pick(paged, &names)?;

    let listed: Vec<_> = keys.iter().map(|at| quote(names[*at])).collect();
    let select = format!("SELECT {} FROM {table}", listed.join(", "));
    let are_text = Prepared::new(&mut session, &select, 0).await?.text_columns();
    let key = |((at, sql), is_text): ((&usize, String), bool)| {
        let column = &columns[*at];
        let order = match is_text && !column.is_in_byte_order() {
            true => format!("(CONVERT({sql} USING utf8mb4) COLLATE {BY_BYTES})"),
            false => sql.clone(),
        };
        Key { name: column.name.clone(), sql, order, is_nullable: column.is_nullable }
    };
    let keys: Vec<_> = keys.iter().zip(listed).zip(are_text).map(key).collect();
    let orders: Vec<_> = keys.iter().map(|key| key.order.clone()).collect();
    let layout = Layout {
        create_index: Some(format!("ALTER TABLE {table} ADD INDEX ({});", orders.join(", "))),
        keys,
        values: values.into_iter().map(|at| quote(names[at])).collect(),
        table,
    };
    KeysetPager::open(Table { session, orders, warnings: BTreeSet::new() }, layout).await
}

struct Table {
    session: Session,
    orders: Vec<String>,
    warnings: BTreeSet<String>,
}

#[async_trait]
impl Database for Table {
    /// `a > ? OR (a = ? AND b > ?)`, since MySQL finds no range of an index in `(a, b) > (?, ?)`.
    fn condition(
        &self,
        edge: Edge,
        bound: Vec<Parameter>,
        values: &mut Vec<Parameter>,
    ) -> Result<String> {
        let mut condition = String::new();
        for (at, (column, value)) in self.orders.iter().zip(&bound).enumerate() {
            let place = Argument::new(value)?.placeholder;
            if at + 1 == bound.len() {
                condition += &format!("{column} {} {place}", edge.operator());
            } else {
                let strictly = edge.operator().trim_end_matches('=');
                condition += &format!("({column} {strictly} {place} OR {column} = {place} AND ");
                values.push(value.clone());
            }
            values.push(value.clone());
        }
        Ok(condition + &")".repeat(bound.len().saturating_sub(1)))
    }

    async fn rows(&mut self, sql: &str, values: &[Parameter]) -> Result<Vec<RecordBatch>> {
        let statement = Prepared::new(&mut self.session, sql, values.len()).await?;
        let values = values.iter().map(|value| Ok(Argument::new(value)?.value));
        let values = values.collect::<Result<_>>()?;
        let mut reading = statement.read(&mut self.session, values, |_| false).await?;
        let mut batches = Vec::new();
        while let Some(batch) = reading.next(keyset::value_error).await? {
            keyset::gather(&mut batches, batch)?;
        }
        let warning = |(column, _)| format!("zero dates in column {column:?} are read as null");
        self.warnings.extend(reading.zero_dates().into_iter().map(warning));
        Ok(batches)
    }

    async fn sorts(&mut self, sql: &str) -> Result<bool> {
        let sorts = |step: &Row| {
            let extra = step.get_opt::<String, _>("Extra").and_then(Result::ok);
            extra.is_some_and(|extra| extra.contains("Using filesort"))
        };
        match self.session.rows(&format!("EXPLAIN FORMAT=TRADITIONAL {sql}")).await {
            Err(failure) if failure.is(CANNOT_EXPLAIN_VIEW) => Ok(false),
            plan => Ok(plan?.iter().any(sorts)),
        }
    }

    fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings).into_iter().collect()
    }
}
