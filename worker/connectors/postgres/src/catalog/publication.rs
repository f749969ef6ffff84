//! The publication, which must show every change of every table whole.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use tabletide_common::{Code, Error, Result};
use tokio_postgres::types::Oid;

use super::server::READABLE_END;
use super::table::Table;
use super::{Catalog, get, get_lsn};
use crate::lsn::Lsn;
use crate::settings::Settings;

pub(crate) struct Publication {
    oid: Oid,
    /// The transaction that last changed its options, name or owner.
    pub(crate) changed_by: Oid,
    /// The catalog rows that put tables and schemas into it, and the OID of each one's member.
    entries: Vec<(Oid, Oid)>,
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
                         AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL),
                   p.oid, p.xmin::text::oid, coalesce(entries, '{}'), coalesce(members, '{}')
            FROM pg_publication p, LATERAL (
                SELECT array_agg(objid) entries, array_agg(member.refobjid) members
                FROM pg_depend entry JOIN pg_depend member USING (classid, objid)
                WHERE entry.refclassid = 'pg_publication'::regclass AND entry.refobjid = p.oid
                  AND member.refclassid IN ('pg_class'::regclass, 'pg_namespace'::regclass)) listed
            WHERE pubname = $1::text";
        let Some(row) = catalog.query(query, &[&settings.publication]).await?.pop() else {
            return Ok(None);
        };
        let (entries, members): (Vec<Oid>, Vec<Oid>) = (get(&row, 7)?, get(&row, 8)?);
        Ok(Some(Self {
            oid: get(&row, 5)?,
            changed_by: get(&row, 6)?,
            entries: entries.into_iter().zip(members).collect(),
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

    /// The catalog row that publishes the table. While it lasts, the table has not been left out:
    /// adding it again makes another.
    pub(crate) fn entry_of(&self, table: &Table) -> Oid {
        let of = |wanted| self.entries.iter().find(|(_, member)| *member == wanted);
        of(table.oid).or_else(|| of(table.schema_oid)).map_or(self.oid, |(entry, _)| *entry)
    }

    pub(crate) fn has_entry(&self, wanted: Oid) -> bool {
        wanted == self.oid || self.entries.iter().any(|(entry, _)| *entry == wanted)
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

/// A question whose answer changes whenever a table is dropped, renamed or made unlogged, or the
/// publication is altered. It takes no locks, so it costs little more than a round trip.
#[derive(Clone)]
pub(crate) struct Probe(String);

impl Probe {
    pub(crate) fn new(settings: &Settings, tables: impl Iterator<Item = Oid>) -> Self {
        let tables = tables.map(|oid| oid.to_string()).collect::<Vec<_>>().join(",");
        let publication = escape_literal(&settings.publication);
        Self(format!(
            "SELECT ({READABLE_END})::text, concat(
                ARRAY(SELECT concat(oid::regclass, relpersistence) FROM pg_class
                      WHERE oid = ANY('{{{tables}}}') ORDER BY oid),
                (SELECT concat(oid, ' ', xmin, ' ', (
                     SELECT sum(objid::int8) FROM pg_depend
                     WHERE refclassid = 'pg_publication'::regclass AND refobjid = p.oid))
                 FROM pg_publication p WHERE pubname = {publication}))"
        ))
    }

    /// The answer, and how far the log had come.
    pub(crate) async fn ask(&self, catalog: &Catalog) -> Result<(String, Lsn)> {
        let row = catalog.query_row(&self.0, &[]).await?;
        Ok((get(&row, 1)?, get_lsn(&row, 0)?.unwrap_or_default()))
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
