//! Applies the net effect of changes, as `tabsdatak/conn/_net_effect.py` describes it.
//!
//! The rows are loaded into a temporary table, the *stage*, whose columns have the table's types.
//! Gaps are filled while the table is still untouched. Keys occur once, so what remains is a
//! delete, an update and an insert. Unlike an upsert, these need no unique index and are not misled
//! by a second one; unlike deleting and inserting, they keep the columns that the frame lacks.
//!
//! Keys are equal if their bytes are. A column may see that otherwise, as a case-blind collation
//! does: there a delete spares a key that is spelled differently, and storing one fails.

use tabletide_common::{Code, Error, Result};

use super::load::Binding;
use super::target::Target;
use super::{Column, Dialect, Holds, Join, Kind, Load, Session, Table};

const OP: &str = "@td.net.op";
const GAP: &str = "@td.net.gap.";
const FROM: &str = "@td.net.from.";

pub(super) struct Merge {
    /// Quoted, and called `t` and `s` in statements.
    table: String,
    stage: String,
    keys: Vec<Key>,
    /// The other data columns.
    values: Vec<String>,
}

struct Key {
    name: String,
    /// The column may take two of the frame's values for one.
    is_loose: bool,
}

impl Merge {
    /// Loads the stage and fills its gaps. `data` binds the frame's data columns, in order.
    pub(super) async fn stage<S: Session>(
        session: &mut S,
        target: &Target,
        data: Vec<Binding>,
        number: usize,
    ) -> Result<Self> {
        let schema = &target.rows.schema;
        let keys = target.keys.iter().map(|key| {
            let index = schema.index_of(key).ok();
            data.iter().find(|binding| Some(binding.index) == index).ok_or_else(|| lacks(key))
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let steering = |name: String, like: &Column| match schema.fields().find(&name) {
            Some((index, field)) => {
                let kind = Kind::of(field.data_type()).ok_or_else(|| lacks(&name))?;
                Binding::new(index, kind, Column { name, ..like.clone() }).map(Some)
            }
            None => Ok(None),
        };

        let mut bindings = data.clone();
        let op = steering(OP.to_owned(), &own_column("char(1)", Holds::Other))?;
        bindings.push(op.ok_or_else(|| lacks(OP))?);
        for (number, key) in keys.iter().enumerate() {
            bindings.extend(steering(format!("{FROM}{number}"), &key.column)?);
        }
        let (flag, mut gaps) = (own_column("smallint", Holds::INTEGER), Vec::new());
        for (number, binding) in data.iter().enumerate() {
            if let Some(gap) = steering(format!("{GAP}{number}"), &flag)? {
                gaps.push((gap.column.name.clone(), &binding.column.name));
                bindings.push(gap);
            }
        }

        let stage = Table {
            schema: S::Dialect::temporary_schema(&target.table).to_owned(),
            name: format!("tabletide_changes_{number}"),
        };
        let is_key = |binding: &&Binding| keys.iter().any(|key| key.index == binding.index);
        let merge = Self {
            table: S::Dialect::table(&target.table),
            stage: S::Dialect::table(&stage),
            keys: keys.iter().copied().map(Key::new).collect(),
            values: data.iter().filter(|it| !is_key(it)).map(|it| it.column.name.clone()).collect(),
        };
        merge.create_stage(session, &bindings).await?;
        session.load(Load::new::<S::Dialect>(&stage, bindings, &target.rows)).await?;
        let steering = S::Dialect::identifiers(merge.key_names().chain([OP]));
        if let Some(analyze) = S::Dialect::analyze(&merge.stage, &steering) {
            session.execute(&analyze).await?;
        }
        for (gap, column) in gaps {
            merge.fill(session, &gap, column).await?;
        }
        Ok(merge)
    }

    pub(super) async fn remove<S: Session>(&self, session: &mut S) -> Result<()> {
        let Self { table, stage, .. } = self;
        let truncates = format!("SELECT 1 FROM {stage} s WHERE {} LIMIT 1", op::<S::Dialect>('t'));
        if session.first(&truncates).await?.is_some() {
            return session.execute(&format!("DELETE FROM {table}")).await;
        }
        let same = self.same_key::<S::Dialect>(|_, key| key.to_owned());
        let deletes = format!("SELECT 1 FROM {stage} s WHERE {} AND {same}", op::<S::Dialect>('d'));
        session.execute(&format!("DELETE FROM {table} AS t WHERE EXISTS ({deletes})")).await
    }

    pub(super) async fn store<S: Session>(&self, session: &mut S) -> Result<()> {
        self.check_spellings(session).await?;
        let Self { table, stage, .. } = self;
        let (quoted, stores) = (S::Dialect::identifier, op::<S::Dialect>('u'));
        let same = self.same_key::<S::Dialect>(|_, key| key.to_owned());
        if !self.values.is_empty() {
            let values =
                self.values.iter().map(|name| (quoted(name), format!("s.{}", quoted(name))));
            let condition = &format!("{stores} AND {same}");
            let join = Join { changed: (table, "t"), read: (stage, "s"), condition };
            let update = S::Dialect::update(&join, &values.collect::<Vec<_>>());
            session.execute(&update).await?;
        }
        let names: Vec<_> =
            self.key_names().chain(self.values.iter().map(String::as_str)).collect();
        let staged: Vec<_> = names.iter().map(|name| format!("s.{}", quoted(name))).collect();
        let insert = format!(
            "INSERT INTO {table} ({}) {} SELECT {} FROM {stage} s \
             WHERE {stores} AND NOT EXISTS (SELECT 1 FROM {table} t WHERE {same})",
            S::Dialect::identifiers(names),
            S::Dialect::INSERT_OPTIONS,
            staged.join(", "),
        );
        session.execute(&insert).await
    }

    async fn create_stage<S: Session>(&self, session: &mut S, bindings: &[Binding]) -> Result<()> {
        let columns = bindings.iter().map(|Binding { column, .. }| {
            format!("{} {} NULL", S::Dialect::identifier(&column.name), column.plain_type)
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        let (stage, options) = (&self.stage, S::Dialect::TABLE_OPTIONS);
        session.execute(&format!("CREATE TEMPORARY TABLE {stage} ({columns}) {options}")).await
    }

    async fn fill<S: Session>(&self, session: &mut S, gap: &str, name: &str) -> Result<()> {
        let Self { table, stage, .. } = self;
        let (gap, column) = (S::Dialect::identifier(gap), S::Dialect::identifier(name));
        let earlier = self.same_key::<S::Dialect>(|number, _| format!("{FROM}{number}"));
        let condition = &format!("s.{gap} = 1 AND {earlier}");
        let join = Join { changed: (stage, "s"), read: (table, "t"), condition };
        let filled = [(column.clone(), format!("t.{column}")), (gap.clone(), "0".to_owned())];
        session.execute(&S::Dialect::update(&join, &filled)).await?;
        let unknown = format!("SELECT 1 FROM {stage} WHERE {gap} = 1 AND {column} IS NULL LIMIT 1");
        if session.first(&unknown).await?.is_none() {
            return Ok(());
        }
        Err(Code::InvalidMerge
            .because(format!(
                "an update leaves {name:?} unchanged, but the table has no earlier row with its \
                 key to take the value from"
            ))
            .fix(format!(
                "Subscribe to a Merge table, whose changes have such values filled in, or give \
                 {name:?} a value with `fill_null`, which is used only for such rows."
            )))
    }

    /// Fails if a key to store equals another one, new or old, only in the eyes of its column.
    async fn check_spellings<S: Session>(&self, session: &mut S) -> Result<()> {
        let Self { table, stage, .. } = self;
        let (quoted, stores) = (S::Dialect::identifier, op::<S::Dialect>('u'));
        let equal = self.key_names().map(|key| format!("t.{0} = s.{0}", quoted(key)));
        let equal = equal.collect::<Vec<_>>().join(" AND ");
        let all = S::Dialect::identifiers(self.key_names());
        for Key { name, .. } in self.keys.iter().filter(|key| key.is_loose) {
            let (old, new) = (format!("t.{}", quoted(name)), format!("s.{}", quoted(name)));
            let among_new = format!(
                "SELECT min(concat({new})) FROM {stage} s WHERE {stores} \
                 GROUP BY {all} HAVING count(*) > 1 LIMIT 1"
            );
            let against_old = format!(
                "SELECT concat({new}) FROM {stage} s JOIN {table} t ON {equal} \
                 WHERE {stores} AND NOT ({}) LIMIT 1",
                S::Dialect::same_bytes(&old, &new)
            );
            for query in [among_new, against_old] {
                if let Some(value) = session.first(&query).await? {
                    return Err(Code::Value
                        .because(format!(
                            "column {name:?} takes the key {value:?} for one that is spelled \
                             differently, so one row would overwrite the other"
                        ))
                        .fix("Give the column a binary collation, or spell such keys alike."));
                }
            }
        }
        Ok(())
    }

    /// The condition that a row of `t` has the key in the columns of `s` that `staged` names.
    fn same_key<D: Dialect>(&self, staged: impl Fn(usize, &str) -> String) -> String {
        let parts = self.keys.iter().enumerate().map(|(number, key)| {
            let old = format!("t.{}", D::identifier(&key.name));
            let new = format!("s.{}", D::identifier(&staged(number, &key.name)));
            match key.is_loose {
                // The first half lets an index be used.
                true => format!("{old} = {new} AND {}", D::same_bytes(&old, &new)),
                false => format!("{old} = {new}"),
            }
        });
        parts.collect::<Vec<_>>().join(" AND ")
    }

    fn key_names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| key.name.as_str())
    }
}

impl Key {
    fn new(Binding { kind, column, .. }: &Binding) -> Self {
        Self { name: column.name.clone(), is_loose: *kind == Kind::Text && !column.compares_bytes }
    }
}

fn op<D: Dialect>(letter: char) -> String {
    format!("s.{} = '{letter}'", D::identifier(OP))
}

/// A column that only the stage has.
fn own_column(sql_type: &str, holds: Holds) -> Column {
    Column {
        name: String::new(),
        declared: sql_type.to_owned(),
        plain_type: sql_type.to_owned(),
        holds,
        compares_bytes: true,
        is_generated: false,
    }
}

fn lacks(column: &str) -> Error {
    Code::Internal.because(format!("the changes to merge have no column {column:?}"))
}
