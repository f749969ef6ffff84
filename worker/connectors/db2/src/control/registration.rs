use tabletide_common::{Code, Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::Capture;
use super::subscription::{IS_OURS, Subscription};
use crate::name::TableName;
use crate::odbc::{Fetch, Row};
use crate::sequence::Sequence;

/// What `IBMSNAP_REGISTER` and the catalog say of a source table and its CD table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registration {
    pub(crate) cd: TableName,
    pub(crate) source: TableName,
    /// Starts the name of a CD column that holds an old value.
    pub(crate) before_prefix: String,
    /// Whether an update is captured as a delete and an insert.
    pub(crate) splits_updates: bool,
    /// The CD table may lack changes up to here. `None` unless the table is being captured.
    pub(crate) complete_after: Option<Sequence>,
    /// Capture's error, if it has given the table up.
    pub(crate) stopped_by: Option<String>,
    /// Whether Db2 logs enough of the source table for Capture. `None` if it does not exist.
    pub(crate) is_logged: Option<bool>,
    /// Whether the subscription has a row for the table, and whether Capture has answered it.
    pub(crate) subscribed: Option<bool>,
    /// Changes if either table is dropped and made anew.
    pub(crate) identity: u64,
    /// Changes if either table is altered.
    pub(crate) revision: u64,
}

impl Capture<'_> {
    pub(crate) fn registrations(&self, subscription: &Subscription) -> Result<Vec<Registration>> {
        let sql = format!(
            "SELECT r.CD_OWNER, r.CD_TABLE, r.SOURCE_OWNER, r.SOURCE_TABLE, r.BEFORE_IMG_PREFIX, \
                r.CHG_UPD_TO_DEL_INS, r.STATE, r.STATE_INFO, s.DATACAPTURE, p.MAP_ID, \
                s.CREATE_TIME, c.CREATE_TIME, s.ALTER_TIME, c.ALTER_TIME, \
                r.CD_OLD_SYNCHPOINT, p.SYNCHPOINT \
             FROM {register} r \
             LEFT JOIN SYSCAT.TABLES s \
                ON s.TABSCHEMA = r.SOURCE_OWNER AND s.TABNAME = r.SOURCE_TABLE \
             LEFT JOIN SYSCAT.TABLES c ON c.TABSCHEMA = r.CD_OWNER AND c.TABNAME = r.CD_TABLE \
             LEFT JOIN (SELECT * FROM {pruncntl} WHERE {IS_OURS}) p \
                ON p.SOURCE_OWNER = r.SOURCE_OWNER AND p.SOURCE_TABLE = r.SOURCE_TABLE \
             WHERE r.GLOBAL_RECORD = 'N' AND r.SOURCE_VIEW_QUAL = 0 AND r.CD_TABLE IS NOT NULL",
            register = self.table("IBMSNAP_REGISTER"),
            pruncntl = self.table("IBMSNAP_PRUNCNTL"),
        );
        let mut columns = [Fetch::NAME; 16];
        columns[14..].fill(Fetch::SEQUENCE);
        self.session.all(&sql, &[subscription.name()], &columns, Registration::read)
    }
}

impl Registration {
    fn read(row: Row<'_>) -> Result<Self> {
        let name = |at| TableName { schema: row.word(at).into(), table: row.word(at + 1).into() };
        let given = |at| Some(row.word(at)).filter(|word| !word.is_empty());
        let hash = |at| xxh3_64(format!("{}/{}", row.word(at), row.word(at + 1)).as_bytes());
        let answered = row.sequence(15)?.is_some_and(|point| point != point.origin());
        Ok(Self {
            cd: name(0),
            source: name(2),
            before_prefix: row.word(4).to_owned(),
            splits_updates: row.word(5) == "Y",
            complete_after: row.sequence(14)?.filter(|_| row.word(6) == "A"),
            stopped_by: (row.word(6) == "S").then(|| row.word(7).to_owned()),
            is_logged: given(8).map(|capture| capture != "N"),
            subscribed: given(9).map(|_| answered),
            identity: hash(10),
            revision: hash(12),
        })
    }

    /// The registration whose CD table is `name`.
    pub(crate) fn find<'a>(all: &'a [Self], name: &TableName) -> Result<&'a Self> {
        all.iter().find(|each| each.cd == *name).ok_or_else(|| {
            match all.iter().find(|each| each.source == *name) {
                Some(Self { cd, .. }) => setup(
                    format!("{name} is a source table, and tables takes CD tables"),
                    format!("Write {cd} in its place."),
                ),
                None => setup(
                    format!("{name} is not the CD table of a registered source"),
                    format!(
                        "In asnclp, run: CREATE REGISTRATION (SCHEMA.TABLE) DIFFERENTIAL REFRESH \
                         STAGE {name} COLS ALL IMAGE BOTH PREFIX \"X\";"
                    ),
                ),
            }
        })
    }

    /// Whether Capture can be asked to capture the table.
    pub(crate) fn check(&self, capture: &Capture<'_>) -> Result<()> {
        let source = &self.source;
        match (self.is_logged, &self.stopped_by) {
            (None, _) => Err(setup(
                format!("{source}, the source of {}, does not exist", self.cd),
                "Remove its CD table from the stream's tables.".to_owned(),
            )),
            (Some(false), _) => Err(not_logged(&source.sql())),
            (_, Some(message)) => Err(setup(
                format!("Capture has stopped capturing {source}, with the message {message}"),
                format!(
                    "Mend what {} reports, then run: UPDATE {} SET STATE = 'I' WHERE {};",
                    capture.table("IBMSNAP_CAPTRACE"),
                    capture.table("IBMSNAP_REGISTER"),
                    self.condition()
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Picks its row of `IBMSNAP_REGISTER`, in a statement for the user to run.
    pub(crate) fn condition(&self) -> String {
        let [owner, table] = [&self.cd.schema, &self.cd.table].map(|part| part.replace('\'', "''"));
        format!("CD_OWNER = '{owner}' AND CD_TABLE = '{table}'")
    }
}

pub(super) fn not_logged(table: &str) -> Error {
    setup(
        format!("Db2 does not log the changes of {table} for Capture"),
        format!("Run: ALTER TABLE {table} DATA CAPTURE CHANGES;"),
    )
}

fn setup(cause: String, fix: String) -> Error {
    Code::SourceSetup.because(cause).fix(fix)
}
