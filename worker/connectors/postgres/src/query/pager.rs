//! A table for the service log: how Postgres is made to order keys by value, and text by its bytes.
//!
//! A column is compared as it is wherever that gives the same order, since its index then serves.

use arrow::array::RecordBatch;
use async_trait::async_trait;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde_json::Value;
use tabletide_common::Result;
use tabletide_connector::sql_source::Parameter;
use tabletide_connector::sql_source::keyset::{self, Database, Edge, Key, KeysetPager, Layout};
use tabletide_connector::{PagedTable, Pager};
use tokio_postgres::types::Type;

use super::arguments::type_of;
use super::client::Client;
use crate::catalog::table::Column;
use crate::endpoint::Endpoint;
use crate::table_name::TableName;
use crate::types::Kind;

/// Takes an index whenever one gives the order. A sort then looks dear enough to be compiled.
const SETUP: &str = "SET enable_sort = off; SET jit = off";
/// Only because a statement cannot be opened and read without one.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";
/// What a type's modifier counts beyond the length.
const MODIFIER_HEADER: i32 = 4;

/// For each column: whether it may be null, whether its collation is a default one that goes by
/// bytes, and whether the database holds text in the bytes of UTF-8.
const COLUMNS: &str = "
    SELECT attname, NOT attnotnull,
           attcollation = 100 AND CASE coalesce(to_jsonb(d) ->> 'datlocprovider', 'c')
               WHEN 'b' THEN true WHEN 'c' THEN datcollate IN ('C', 'POSIX') ELSE false END,
           getdatabaseencoding() IN ('UTF8', 'SQL_ASCII')
    FROM pg_catalog.pg_attribute, pg_catalog.pg_database d
    WHERE datname = current_database() AND attrelid = ";

pub(crate) async fn open(connection: &Value, paged: &PagedTable) -> Result<Box<dyn Pager>> {
    let table = TableName::parse(&paged.table)?.sql();
    let mut client = Client::connect(Endpoint::parse(connection)?).await?;
    client.run(SETUP).await?;
    let all = client.prepare("", &format!("SELECT * FROM {table}"), &[], |_| false).await?;
    let facts = client.run(&format!("{COLUMNS}{}::regclass", escape_literal(&table))).await?;
    let (keys, values) = keyset::pick(paged, &all.column_names())?;

    let (mut key_columns, mut orders) = (Vec::new(), Vec::new());
    for index in keys {
        let column = &all.columns[index];
        let facts = facts.iter().find(|row| row.first() == Some(&column.name));
        let holds = |fact| facts.and_then(|row| row.get::<usize>(fact)).is_some_and(|is| is == "t");
        let order = Order::of(column, &all.kinds[index], holds(2), holds(3));
        let (name, sql) = (column.name.clone(), escape_identifier(&column.name));
        key_columns.push(Key { name, sql, order: order.by.clone(), is_nullable: holds(1) });
        orders.push(order);
    }
    let indexed: Option<Vec<_>> =
        orders.iter().map(|order| order.is_indexable.then(|| format!("({})", order.by))).collect();
    let layout = Layout {
        create_index: indexed.map(|by| format!("CREATE INDEX ON {table} ({});", by.join(", "))),
        keys: key_columns,
        values: values.into_iter().map(|at| escape_identifier(&all.columns[at].name)).collect(),
        table,
    };
    KeysetPager::open(Table { client, orders }, layout).await
}

/// How one key column is put in order.
struct Order {
    by: String,
    is_indexable: bool,
    bounds: Bounds,
}

/// Which bounds `by` can be compared with.
enum Bounds {
    Any,
    /// The UTF-8 bytes of text.
    Bytes,
    /// Text that the column could hold as it is. Any other is compared with its printed form.
    Uuid {
        printed: String,
    },
    Padded {
        chars: usize,
        printed: String,
    },
}

impl Order {
    fn of(column: &Column, kind: &Kind, is_bytewise: bool, is_utf8: bool) -> Self {
        let name = escape_identifier(&column.name);
        let printed = format!("concat({name}) COLLATE \"C\"");
        let as_text = format!("{name}::text COLLATE \"C\"");
        let length = usize::try_from(column.source_type.modifier - MODIFIER_HEADER).ok();
        let (by, is_indexable, bounds) = match (Type::from_oid(column.source_type.oid), length) {
            _ if !matches!(kind, Kind::Text | Kind::Printed) => (name, true, Bounds::Any),
            (Some(Type::UUID), _) => (name, true, Bounds::Uuid { printed }),
            _ if !is_utf8 => (format!("convert_to(concat({name}), 'UTF8')"), false, Bounds::Bytes),
            (Some(Type::TEXT | Type::VARCHAR), _) if is_bytewise => (name, true, Bounds::Any),
            (Some(Type::TEXT | Type::VARCHAR | Type::NUMERIC), _) => (as_text, true, Bounds::Any),
            (Some(Type::BPCHAR), Some(chars)) => {
                let by = if is_bytewise { name } else { format!("{name} COLLATE \"C\"") };
                (by, true, Bounds::Padded { chars, printed })
            }
            // Their casts to text differ from what is printed.
            (Some(Type::BPCHAR | Type::INET), _) => (printed, false, Bounds::Any),
            _ => (as_text, false, Bounds::Any),
        };
        Self { by, is_indexable, bounds }
    }

    /// What to compare with what.
    fn against(&self, bound: Parameter) -> (&str, Parameter) {
        match (&self.bounds, bound) {
            (Bounds::Bytes, Parameter::Text(text)) => (&self.by, Parameter::Bytes(text.into())),
            (Bounds::Uuid { printed }, Parameter::Text(text)) if !is_printed_uuid(&text) => {
                (printed, Parameter::Text(text))
            }
            (Bounds::Padded { chars, printed }, Parameter::Text(text))
                if text.chars().count() != *chars =>
            {
                (printed, Parameter::Text(text))
            }
            (_, bound) => (&self.by, bound),
        }
    }
}

fn is_printed_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
}

struct Table {
    client: Client,
    orders: Vec<Order>,
}

#[async_trait]
impl Database for Table {
    fn condition(
        &self,
        edge: Edge,
        bound: Vec<Parameter>,
        values: &mut Vec<Parameter>,
    ) -> Result<String> {
        let (mut columns, mut places) = (Vec::new(), Vec::new());
        for (order, mut value) in self.orders.iter().zip(bound) {
            // Postgres has no NUL in text, so the last that it can hold is the text before that.
            let is_lowered = match &mut value {
                Parameter::Text(text) => text.find('\0').map(|end| text.truncate(end)).is_some(),
                _ => false,
            };
            let (column, value) = order.against(value);
            values.push(value);
            columns.push(column);
            places.push(format!("${}", values.len()));
            if is_lowered {
                break;
            }
        }
        Ok(format!("({}) {} ({})", columns.join(", "), edge.operator(), places.join(", ")))
    }

    async fn rows(&mut self, sql: &str, values: &[Parameter]) -> Result<Vec<RecordBatch>> {
        self.client.run(BEGIN).await?;
        let types: Vec<_> = values.iter().map(type_of).collect();
        let statement = self.client.prepare("", sql, &types, |_| false).await?;
        self.client.open(&statement, values).await?;
        let (mut reading, mut batches) = (self.client.read(&statement).await?, Vec::new());
        while let Some(batch) = reading.next(keyset::value_error).await? {
            keyset::gather(&mut batches, batch)?;
        }
        self.client.run("COMMIT").await?;
        Ok(batches)
    }

    async fn sorts(&mut self, sql: &str) -> Result<bool> {
        let plan = self.client.run(&format!("EXPLAIN (FORMAT JSON) {sql}")).await?;
        Ok(plan.iter().flatten().any(|text| text.contains(r#""Node Type": "Sort""#)))
    }
}
