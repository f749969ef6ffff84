//! The publication, which must show every change of every table whole.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use tabletide_common::{Code, Error, Result};
use tokio_postgres::types::Oid;

use super::table::Table;
use super::{Catalog, get};
use crate::settings::Settings;

pub(crate) struct Publication {
    /// Whether this stream made it. Another's is never changed.
    made_here: bool,
    has_every_operation: bool,
    has_generated_columns: bool,
    /// The tables whose changes come under their own name.
    tables: Vec<Oid>,
    /// Those with a row filter or a column list.
    narrowed: Vec<Oid>,
}

impl Publication {
    pub(crate) async fn read(catalog: &Catalog, settings: &Settings) -> Result<Option<Self>> {
        // `to_jsonb` reads the columns that older servers lack.
        let query = "
            SELECT obj_description(p.oid, 'pg_publication'),
                   pubinsert AND pubupdate AND pubdelete AND pubtruncate,
                   (to_jsonb(p) ->> 'pubgencols' = 's') IS TRUE,
                   ARRAY(SELECT relid FROM pg_get_publication_tables($1::text)),
                   ARRAY(SELECT prrelid FROM pg_publication_rel r WHERE prpubid = p.oid
                         AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
            FROM pg_publication p WHERE pubname = $1::text";
        let Some(row) = catalog.query(query, &[&settings.publication]).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(Self {
            made_here: get::<Option<String>>(&row, 0)? == Some(mark(settings)),
            has_every_operation: get(&row, 1)?,
            has_generated_columns: get(&row, 2)?,
            tables: get(&row, 3)?,
            narrowed: get(&row, 4)?,
        }))
    }

    pub(crate) fn has(&self, table: &Table) -> bool {
        self.tables.contains(&table.oid)
    }

    /// The tables that we are to add. An error if the publication would still hide changes.
    pub(crate) fn check<'a>(
        &self,
        settings: &Settings,
        tables: &'a [Table],
    ) -> Result<Vec<&'a Table>> {
        let alter = format!("ALTER PUBLICATION {}", escape_identifier(&settings.publication));
        let refuse = |cause: String, statement: String| -> Error {
            Code::SourceSetup
                .because(format!("the publication {} {cause}", settings.publication))
                .fix(format!("Name another publication, or run: {statement};"))
        };
        if !self.has_every_operation {
            return Err(refuse(
                "does not publish all of insert, update, delete and truncate".to_owned(),
                format!("{alter} SET (publish = 'insert, update, delete, truncate')"),
            ));
        }
        if self.has_generated_columns && tables.iter().any(|table| !table.generated.is_empty()) {
            return Err(refuse(
                "publishes generated columns, which a full load leaves out".to_owned(),
                format!("{alter} SET (publish_generated_columns = none)"),
            ));
        }
        if let Some(table) = tables.iter().find(|table| self.narrowed.contains(&table.oid)) {
            return Err(refuse(
                format!("has a row filter or a column list for {}", table.name),
                format!("{alter} DROP TABLE {0}; {alter} ADD TABLE {0}", table.target()),
            ));
        }
        let absent: Vec<_> = tables.iter().filter(|table| !self.has(table)).collect();
        match absent.first() {
            Some(table) if !(self.made_here && settings.may_create) => {
                let mut statement = add_statement(settings, &absent);
                if absent.iter().any(|table| table.partitioned) {
                    statement = format!("{alter} SET ({VIA_ROOT}); {statement}");
                }
                Err(refuse(format!("does not publish the table {}", table.name), statement))
            }
            _ => Ok(absent),
        }
    }
}

/// A partition's changes come under the name of the partitioned table.
const VIA_ROOT: &str = "publish_via_partition_root = true";

pub(crate) fn create_statement(settings: &Settings, tables: &[&Table]) -> String {
    let name = escape_identifier(&settings.publication);
    format!("CREATE PUBLICATION {name} FOR TABLE {} WITH ({VIA_ROOT})", targets(tables))
}

/// Lets a later start know the publication as this stream's own.
pub(crate) fn mark_statement(settings: &Settings) -> String {
    let name = escape_identifier(&settings.publication);
    format!("COMMENT ON PUBLICATION {name} IS {}", escape_literal(&mark(settings)))
}

pub(crate) fn add_statement(settings: &Settings, tables: &[&Table]) -> String {
    let name = escape_identifier(&settings.publication);
    format!("ALTER PUBLICATION {name} ADD TABLE {}", targets(tables))
}

fn mark(settings: &Settings) -> String {
    format!("Made by Tabletide for the slot {}", settings.slot)
}

fn targets(tables: &[&Table]) -> String {
    tables.iter().map(|table| table.target()).collect::<Vec<_>>().join(", ")
}
