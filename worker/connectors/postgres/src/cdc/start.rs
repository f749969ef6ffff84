//! Finds the position to follow changes from, making the publication and the slot if need be.
//!
//! Postgres decodes each change with the catalog of its time, and fails for good on one that is
//! older than the publication. Making a slot waits until every open transaction has ended, so a
//! slot made after the publication starts past all such changes. For the same reason, and for its
//! snapshot, "now" on a slot that already exists is taken from a second, temporary slot.

use std::time::Duration;

use postgres_protocol::escape::escape_identifier;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::SourceEvent;
use tokio::time::{Instant, sleep};

use super::bookmark::{Bookmark, System};
use super::drift::{Shapes, Watch};
use super::prerequisites::Survey;
use super::{Reader, load};
use crate::catalog::publication::Publication;
use crate::catalog::server::present_end;
use crate::catalog::slot::Slot;
use crate::catalog::table::Table;
use crate::lsn::Lsn;
use crate::settings::Start;
use crate::wire::Session;

/// How often a table may be rewritten under a fresh snapshot before the reader gives up.
const SNAPSHOT_ATTEMPTS: usize = 5;
const SLOT_POLL: Duration = Duration::from_millis(100);

pub(super) struct Started {
    pub(super) session: Session,
    pub(super) bookmark: Bookmark,
    pub(super) tables: Vec<Table>,
}

/// Starts a new or reset stream.
pub(super) async fn begin(
    reader: &Reader,
    mut session: Session,
    published: &[bool],
    former: Option<&Bookmark>,
) -> Result<Started> {
    let system = System::identify(&mut session).await?;
    let start = reader.settings.start;
    for _ in 0..SNAPSHOT_ATTEMPTS {
        wait_for_slot(reader).await?;
        let survey = Survey::take(&reader.catalog, &reader.settings).await?;
        prepare(reader, &mut session, &survey, start).await?;
        let lsn = match (start, survey.usable_slot()) {
            (Start::Head, Some(slot)) => slot.confirmed,
            (Start::At(lsn), Some(slot)) => reachable(reader, lsn, slot).await?,
            _ => present_from_new_slot(reader, &mut session, &survey).await?,
        };
        if start != Start::Full {
            let shapes = Watch::new(&survey.tables, Shapes::new()).look(reader).await?;
            let bookmark =
                Bookmark::new(&system, &survey.tables, shapes, lsn, Lsn::default()).after(former);
            return Ok(Started { session, bookmark, tables: survey.tables });
        }
        if let Some(tables) = load::lock(reader, &mut session, &survey.tables).await? {
            let shapes = Watch::new(&tables, Shapes::new()).look(reader).await?;
            let bookmark = Bookmark::new(&system, &tables, shapes, lsn, lsn).after(former);
            load::send(reader, &mut session, &tables, published, &bookmark).await?;
            return Ok(Started { session, bookmark, tables });
        }
        reader.note("A table was rewritten after the snapshot; taking another.".to_owned()).await?;
    }
    Err(Code::SourceUnavailable
        .because("the tables keep being rewritten or truncated as the full load begins")
        .fix("The load starts again by itself."))
}

/// Goes on from a stored position, unless changes after it may be missing.
pub(super) async fn resume(
    reader: &Reader,
    mut session: Session,
    stored: &Bookmark,
) -> Result<Started> {
    let system = System::identify(&mut session).await?;
    check_log(reader, &system, stored)?;
    let survey = Survey::take(&reader.catalog, &reader.settings).await?;
    check_slot(reader, survey.slot.as_ref(), stored.lsn())?;
    for table in &survey.tables {
        check_followed(reader, &survey, table, stored)?;
    }
    prepare(reader, &mut session, &survey, Start::Tail).await?;
    let shapes = Watch::new(&survey.tables, stored.shapes.clone()).look(reader).await?;
    let bookmark = Bookmark::new(&system, &survey.tables, shapes, stored.lsn(), stored.snapshot())
        .after(Some(stored));
    Ok(Started { session, bookmark, tables: survey.tables })
}

/// Checks every prerequisite, and only then completes the publication.
async fn prepare(
    reader: &Reader,
    session: &mut Session,
    survey: &Survey,
    start: Start,
) -> Result<()> {
    let Reader { endpoint, server, settings, catalog, .. } = reader;
    let checks = survey.checks(endpoint, server, settings, start);
    if let Some(problem) = checks.into_iter().find_map(|check| check.problem) {
        return Err(problem);
    }
    if let Some(statements) = survey.publication_change(endpoint, server, settings, start)? {
        session.query(&statements).await?;
        reader.note(format!("Ran: {statements}")).await?;
        let publication = Publication::read(catalog, settings).await?;
        let is_hidden = |table: &&Table| publication.as_ref().is_none_or(|found| !found.has(table));
        if let Some(Table { name, .. }) = survey.tables.iter().find(is_hidden) {
            return Err(Code::SourceSetup
                .because(format!("the changes of {name} would come under its partitioned table"))
                .fix("Follow either the partitioned table or its partitions in one publication."));
        }
    }
    let paths = survey.tables.iter().flat_map(|Table { name, columns, .. }| {
        columns.iter().map(|column| [name.schema.as_str(), &name.table, &column.name])
    });
    let mut warnings = settings.text_columns.unused(&paths.collect::<Vec<_>>());
    warnings.extend(survey.tables.iter().flat_map(Table::warnings));
    for warning in warnings {
        reader.output.send(SourceEvent::Warning(warning)).await?;
    }
    Ok(())
}

/// For a full load, leaves the session in a transaction that sees the database as of the result.
async fn present_from_new_slot(
    reader: &Reader,
    session: &mut Session,
    survey: &Survey,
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
    let snapshot = if reader.settings.start == Start::Full {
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

/// Waits until no process reads the slot. That of a reader which was cut off without a word
/// lives on until `wal_sender_timeout`.
pub(super) async fn wait_for_slot(reader: &Reader) -> Result<()> {
    let name = &reader.settings.slot;
    let deadline = Instant::now() + Duration::from_secs(60) + reader.server.sender_timeout;
    let mut noted = false;
    loop {
        let slot = Slot::read(&reader.catalog, name).await?;
        let Some(pid) = slot.filter(|slot| slot.suits).and_then(|slot| slot.holder) else {
            return Ok(());
        };
        let cause = format!("the slot {name} is active for PID {pid}");
        if Instant::now() > deadline {
            return Err(Code::SourceUnavailable.because(cause).fix(format!(
                "Stop what is reading it, or run: SELECT pg_terminate_backend({pid});"
            )));
        }
        if !std::mem::replace(&mut noted, true) {
            reader.note(format!("Waiting, because {cause}.")).await?;
        }
        sleep(SLOT_POLL).await;
    }
}

pub(super) fn check_log(reader: &Reader, system: &System, bookmark: &Bookmark) -> Result<()> {
    if system.id != bookmark.system_id {
        return Err(reader.lost(format!(
            "this is another Postgres cluster: its system identifier is {}, not {}",
            system.id, bookmark.system_id
        )));
    }
    if system.log_end < bookmark.lsn() {
        return Err(reader.lost(format!(
            "the log ends at {}, before the stream's position {}, as after a restore",
            system.log_end,
            bookmark.lsn()
        )));
    }
    Ok(())
}

pub(super) fn check_slot(reader: &Reader, slot: Option<&Slot>, position: Lsn) -> Result<()> {
    let what = match slot {
        None => "no longer exists".to_owned(),
        Some(slot) if !slot.suits => "has been replaced by a slot of another kind".to_owned(),
        Some(slot) if slot.invalidated => {
            "has lost its log, as when max_slot_wal_keep_size is exceeded".to_owned()
        }
        Some(slot) if slot.confirmed > position => format!(
            "is at {}, past the stream's position {position}: something else moved or replaced it",
            slot.confirmed
        ),
        Some(_) => return Ok(()),
    };
    Err(reader.lost(format!("the slot {} {what}", reader.settings.slot)))
}

fn check_followed(
    reader: &Reader,
    survey: &Survey,
    table: &Table,
    stored: &Bookmark,
) -> Result<()> {
    let (name, publication) = (&table.name, &reader.settings.publication);
    match stored.followed(name) {
        None if reader.settings.start == Start::Full => Err(Code::SourceSetup
            .because(format!(
                "the table {name} was added after the full load, so it lacks its rows"
            ))
            .fix(format!(
                "Load all tables anew with `tdk fn update --reset-stage {}`, or remove the table.",
                reader.stream_flags
            ))),
        Some(oid) if oid != table.oid => Err(replaced(reader, table)),
        Some(_) if survey.publication.as_ref().is_none_or(|found| !found.has(table)) => {
            Err(reader
                .lost(format!("the publication {publication} no longer has the table {name}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn replaced(reader: &Reader, table: &Table) -> Error {
    reader.lost(format!("the table {} has been replaced by another of that name", table.name))
}
