//! Finds the position to follow changes from, making the publication and the slot if need be.
//!
//! Postgres decodes each change with the catalog of its time, and fails for good on one that is
//! older than the publication. Making a slot waits until every open transaction has ended, so a
//! slot made after the publication starts past all such changes. For the same reason, and for its
//! snapshot, "now" on a slot that already exists is taken from a second, temporary slot.

use std::mem::take;
use std::sync::Arc;

use postgres_protocol::escape::escape_identifier;
use tabletide_common::{Code, Result};
use tabletide_connector::Check;

use super::bookmark::Bookmark;
use super::continuity::{check_log, check_slot, check_tables};
use super::drift::Watch;
use super::guard::Guard;
use super::holder::wait_for_slot;
use super::load::OpenLoad;
use super::prerequisites::{Survey, load_checks};
use super::system::System;
use super::{Outbox, Reader, load, partitions};
use crate::catalog::publication::Publication;
use crate::catalog::server::present_end;
use crate::catalog::slot::Slot;
use crate::catalog::table::Table;
use crate::lsn::Lsn;
use crate::settings::Start;
use crate::wire::Session;

/// How often a table may be altered under a fresh snapshot before the reader gives up.
const SNAPSHOT_ATTEMPTS: usize = 5;

pub(super) struct Started {
    pub(super) session: Session,
    pub(super) outbox: Outbox,
    pub(super) tables: Vec<Table>,
    /// A load that ends only when the other tables have been followed up to its snapshot.
    pub(super) load: Option<OpenLoad>,
}

/// Starts a new or reset stream.
pub(super) async fn begin(
    reader: &Arc<Reader>,
    mut session: Session,
    former: Option<&Bookmark>,
) -> Result<Started> {
    let system = System::identify(&mut session).await?;
    let start = reader.settings.start;
    let mut attempts = 0;
    loop {
        wait_for_slot(reader).await?;
        let survey = Survey::take(&reader.catalog, &reader.settings).await?;
        let publication = prepare(reader, &mut session, &survey, start).await?;
        let lsn = match (start, survey.usable_slot()) {
            (Start::Head, Some(slot)) => slot.confirmed,
            (Start::At(lsn), Some(slot)) => reachable(reader, lsn, slot).await?,
            _ => present_from_new_slot(reader, &mut session, &survey, start).await?,
        };
        let mut tables = survey.tables;
        let slots: Vec<_> = (0..tables.len()).collect();
        if start == Start::Full && !load::lock(reader, &mut session, &mut tables, &slots).await? {
            retry(reader, &mut attempts).await?;
            continue;
        }
        let bookmark = Bookmark::new(lsn).after(former).bound(&system, &tables, &publication);
        let mut outbox = outbox(reader, &tables, bookmark).await?;
        if start == Start::Full {
            let load = OpenLoad { snapshot: lsn, slots };
            load::send(reader, &mut session, &tables, &load, &mut outbox).await?;
            load.end(&mut outbox).await?;
        }
        return Ok(Started { session, outbox, tables, load: None });
    }
}

/// Goes on from a stored position, unless changes after it may be missing. A `"full"` stream first
/// loads the tables that are new to it.
pub(super) async fn resume(
    reader: &Arc<Reader>,
    mut session: Session,
    stored: &Bookmark,
) -> Result<Started> {
    let system = System::identify(&mut session).await?;
    check_log(reader, &system, stored)?;
    let mut attempts = 0;
    loop {
        let survey = Survey::take(&reader.catalog, &reader.settings).await?;
        check_slot(reader, survey.slot.as_ref(), stored.lsn())?;
        check_tables(reader, &survey, stored).await?;
        let slots = added_slots(reader, &survey, stored)?;
        let publication = prepare(reader, &mut session, &survey, Start::Tail).await?;
        let load = match slots.is_empty() {
            true => None,
            false => {
                let snapshot = present_from_new_slot(reader, &mut session, &survey, Start::Full);
                Some(OpenLoad { snapshot: snapshot.await?, slots })
            }
        };
        let mut tables = survey.tables;
        if let Some(load) = &load
            && !load::lock(reader, &mut session, &mut tables, &load.slots).await?
        {
            retry(reader, &mut attempts).await?;
            continue;
        }
        let bookmark = stored.clone().bound(&system, &tables, &publication);
        let mut outbox = outbox(reader, &tables, bookmark).await?;
        if let Some(load) = &load {
            load::send(reader, &mut session, &tables, load, &mut outbox).await?;
        }
        return Ok(Started { session, outbox, tables, load });
    }
}

/// The slots that need a load of their own. An error if one cannot have it.
fn added_slots(reader: &Reader, survey: &Survey, stored: &Bookmark) -> Result<Vec<usize>> {
    let mut slots = Vec::new();
    for (slot, table) in survey.tables.iter().enumerate() {
        if reader.settings.start == Start::Full && stored.followed(&table.name).is_none() {
            first_problem(load_checks(table, &reader.endpoint))?;
            slots.push(slot);
        }
    }
    Ok(slots)
}

fn first_problem(checks: impl IntoIterator<Item = Check>) -> Result<()> {
    checks.into_iter().find_map(|check| check.problem).map_or(Ok(()), Err)
}

async fn retry(reader: &Reader, attempts: &mut usize) -> Result<()> {
    *attempts += 1;
    if *attempts == SNAPSHOT_ATTEMPTS {
        return Err(Code::SourceUnavailable
            .because("the tables keep being rewritten or repartitioned as the full load begins")
            .fix("The load starts again by itself."));
    }
    reader.note("A table was altered after the snapshot; taking another.".to_owned()).await
}

/// Completes the bookmark with what later looks at the catalog are compared to.
async fn outbox(reader: &Arc<Reader>, tables: &[Table], mut bookmark: Bookmark) -> Result<Outbox> {
    bookmark.shapes = Watch::new(tables, take(&mut bookmark.shapes)).look(reader).await?;
    partitions::adopt(reader, tables, &mut bookmark.families).await?;
    let guard = Guard::new(reader.clone(), bookmark).await?;
    Ok(Outbox::new(reader.output.clone(), guard, tables.len(), reader.settings.shared.format))
}

/// Checks every prerequisite, and only then completes the publication.
async fn prepare(
    reader: &Reader,
    session: &mut Session,
    survey: &Survey,
    start: Start,
) -> Result<Publication> {
    let Reader { endpoint, server, settings, catalog, .. } = reader;
    first_problem(survey.checks(endpoint, server, settings, start))?;
    if let Some(statements) = survey.publication_change(endpoint, server, settings, start)? {
        session.query(&statements).await?;
        reader.note(format!("Ran: {statements}")).await?;
    }
    let publication = Publication::read(catalog, settings).await?.ok_or_else(|| {
        Code::SourceSetup.because(format!("the publication {} was dropped", settings.publication))
    })?;
    if let Some(Table { name, .. }) = survey.tables.iter().find(|table| !publication.has(table)) {
        return Err(Code::SourceSetup
            .because(format!("the changes of {name} would come under its partitioned table"))
            .fix("Follow either the partitioned table or its partitions in one publication."));
    }
    let paths = survey.tables.iter().flat_map(|Table { name, columns, .. }| {
        columns.iter().map(|column| [name.schema.as_str(), &name.table, &column.name])
    });
    let mut warnings = settings.shared.text_columns.unused(&paths.collect::<Vec<_>>());
    warnings.extend(survey.tables.iter().flat_map(Table::warnings));
    for warning in warnings {
        reader.warn(warning).await?;
    }
    Ok(publication)
}

/// For a full load, leaves the session in a transaction that sees the database as of the result.
async fn present_from_new_slot(
    reader: &Reader,
    session: &mut Session,
    survey: &Survey,
    start: Start,
) -> Result<Lsn> {
    let temporary = survey.usable_slot().is_some();
    let (name, lifetime) = match temporary {
        true => (format!("tabletide_{:016x}", rand::random::<u64>()), "TEMPORARY"),
        false => (escape_identifier(&reader.settings.slot), ""),
    };
    let drop_slot = format!("DROP_REPLICATION_SLOT {name}");
    if !temporary && survey.slot.is_some() {
        reader.note(format!("Replacing the slot {name}, which has lost its log.")).await?;
        session.query(&drop_slot).await?;
    }
    let snapshot = if start == Start::Full {
        session.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ").await?;
        "USE_SNAPSHOT"
    } else {
        "NOEXPORT_SNAPSHOT"
    };
    reader.note(format!("Making the slot {name}, once all open transactions have ended.")).await?;
    let create = format!("CREATE_REPLICATION_SLOT {name} {lifetime} LOGICAL pgoutput {snapshot}");
    let [_, lsn] = session.query_row(&create).await?;
    if temporary {
        session.query(&drop_slot).await?;
    }
    lsn.parse()
}

async fn reachable(reader: &Reader, lsn: Lsn, slot: &Slot) -> Result<Lsn> {
    let end = present_end(&reader.catalog).await?;
    if (slot.confirmed..=end).contains(&lsn) {
        return Ok(lsn);
    }
    let (name, oldest) = (&reader.settings.slot, slot.confirmed);
    let code = if lsn < oldest { Code::LostPosition } else { Code::SourceSetup };
    Err(code
        .because(format!("start_from is {lsn}, but the slot {name} reaches from {oldest} to {end}"))
        .fix(format!(
            "Change start_from, and run `tdk fn update --reset-stage {} --path FILE`.",
            reader.stream_flags
        )))
}
