//! One frame on its way into one table.

use tabletide_common::{Code, Error, Result};

use super::load::Binding;
use super::merge::Merge;
use super::settings::{Evolution, Mode, Settings};
use super::{Column, Dialect, Kind, Load, Session, Table, ledger};
use crate::Rows;

pub(super) struct Target {
    pub(super) table: Table,
    pub(super) rows: Rows,
    pub(super) keys: Vec<String>,
    mode: Mode,
    evolution: Evolution,
    fields: Vec<DataField>,
}

/// A column of the frame that the destination receives.
struct DataField {
    index: usize,
    name: String,
    kind: Kind,
}

impl Target {
    pub(super) fn new<D: Dialect>(
        table: Table,
        settings: &Settings,
        slot: usize,
        rows: &Rows,
    ) -> Result<Self> {
        let mut fields: Vec<DataField> = Vec::new();
        for (index, field) in rows.schema.fields().iter().enumerate() {
            let name = field.name().clone();
            if name.starts_with("@td.") {
                continue;
            }
            let refuse = |why: String| {
                Code::Schema.because(format!("column {name:?} {why}")).fix("Rename it.")
            };
            D::check_column_name(&name).map_err(refuse)?;
            if let Some(twin) = fields.iter().find(|other| D::is_same_column(&other.name, &name)) {
                return Err(refuse(format!("has the same name there as {:?}", twin.name)));
            }
            let kind = Kind::of(field.data_type()).ok_or_else(|| {
                let cause = format!("column {name:?} is {}", field.data_type());
                Code::Schema.because(cause).fix("Cast it to a type that the database has.")
            })?;
            fields.push(DataField { index, name, kind });
        }
        if fields.is_empty() && rows.count > 0 {
            return Err(Code::Schema
                .because("the frame has only @td.* columns, which no destination receives")
                .fix("Rename those that are to be exported."));
        }
        Ok(Self {
            table,
            rows: rows.clone(),
            keys: settings.keys(slot).to_vec(),
            mode: settings.if_table_exists,
            evolution: settings.schema_evolution,
            fields,
        })
    }

    /// Creates the table, or adds the columns that it may. Says whether it created it.
    pub(super) async fn define<S: Session>(&self, session: &mut S) -> Result<bool> {
        let Some(columns) = session.columns(&self.table).await? else {
            if self.fields.is_empty() {
                return Ok(false);
            }
            let fields = self.fields.iter();
            let mut parts: Vec<_> = fields.map(|it| self.definition::<S::Dialect>(it)).collect();
            if !self.keys.is_empty() {
                let keys = S::Dialect::identifiers(self.keys.iter().map(String::as_str));
                parts.push(format!("PRIMARY KEY ({keys})"));
            }
            return ledger::create(session, &self.table, &parts.join(", ")).await;
        };
        let mut additions = Vec::new();
        for field in &self.fields {
            if find::<S::Dialect>(&columns, &field.name).is_none() {
                // A new key column would match no row, and every row would be stored again.
                if self.evolution == Evolution::Strict || self.keys.contains(&field.name) {
                    return Err(self.unknown(field, &columns));
                }
                additions.push(format!("ADD COLUMN {}", self.definition::<S::Dialect>(field)));
            }
        }
        if !additions.is_empty() {
            let table = S::Dialect::table(&self.table);
            session.execute(&format!("ALTER TABLE {table} {}", additions.join(", "))).await?;
        }
        Ok(false)
    }

    /// Matches the frame with the table, which it does not change yet. `stage` is a fresh number.
    /// `None` if there is nothing to do.
    pub(super) async fn bind<S: Session>(
        &self,
        session: &mut S,
        stage: usize,
    ) -> Result<Option<Bound<'_>>> {
        let replaces = self.mode == Mode::Replace;
        if self.rows.count == 0 && !(replaces && session.columns(&self.table).await?.is_some()) {
            return Ok(None);
        }
        if let Some(lock) = S::Dialect::lock(&S::Dialect::table(&self.table), replaces) {
            session.execute(&lock).await?;
        }
        let columns = session.columns(&self.table).await?;
        let columns = columns.ok_or_else(|| Code::DestinationRefused.because("it was dropped"))?;
        let bindings = self.fields.iter().map(|field| {
            let column = find::<S::Dialect>(&columns, &field.name);
            let column = column.ok_or_else(|| self.unknown(field, &columns))?;
            Binding::new(field.index, field.kind.clone(), column.clone())
        });
        let bindings = bindings.collect::<Result<Vec<_>>>()?;
        Ok(Some(match self.mode {
            Mode::Append | Mode::Replace => Bound::Whole { target: self, bindings },
            Mode::Merge => Bound::Changes(Merge::stage(session, self, bindings, stage).await?),
        }))
    }

    fn definition<D: Dialect>(&self, field: &DataField) -> String {
        let key_of = self.keys.contains(&field.name).then_some(self.keys.len());
        format!("{} {}", D::identifier(&field.name), D::column_type(&field.kind, key_of))
    }

    fn unknown(&self, field: &DataField, columns: &[Column]) -> Error {
        let name = &field.name;
        let near = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        Code::Schema.because(format!("it has no column {name:?}")).fix(match near {
            Some(near) => format!("Rename the frame's column to {:?}.", near.name),
            None if self.keys.contains(name) => "Merge on columns that the table has.".to_owned(),
            None => "Add it to the table, drop it from the frame, or set \
                     schema_evolution=\"update\"."
                .to_owned(),
        })
    }
}

pub(super) fn find<'a, D: Dialect>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    columns.iter().find(|column| D::is_same_column(&column.name, name))
}

/// A target whose columns have been matched.
pub(super) enum Bound<'a> {
    Whole { target: &'a Target, bindings: Vec<Binding> },
    Changes(Merge),
}

impl Bound<'_> {
    pub(super) async fn remove<S: Session>(&self, session: &mut S) -> Result<()> {
        match self {
            // `TRUNCATE` would keep readers out until the commit, or commit on its own.
            Self::Whole { target, .. } if target.mode == Mode::Replace => {
                session.execute(&format!("DELETE FROM {}", S::Dialect::table(&target.table))).await
            }
            Self::Whole { .. } => Ok(()),
            Self::Changes(merge) => merge.remove(session).await,
        }
    }

    pub(super) async fn store<S: Session>(&self, session: &mut S) -> Result<()> {
        match self {
            Self::Whole { target, .. } if target.rows.count == 0 => Ok(()),
            Self::Whole { target, bindings } => {
                let load = Load::new::<S::Dialect>(&target.table, bindings.clone(), &target.rows);
                session.load(load).await
            }
            Self::Changes(merge) => merge.store(session).await,
        }
    }
}
