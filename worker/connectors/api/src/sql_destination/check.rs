//! What `tdk connection check` asks of a destination.

use serde_json::Value;
use tabletide_common::{Code, Result};

use super::Privilege::{self, Create, Delete, Insert, Select, Temporary, Update};
use super::ledger::Ledger;
use super::settings::{Mode, Settings};
use super::target::find;
use super::{Session, Table};
use crate::Check;

/// Tests the login, and each table that the settings in `destinations` name.
pub async fn check<S: Session>(session: Result<S>, destinations: &[Value]) -> Vec<Check> {
    let mut session = match session {
        Ok(session) => session,
        Err(problem) => return vec![Check::new("login", Err(problem))],
    };
    let mut checks = vec![Check::new("login", Ok(()))];
    checks.push(Check::new("writable server", check_writable(&mut session).await));
    for settings in destinations {
        if let Err(problem) = check_destination(&mut session, settings, &mut checks).await {
            checks.push(Check::new("destination", Err(problem)));
        }
    }
    checks
}

async fn check_writable<S: Session>(session: &mut S) -> Result<()> {
    if session.is_read_only().await? {
        return Err(Code::DestinationRefused
            .because("the server is read-only")
            .fix("Connect to the primary, not to a replica."));
    }
    Ok(())
}

async fn check_destination<S: Session>(
    session: &mut S,
    settings: &Value,
    checks: &mut Vec<Check>,
) -> Result<()> {
    let settings = Settings::parse(settings)?;
    let tables = settings.resolve(|name| session.resolve(name))?;
    let needs: &[Privilege] = match settings.if_table_exists {
        Mode::Append => &[Insert],
        Mode::Replace => &[Insert, Delete],
        Mode::Merge => &[Select, Insert, Update, Delete, Temporary],
    };
    for (slot, table) in tables.iter().enumerate() {
        let result = check_table(session, table, needs, settings.keys(slot)).await;
        checks.push(Check::new(format!("writing {table}"), result));
    }
    let Ledger(ledger) = Ledger::beside(&tables);
    let result = check_table(session, &ledger, &[Select, Insert, Update], &[]).await;
    checks.push(Check::new(format!("recording deliveries in {ledger}"), result));
    Ok(())
}

async fn check_table<S: Session>(
    session: &mut S,
    table: &Table,
    needs: &[Privilege],
    keys: &[String],
) -> Result<()> {
    let mut needs = needs.to_vec();
    match session.columns(table).await? {
        Some(columns) => {
            if let Some(key) = keys.iter().find(|key| find::<S::Dialect>(&columns, key).is_none()) {
                let cause = format!("it has no column {key:?}, which is a key of the merge");
                return Err(Code::Schema.because(cause));
            }
        }
        None => needs.push(Create),
    }
    let grants = session.missing_grants(table, &needs).await?;
    if grants.is_empty() {
        return Ok(());
    }
    Err(Code::DestinationRefused
        .because("the user lacks privileges")
        .fix(format!("Run:\n  {}", grants.join("\n  "))))
}
