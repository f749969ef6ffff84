//! What each kind of event says.

use mysql_async::binlog::events::{Event, GtidEvent};
use tabletide_common::{Result, Timestamp};

use super::cursor::Cursor;
use super::gtid::{Gtid, Origin, Uuid};
use super::rows::{Rows, Verb};
use super::table_map::TableMap;
use crate::failure::unexpected;

pub(super) const ROTATE: u8 = 4;
pub(super) const FORMAT_DESCRIPTION: u8 = 15;
pub(super) const HEARTBEAT: u8 = 27;
pub(super) const HEARTBEAT_V2: u8 = 41;
pub(super) const TRANSACTION_PAYLOAD: u8 = 40;

/// The flag by which the server says that a reader need not know the event.
const IGNORABLE: u16 = 0x80;

pub(crate) enum Meaning<'a> {
    /// The first event of a file, with the time at which the file was made.
    FileStart(Timestamp),
    /// The first event of a transaction, with the time of its commit.
    TransactionStart(Option<Gtid>, Timestamp),
    Query(Query<'a>),
    TableMap(TableMap<'a>),
    Rows(Rows<'a>),
    Commit,
    /// Ends the first phase of an XA transaction.
    Prepare,
    /// The server has made changes that it could not log.
    Incident,
    /// The server has sent all that it has.
    Heartbeat,
    /// Changes no row.
    Remark,
}

/// A statement, as its client wrote it.
pub(crate) struct Query<'a> {
    pub(crate) database: &'a [u8],
    pub(crate) text: &'a [u8],
    pub(crate) sql_mode: u64,
    pub(crate) client_collation: Option<usize>,
}

impl<'a> Meaning<'a> {
    pub(crate) fn of(event: &'a Event) -> Result<Self> {
        let (header, body) = (event.header(), event.data());
        let rows = |verb, has_extras| Rows::parse(verb, has_extras, body).map(Self::Rows);
        let code = header.event_type_raw();
        let meaning = match code {
            FORMAT_DESCRIPTION => Some(Self::FileStart(header_time(event))),
            // With a GTID, without one, and with a tagged one.
            33 | 34 | 42 => transaction_start(event),
            2 => Query::parse(body, 0).map(Self::Query),
            // `LOAD DATA`, logged as a statement.
            18 => Query::parse(body, 13).map(Self::Query),
            19 => TableMap::parse(body).map(Self::TableMap),
            23 | 30 => rows(Verb::Insert, code == 30),
            24 | 31 => rows(Verb::Update, code == 31),
            25 | 32 => rows(Verb::Delete, code == 32),
            39 => rows(Verb::PartialUpdate, true),
            16 => Some(Self::Commit),
            // `XA COMMIT … ONE PHASE` is logged as a prepare with a flag.
            38 => {
                body.first().map(|&at_once| if at_once == 0 { Self::Prepare } else { Self::Commit })
            }
            26 => Some(Self::Incident),
            HEARTBEAT | HEARTBEAT_V2 => Some(Self::Heartbeat),
            // A shutdown, the context of a logged statement, comments, earlier files' GTIDs, group
            // membership; and the wrapper of a compressed transaction, whose events follow it.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 35..=37 | TRANSACTION_PAYLOAD => {
                Some(Self::Remark)
            }
            _ if header.flags_raw() & IGNORABLE != 0 => Some(Self::Remark),
            _ => return Err(unexpected(&format!("an event of the unknown type {code}"))),
        };
        meaning.ok_or_else(|| unexpected(&format!("a malformed event of type {code}")))
    }
}

fn header_time(event: &Event) -> Timestamp {
    Timestamp(i64::from(event.header().timestamp()) * 1_000_000)
}

fn transaction_start(event: &Event) -> Option<Meaning<'_>> {
    let start: GtidEvent = event.read_event().ok()?;
    let gtid = (start.gno() > 0).then(|| {
        let tag = start.tag().map_or("", |tag| tag.as_str()).to_owned();
        let origin = Origin { uuid: Uuid(u128::from_be_bytes(start.sid())), tag };
        Gtid { origin, number: start.gno() }
    });
    let time = match start.immediate_commit_timestamp() {
        0 => header_time(event),
        micros => Timestamp(micros.try_into().ok()?),
    };
    Some(Meaning::TransactionStart(gtid, time))
}

impl<'a> Query<'a> {
    /// `extra` is how much longer than usual the fixed part is.
    fn parse(body: &'a [u8], extra: usize) -> Option<Self> {
        let mut body = Cursor(body);
        let (_thread_and_time, database_length) = (body.take(8)?, body.length(1)?);
        let (_error, settings_length) = (body.take(2)?, body.length(2)?);
        body.take(extra)?;
        let mut settings = Cursor(body.take(settings_length)?);
        let (database, _nul) = (body.take(database_length)?, body.byte()?);
        let mut query = Self { database, text: body.0, sql_mode: 0, client_collation: None };
        // The two settings that matter are among the first, which come in a fixed order.
        loop {
            match settings.byte() {
                Some(0 | 3) => _ = settings.take(4)?,
                Some(1) => query.sql_mode = settings.number(8)?,
                Some(6) => _ = settings.prefixed(1)?,
                Some(4) => return Some(Self { client_collation: settings.length(2), ..query }),
                _ => return Some(query),
            }
        }
    }
}
