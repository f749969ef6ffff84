//! The control tables of SQL Replication, through which a reader talks to the Capture program.

mod registration;
mod signal;
mod subscription;

use std::cell::Cell as Slot;
use std::time::{Duration, Instant};

pub(crate) use registration::Registration;
pub(crate) use signal::Mark;
pub(crate) use subscription::{LEFTOVERS, Subscription};
use tabletide_common::{Code, Error, Result, Timestamp};
use tabletide_connector::Check;

use crate::name::{TableName, quote};
use crate::odbc::{Cell, Fetch, Session};
use crate::sequence::Sequence;

/// What a reader does to each control table.
const PRIVILEGES: [(&str, &str); 7] = [
    ("IBMSNAP_REGISTER", "SELECT"),
    ("IBMSNAP_CAPPARMS", "SELECT"),
    ("IBMSNAP_UOW", "SELECT"),
    ("IBMSNAP_PRUNE_LOCK", "SELECT"),
    ("IBMSNAP_PRUNE_SET", "SELECT, INSERT, UPDATE"),
    ("IBMSNAP_PRUNCNTL", "SELECT, INSERT, UPDATE"),
    ("IBMSNAP_SIGNAL", "SELECT, INSERT, UPDATE"),
];
/// Capture counts as stopped after missing this many commits.
const MISSED_COMMITS: u32 = 4;

/// One Capture program, and a session in which every statement commits.
pub(crate) struct Capture<'a> {
    pub(crate) session: Session<'a>,
    /// The session's current schema, for names that have none.
    pub(crate) current_schema: String,
    user: String,
    /// The schema of the control tables.
    schema: String,
    /// The longest that a running Capture takes between two commits.
    interval: Slot<Option<Duration>>,
    /// The last pulse that was new, and when it was seen.
    advanced: Slot<Option<(Pulse, Instant)>>,
}

/// How far Capture has come: the global row of `IBMSNAP_REGISTER`.
#[derive(Clone, Copy)]
pub(crate) struct Pulse {
    /// Every transaction up to here is in the CD tables.
    pub(crate) bound: Sequence,
    /// When the log was there. Capture moves it to the present when it has nothing to read.
    reached: Timestamp,
    /// The present, by the same clock.
    now: Timestamp,
    /// How far that clock is ahead of UTC.
    zone_micros: i64,
}

impl Pulse {
    pub(crate) fn age(&self) -> Duration {
        self.now.since(self.reached)
    }

    pub(crate) fn reached_at(&self) -> Timestamp {
        self.in_utc(self.reached)
    }

    pub(crate) fn in_utc(&self, local: Timestamp) -> Timestamp {
        Timestamp(local.0.saturating_sub(self.zone_micros))
    }
}

impl<'a> Capture<'a> {
    /// Of several Capture programs, takes the one that fills `cd_table`.
    pub(crate) fn find(session: Session<'a>, cd_table: Option<&TableName>) -> Result<Self> {
        let (user, current_schema) = session.one(
            "SELECT SESSION_USER, CURRENT_SCHEMA FROM SYSIBM.SYSDUMMY1",
            &[Fetch::NAME; 2],
            |row| Ok((row.word(0).to_owned(), row.word(1).to_owned())),
        )?;
        let schemas = session.all(
            "SELECT TABSCHEMA FROM SYSCAT.TABLES WHERE TABNAME = 'IBMSNAP_REGISTER' ORDER BY 1",
            &[],
            &[Fetch::NAME],
            |row| Ok(row.word(0).to_owned()),
        )?;
        let fills = |schema: &&String| {
            cd_table.is_some_and(|name| registers(&session, schema, &name.within(&current_schema)))
        };
        let schema = schemas.iter().find(fills).or(schemas.first()).cloned().ok_or_else(|| {
            Code::SourceSetup
                .because("the database has no control tables of SQL Replication")
                .fix("In asnclp, run: CREATE CONTROL TABLES FOR CAPTURE SERVER; then start asncap.")
        })?;
        let (interval, advanced) = Default::default();
        Ok(Self { session, current_schema, user, schema, interval, advanced })
    }

    /// The name of a control table.
    pub(crate) fn table(&self, name: &str) -> String {
        format!("{}.{name}", quote(&self.schema))
    }

    /// Fails once Capture has been seen to stand still for [`Self::patience`].
    pub(crate) fn pulse(&self) -> Result<Pulse> {
        let sql = format!(
            "SELECT SYNCHPOINT, SYNCHTIME, CAST(CURRENT_TIMESTAMP AS TIMESTAMP), CURRENT_TIMEZONE \
             FROM {}, SYSIBM.SYSDUMMY1 WHERE GLOBAL_RECORD = 'Y'",
            self.table("IBMSNAP_REGISTER")
        );
        let columns = [Fetch::SEQUENCE, Fetch::PRINTED, Fetch::PRINTED, Fetch::Integer];
        let mut pulses = self.session.all(&sql, &[], &columns, |row| {
            let zone_micros = zone_micros(row.integer(3).unwrap_or(0));
            Ok(match (row.sequence(0)?, row.local_time(1)?, row.local_time(2)?) {
                (Some(bound), Some(reached), Some(now)) => {
                    Some(Pulse { bound, reached, now, zone_micros })
                }
                _ => None,
            })
        })?;
        let pulse = pulses.pop().flatten().ok_or_else(|| self.stopped("has not run yet"))?;
        match self.advanced.get() {
            Some((last, seen)) if (last.bound, last.reached) == (pulse.bound, pulse.reached) => {
                if seen.elapsed() > self.patience()? {
                    return Err(self.standing_still(&pulse));
                }
            }
            _ => self.advanced.set(Some((pulse, Instant::now()))),
        }
        Ok(pulse)
    }

    /// Whether Capture is further back than its own pace explains.
    pub(crate) fn is_behind(&self, pulse: &Pulse) -> Result<bool> {
        Ok(pulse.age() > self.interval()?)
    }

    pub(crate) fn patience(&self) -> Result<Duration> {
        Ok(self.interval()? * MISSED_COMMITS)
    }

    fn interval(&self) -> Result<Duration> {
        if let Some(interval) = self.interval.get() {
            return Ok(interval);
        }
        // With IBM's defaults.
        let sql = format!(
            "SELECT COALESCE(MAX(COMMIT_INTERVAL), 30) + COALESCE(MAX(SLEEP_INTERVAL), 5) FROM {}",
            self.table("IBMSNAP_CAPPARMS")
        );
        let secs = self.session.one(&sql, &[Fetch::Integer], |row| Ok(row.integer(0)))?;
        let interval = Duration::from_secs(secs.unwrap_or(0).clamp(1, 86_400).unsigned_abs());
        self.interval.set(Some(interval));
        Ok(interval)
    }

    fn standing_still(&self, pulse: &Pulse) -> Error {
        let secs = pulse.age().as_secs();
        self.stopped(&format!("has not read the last {secs} s of the log, and may have stopped"))
    }

    fn stopped(&self, state: &str) -> Error {
        Code::SourceUnavailable.because(format!("the Capture program {state}")).fix(format!(
            "Start it with: asncap capture_server=DATABASE capture_schema={} startmode=warmsi\n\
             If it is running, see {}.",
            self.schema,
            self.table("IBMSNAP_CAPTRACE")
        ))
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        let pulse = self.pulse()?;
        if pulse.age() > self.patience()? { Err(self.standing_still(&pulse)) } else { Ok(()) }
    }

    /// What a reader needs of the control tables.
    pub(crate) fn checks(&self) -> Vec<Check> {
        let access = PRIVILEGES.iter().map(|(name, privileges)| {
            let result = self.check_access(&self.table(name), privileges);
            Check::new(format!("access to {name}"), result)
        });
        access.chain([Check::new("signals", self.check_signals())]).collect()
    }

    /// Tries each privilege on no rows.
    pub(crate) fn check_access(&self, table: &str, privileges: &str) -> Result<()> {
        let select = format!("SELECT * FROM {table} WHERE 1 = 0");
        let column = if table.ends_with("SIGNAL") { "SIGNAL_STATE" } else { "SYNCHPOINT" };
        let tried = privileges.split(", ").try_for_each(|privilege| {
            let sql = match privilege {
                "INSERT" => format!("INSERT INTO {table} {select}"),
                "UPDATE" => format!("UPDATE {table} SET {column} = {column} WHERE 1 = 0"),
                _ => select.clone(),
            };
            self.session.execute(&sql, &[])
        });
        tried.map_err(|error| match error.code {
            Code::SourceSetup => error
                .about(format!("cannot use {table}"))
                .fix(format!("Run: GRANT {privileges} ON TABLE {table} TO {};", quote(&self.user))),
            _ => error,
        })
    }
}

fn registers(session: &Session<'_>, schema: &str, cd_table: &TableName) -> bool {
    let sql = format!(
        "SELECT 1 FROM {}.IBMSNAP_REGISTER WHERE CD_OWNER = ? AND CD_TABLE = ?",
        quote(schema)
    );
    let name = [Cell::Text(&cd_table.schema), Cell::Text(&cd_table.table)];
    // The user need not be allowed to read another program's tables.
    session.all(&sql, &name, &[Fetch::Integer], |_| Ok(())).is_ok_and(|rows| !rows.is_empty())
}

/// `CURRENT_TIMEZONE` is a number of the form hhmmss.
fn zone_micros(zone: i64) -> i64 {
    (zone / 10_000 % 100 * 3600 + zone / 100 % 100 * 60 + zone % 100) * 1_000_000
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_zone_may_be_on_either_side_of_greenwich() {
        let minutes = [54_500, -33_000, 0].map(|zone| super::zone_micros(zone) / 60_000_000);
        assert_eq!(minutes, [345, -210, 0]);
    }
}
