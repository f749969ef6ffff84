//! Finds where in the log a reader begins, and brings it there.

use tabletide_common::{Code, Result};
use tabletide_connector::ReadRequest;
use tabletide_connector::change::Start;

use super::bookmark::Bookmark;
use super::changes::Changes;
use super::follow::Follower;
use super::prerequisites::{check_server, check_tables, require};
use super::server::{gtids, gtids_before, log_files, log_status, only};
use super::settings::StartPosition;
use super::snapshot::Snapshot;
use super::{Outbox, Reader, load};
use crate::binlog::dump::Dump;
use crate::binlog::gtid::GtidSet;
use crate::binlog::place::{FIRST_OFFSET, Place};
use crate::endpoint::Session;

/// Returns a follower whose position has been sent, after any load that was due.
pub(super) async fn start<'a>(
    reader: &'a Reader,
    mut session: Session,
    request: &ReadRequest,
) -> Result<Follower<'a>> {
    let stored = request.position.as_ref().map(Bookmark::read).transpose();
    let stored = stored.map_err(|error| reader.lost(error.cause))?;
    let names: Vec<_> = reader.tables.iter().map(ToString::to_string).collect();
    let is_new = |name| stored.as_ref().is_none_or(|stored| !stored.mark.tables.contains(name));
    let new_slots: Vec<_> = (0..names.len()).filter(|slot| is_new(&names[*slot])).collect();
    let loads = reader.settings.loads() && !new_slots.is_empty();
    let checks = async {
        Ok::<_, tabletide_common::Error>(check_server(&mut session, &reader.server).await)
    };
    require(reader.patiently(checks).await?)?;

    // A lost position is told first: the tables may well be gone with it.
    let resumed = match stored {
        Some(stored) => Some(resume(reader, &mut session, stored).await?),
        None => None,
    };
    for slot in &new_slots {
        let table = [&reader.tables[*slot]];
        let checks =
            async { require(check_tables(&mut session, &reader.server, &table, loads).await) };
        reader.patiently(checks).await?;
    }
    let snapshot = if loads { Some(Snapshot::take(reader, &new_slots).await?) } else { None };
    let is_resumed = resumed.is_some();
    let (mut bookmark, dump, target) = match resumed {
        Some((bookmark, dump)) => (bookmark, dump, snapshot.as_ref().map(|s| s.place.clone())),
        None => {
            let found = begin(reader, &mut session, snapshot.as_ref());
            let (mut bookmark, target) = reader.patiently(found).await?;
            // A reset is also the way out of a position that cannot be read.
            let former = request.former_position.as_ref().and_then(|at| Bookmark::read(at).ok());
            bookmark.mark.era = former.map_or(0, |former| former.mark.era.saturating_add(1));
            let dump = reader.open(&bookmark.mark.place).await?;
            (bookmark, dump, target)
        }
    };
    bookmark.mark.era = bookmark.mark.era.saturating_add((is_resumed && loads).into());
    if !is_resumed && reader.settings.start == Start::Head {
        bookmark.mark.unmet_tables.clone_from(&names);
    }
    bookmark.mark.tables = names;

    let (format, slots) = (reader.settings.shared.format, reader.tables.len());
    let mut outbox = Outbox::new(reader.output.clone(), bookmark, slots, format);
    let changes = Changes::new(reader, &mut session, &mut outbox).await?;
    drop(session);
    if loads {
        outbox.begin_load().await?;
    }
    let mut follower = Follower::new(reader, dump, changes, outbox);
    follower.reach_landmark().await?;
    if let Some(target) = &target {
        follower.read_up_to(target, &new_slots).await?;
    }
    if let Some(snapshot) = snapshot {
        let Follower { changes, outbox, .. } = &mut follower;
        load::send(reader, snapshot, &new_slots, &request.published, changes, outbox).await?;
    }
    // The age of what was passed over is no lag.
    if !is_resumed && reader.settings.start == Start::Tail {
        follower.outbox.idle();
    }
    follower.outbox.send_safe().await?;
    Ok(follower)
}

/// For a new stream: the top of a file, and the place in it before which nothing is wanted.
async fn begin(
    reader: &Reader,
    session: &mut Session,
    snapshot: Option<&Snapshot>,
) -> Result<(Bookmark, Option<Place>)> {
    let target = match (&reader.settings.start, snapshot) {
        (_, Some(snapshot)) => snapshot.place.clone(),
        (Start::Full | Start::Tail, None) => log_status(session).await?.end,
        (Start::Head, None) => Place::start_of(&only(log_files(session).await?)?.file),
        (Start::At(StartPosition::At(place)), None) => {
            let files = log_files(session).await?;
            if !files.iter().any(|end| end.file == place.file && place.offset <= end.offset) {
                return Err(Code::LostPosition
                    .because(format!("the binary log has no place {place}"))
                    .fix("Choose another start_from. SHOW BINARY LOGS lists the files."));
            }
            place.clone()
        }
        (Start::At(StartPosition::After(read)), None) => {
            if !reader.server.has_gtids() {
                return Err(Code::SourceSetup
                    .because("a GtidPosition needs gtid_mode=ON")
                    .fix("Turn GTIDs on, or start from a BinlogPosition."));
            }
            let file = find_file(session, read)
                .await?
                .map_err(|why| Code::LostPosition.because(why).fix("Choose another start_from."))?;
            return Ok((at_top_of(reader, &file, read.clone()), None));
        }
    };
    // Transactions that came with a restored backup are in no file's list.
    let mut read = gtids(session).await?.purged;
    read.extend(&gtids_before(session, &target.file).await?);
    let bookmark = at_top_of(reader, &target.file, read);
    Ok((bookmark, Some(target).filter(|target| target.offset > FIRST_OFFSET)))
}

fn at_top_of(reader: &Reader, file: &str, gtids: GtidSet) -> Bookmark {
    let mut bookmark = Bookmark { gtids, ..Bookmark::default() };
    bookmark.mark.has_gtids = reader.server.has_gtids();
    move_to_top(&mut bookmark, reader, file);
    bookmark
}

fn move_to_top(bookmark: &mut Bookmark, reader: &Reader, file: &str) {
    bookmark.mark.server_uuid = reader.server.uuid().to_owned();
    bookmark.mark.place = Place::start_of(file);
}

/// A dump that goes on from a stored position.
async fn resume(
    reader: &Reader,
    session: &mut Session,
    mut bookmark: Bookmark,
) -> Result<(Bookmark, Dump)> {
    let files = reader.patiently(log_files(session)).await?;
    let (place, was) = (&bookmark.mark.place, &bookmark.mark.server_uuid);
    let is_same_server = was == reader.server.uuid();
    let is_purged = files.first().is_some_and(|oldest| oldest.file_number() > place.file_number());
    if is_same_server && !is_purged {
        if !files.iter().any(|end| end.file == place.file && place.offset <= end.offset) {
            return Err(reader.replaced(place));
        }
        let mut dump = reader.open_after(&bookmark.mark.landmark).await?;
        reader.skip_to(&mut dump, place).await?;
        return Ok((bookmark, dump));
    }

    let change = match is_same_server {
        true => format!("{} has been purged", place.file),
        false => format!("the server is {}, not {was} as before", reader.server.uuid()),
    };
    let has_gtids = bookmark.mark.has_gtids && reader.server.has_gtids();
    if !has_gtids || bookmark.gtids.is_empty() && !is_same_server {
        return Err(reader.lost(format!("{change}, and no GTIDs show what the stream has missed")));
    }
    // A purge leaves the GTIDs that were read on record. A reset to a higher file number does not.
    if is_same_server
        && !bookmark.gtids.is_empty()
        && reader.patiently(gtids(session)).await?.purged.is_empty()
    {
        return Err(reader.replaced(place));
    }
    let found = reader.patiently(find_file(session, &bookmark.gtids)).await?;
    let file = found.map_err(|why| reader.lost(format!("{change}, and {why}")))?;
    reader.note(format!("Going on by GTIDs in {file}, since {change}.")).await?;
    bookmark.mark.era = bookmark.mark.era.saturating_add((!is_same_server).into());
    move_to_top(&mut bookmark, reader, &file);
    let dump = reader.open(&bookmark.mark.place).await?;
    Ok((bookmark, dump))
}

/// The newest file before which every transaction is in `read`, or why the log cannot follow that.
async fn find_file(session: &mut Session, read: &GtidSet) -> Result<Result<String, String>> {
    let files = log_files(session).await?;
    let server = gtids(session).await?;
    if !server.executed.includes(read) {
        let executed = &server.executed;
        return Ok(Err(format!("the server, at [{executed}], lacks transactions of [{read}]")));
    }
    let (mut usable, mut too_late) = (0, files.len());
    while usable < too_late {
        let middle = usize::midpoint(usable, too_late);
        match read.includes(&gtids_before(session, &files[middle].file).await?) {
            true => usable = middle + 1,
            false => too_late = middle,
        }
    }
    Ok(match files[..usable].last().filter(|_| read.includes(&server.purged)) {
        Some(end) => Ok(end.file.clone()),
        None => {
            Err(format!("the server has purged [{}], which is more than [{read}]", server.purged))
        }
    })
}
