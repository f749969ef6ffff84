//! A source table, and whether its changes can be followed.

use postgres_protocol::escape::escape_identifier;
use tabletide_common::{Code, Error, Result};
use tokio_postgres::Row;
use tokio_postgres::types::Oid;

use super::{Catalog, get};
use crate::failure::unexpected;
use crate::table_name::TableName;
use crate::types::SourceType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) source_type: SourceType,
}

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) name: TableName,
    pub(crate) oid: Oid,
    pub(super) schema_oid: Oid,
    pub(crate) partitioned: bool,
    /// Without the generated ones, which `pgoutput` does not send.
    pub(crate) columns: Vec<Column>,
    pub(crate) generated: Vec<String>,
    /// The columns that name a row in an error.
    pub(crate) key: Vec<String>,
    /// Whether our role owns it, and so may publish it.
    pub(crate) is_ours: bool,
    has_heirs: bool,
    key_is_deferrable: bool,
    readable: bool,
    rows_are_hidden: bool,
    /// What stores the rows: the table itself, or its partitions.
    parts: Vec<Part>,
}

#[derive(Debug)]
struct Part {
    /// Ready for a statement.
    name: String,
    is_table: bool,
    is_logged: bool,
    identity: Identity,
}

/// What Postgres logs of a row that is updated or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Identity {
    Nothing,
    Key,
    WholeRow,
}

/// A `WITH` clause for `parts(root, oid)`: each of the tables `oids`, and all its partitions.
/// Unlike `pg_partition_tree`, it takes no locks and follows the transaction's snapshot.
pub(crate) fn with_parts(oids: &str) -> String {
    format!(
        "WITH RECURSIVE parts(root, oid) AS (
            SELECT root, root FROM unnest({oids}::oid[]) root
            UNION ALL
            SELECT root, inhrelid FROM parts JOIN pg_inherits ON inhparent = parts.oid
            JOIN pg_class child ON child.oid = inhrelid AND child.relispartition)"
    )
}

impl Table {
    /// An entry for each name, which is `None` if there is no such table.
    pub(crate) async fn read(catalog: &Catalog, names: &[TableName]) -> Result<Vec<Option<Self>>> {
        let query = "
            SELECT c.oid, c.relkind = 'p',
                   ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY(
                       SELECT unnest(indkey) FROM (
                           SELECT indkey FROM pg_index
                           WHERE indrelid = c.oid AND (indisreplident OR indisprimary)
                           ORDER BY indisreplident DESC LIMIT 1) chosen) ORDER BY attnum),
                   pg_has_role(c.relowner, 'USAGE'),
                   c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
                   has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
                   row_security_active(c.oid),
                   EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
                   n.oid
            FROM unnest($1::text[], $2::text[]) WITH ORDINALITY wanted(nspname, relname, place)
            LEFT JOIN pg_namespace n ON n.nspname = wanted.nspname::name
            LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.relname::name
            ORDER BY place";
        let (schemas, tables): (Vec<_>, Vec<_>) =
            names.iter().map(|name| (&name.schema, &name.table)).unzip();
        let rows = catalog.query(query, &[&schemas, &tables]).await?;
        let tables = names.iter().zip(&rows).map(|(name, row)| Self::from_row(name, row));
        let mut tables = tables.collect::<Result<Vec<_>>>()?;
        let mut found: Vec<_> = tables.iter_mut().flatten().collect();
        let oids: Vec<_> = found.iter().map(|table| table.oid).collect();
        for row in read_columns(catalog, &oids).await? {
            owner(&mut found, &row)?.add_column(&row)?;
        }
        for row in read_parts(catalog, &oids).await? {
            owner(&mut found, &row)?.parts.push(Part::from_row(&row)?);
        }
        Ok(tables)
    }

    fn from_row(name: &TableName, row: &Row) -> Result<Option<Self>> {
        let Some(oid) = get(row, 0)? else { return Ok(None) };
        Ok(Some(Self {
            name: name.clone(),
            oid,
            schema_oid: get(row, 8)?,
            partitioned: get(row, 1)?,
            columns: Vec::new(),
            generated: Vec::new(),
            key: get(row, 2)?,
            is_ours: get(row, 3)?,
            has_heirs: get(row, 4)?,
            // Null if the table was dropped a moment ago.
            readable: get::<Option<_>>(row, 5)?.unwrap_or(false),
            rows_are_hidden: get(row, 6)?,
            key_is_deferrable: get(row, 7)?,
            parts: Vec::new(),
        }))
    }

    fn add_column(&mut self, row: &Row) -> Result<()> {
        let name = get(row, 1)?;
        if get(row, 4)? {
            self.generated.push(name);
        } else {
            let source_type = SourceType { oid: get(row, 2)?, modifier: get(row, 3)? };
            self.columns.push(Column { name, source_type });
        }
        Ok(())
    }

    /// The table in a statement: with its partitions, but without tables that inherit from it.
    pub(crate) fn target(&self) -> String {
        format!("{}{}", if self.partitioned { "" } else { "ONLY " }, self.name.sql())
    }

    /// Publishing a table without an identity would make the application's own updates fail.
    pub(crate) fn check_changes(&self, major_version: i32) -> Result<()> {
        for Part { name, is_table, is_logged, identity } in &self.parts {
            let problem = if !is_table {
                setup(format!("{name} is not an ordinary table"), "Name the tables behind it.")
            } else if !is_logged {
                setup(
                    format!("{name} is unlogged, so its changes are not in the log"),
                    format!("Run: ALTER TABLE {name} SET LOGGED;"),
                )
            } else if *identity == Identity::Nothing {
                setup(
                    format!("{name} has no replica identity to name updated and deleted rows by"),
                    format!(
                        "Give it a primary key that is not deferrable and REPLICA IDENTITY DEFAULT, \
                         or run: ALTER TABLE {name} REPLICA IDENTITY FULL;"
                    ),
                )
            } else if let Some(column) = self.generated_in(*identity, major_version) {
                setup(
                    format!("the replica identity of {name} holds the generated column {column}"),
                    format!(
                        "Choose a unique index without it: \
                         ALTER TABLE {name} REPLICA IDENTITY USING INDEX <index>;"
                    ),
                )
            } else {
                continue;
            };
            return Err(problem.about(format!("table {}", self.name)));
        }
        Ok(())
    }

    fn generated_in(&self, identity: Identity, major_version: i32) -> Option<&String> {
        match identity {
            // Postgres 18 refuses to update such a table once it is published.
            Identity::WholeRow => self.generated.first().filter(|_| major_version >= 18),
            _ => self.generated.iter().find(|column| self.key.contains(column)),
        }
    }

    pub(crate) fn check_privileges(&self, user: &str) -> Result<()> {
        if self.readable {
            return Ok(());
        }
        let (name, role) = (&self.name, escape_identifier(user));
        let (schema, table) = (escape_identifier(&name.schema), name.sql());
        Err(setup(
            format!("the role {user} may not read the table {name}"),
            format!(
                "Run: GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {table} TO {role};"
            ),
        ))
    }

    pub(crate) fn check_row_security(&self, user: &str) -> Result<()> {
        if !self.rows_are_hidden {
            return Ok(());
        }
        Err(setup(
            format!("row-level security would hide rows of {} from the role {user}", self.name),
            format!("Run: ALTER ROLE {} BYPASSRLS;", escape_identifier(user)),
        ))
    }

    /// What of the table will not be in the stream, or may mislead.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let name = &self.name;
        let generated = self.generated.iter().map(move |column| {
            format!(
                "The generated column {column} of {name} is left out, because Postgres does not \
                 stream it. Compute it in a function."
            )
        });
        let deferrable = self.key_is_deferrable.then(|| {
            format!(
                "The primary key of {name} is deferrable, so two rows may share it in the middle of \
                 a statement, and a Merge on it would lose one. Make it NOT DEFERRABLE."
            )
        });
        generated.chain(deferrable).chain(self.has_heirs.then(|| {
            format!("The rows of tables that inherit from {name} are left out. Add them to tables.")
        }))
    }
}

impl Part {
    fn from_row(row: &Row) -> Result<Self> {
        let identity = match (get(row, 4)?, get(row, 5)?) {
            (true, _) => Identity::WholeRow,
            (_, true) => Identity::Key,
            _ => Identity::Nothing,
        };
        Ok(Self { name: get(row, 1)?, is_table: get(row, 2)?, is_logged: get(row, 3)?, identity })
    }
}

pub(crate) fn missing(name: &TableName, database: &str) -> Error {
    setup(
        format!("the table {name} does not exist in the database {database}"),
        "Create it, or correct the source's tables. A name with capitals needs double quotes.",
    )
}

fn setup(cause: String, fix: impl Into<String>) -> Error {
    Code::SourceSetup.because(cause).fix(fix)
}

/// The table whose place, from 1, is the row's first column.
fn owner<'a>(tables: &'a mut [&mut Table], row: &Row) -> Result<&'a mut Table> {
    let index = usize::try_from(get::<i32>(row, 0)?.saturating_sub(1)).unwrap_or(usize::MAX);
    let table = tables.get_mut(index).map(|table| &mut **table);
    table.ok_or_else(|| unexpected("a row of another table"))
}

async fn read_columns(catalog: &Catalog, oids: &[Oid]) -> Result<Vec<Row>> {
    let query = "
        SELECT array_position($1::oid[], attrelid), attname::text, atttypid, atttypmod,
               attgenerated <> ''
        FROM pg_attribute WHERE attrelid = ANY($1) AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum";
    Ok(catalog.query(query, &[&oids]).await?)
}

async fn read_parts(catalog: &Catalog, oids: &[Oid]) -> Result<Vec<Row>> {
    let query = with_parts("$1")
        + "
        SELECT array_position($1, root), c.oid::regclass::text, relkind = 'r', relpersistence = 'p',
               relreplident = 'f',
               EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
                   AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
        FROM parts JOIN pg_class c USING (oid) WHERE relkind <> 'p'";
    Ok(catalog.query(&query, &[&oids]).await?)
}
