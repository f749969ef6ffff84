//! What a stream needs of its source. A reader stops at the first thing that is missing, before it
//! has changed anything; `tdk connection check` lists them all.

use serde_json::Value;
use tabletide_common::{Code, Result, Secret};
use tabletide_connector::change::Start;
use tabletide_connector::{Check, Usage};

use crate::control::{Capture, Registration, Subscription};
use crate::endpoint::Endpoint;
use crate::name::TableName;
use crate::odbc::{Caller, Session};
use crate::settings::Settings;
use crate::table::Table;

pub(crate) fn check(
    connection: &Secret<Value>,
    usages: &[Usage],
    caller: &Caller,
) -> Result<Vec<Check>> {
    let endpoint = Endpoint::parse(connection.expose())?;
    let parse = |usage: &Usage| Settings::parse(&usage.settings).map(Some);
    let mut sources = usages.iter().map(parse).collect::<Result<Vec<_>>>()?;
    if sources.is_empty() {
        sources.push(None);
    }
    let mut checks = vec![Check::new("login", Ok(()))];
    for source in &sources {
        let first = source.as_ref().and_then(|settings| settings.shared.tables.first());
        let capture = Capture::find(Session::connect(&endpoint, caller)?, first);
        checks.push(Check::new("control tables", capture.as_ref().map(drop).map_err(Clone::clone)));
        let Ok(capture) = capture else { continue };
        let control = capture.checks();
        let may_read_on = control.iter().all(|check| check.problem.is_none());
        checks.extend(control);
        if may_read_on {
            checks.push(Check::new("Capture is running", capture.check_running()));
            if let Some(settings) = source {
                checks.extend(check_tables(&capture, settings)?);
            }
        }
    }
    Ok(checks)
}

fn check_tables(capture: &Capture<'_>, settings: &Settings) -> Result<Vec<Check>> {
    let all = capture.registrations(&Subscription::default())?;
    let mut checks = Vec::new();
    for name in resolve(capture, settings)? {
        let registration = Registration::find(&all, &name);
        let table = registration.clone().and_then(|found| Table::read(capture, found));
        checks.push(Check::new(format!("table {name}"), table.map(drop)));
        if let (Ok(Registration { source, .. }), Start::Full) = (registration, settings.start) {
            let access = capture.check_access(&source.sql(), "SELECT");
            checks.push(Check::new(format!("full load of {source}"), access));
        }
    }
    Ok(checks)
}

/// The full name of each slot's CD table.
pub(super) fn resolve(capture: &Capture<'_>, settings: &Settings) -> Result<Vec<TableName>> {
    let mut names = Vec::new();
    for name in settings.shared.tables.iter().map(|name| name.within(&capture.current_schema)) {
        if names.contains(&name) {
            return Err(Code::SourceSetup.because(format!("tables names {name} twice")));
        }
        names.push(name);
    }
    Ok(names)
}
