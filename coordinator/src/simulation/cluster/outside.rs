//! The source, the data files and the destinations. A row is the number of its transaction.

use std::collections::BTreeMap;

use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Result};
use tabletide_connector::Shipment;
use tabletide_proto::stored::{DataFile, FileSet, Position};
use tabletide_proto::worker::Consignment;

use super::mirror::Mirror;

#[derive(Default)]
pub(super) struct Outside {
    pub source: Source,
    pub files: Files,
    /// Only some seeds write it, since real files are slow.
    pub mirror: Option<Mirror>,
    /// By collection.
    pub destinations: BTreeMap<String, Destination>,
}

/// Transaction `n` adds the row `n` to each of its two tables. A position counts transactions.
#[derive(Default)]
pub(super) struct Source {
    pub end: u64,
    /// It has forgotten the transactions up to here.
    pub acknowledged: u64,
    /// For each timeline that has ended, the last transaction that it shares with the next.
    pub forks: Vec<u64>,
}

pub(super) fn number(position: &Position) -> u64 {
    position.text.parse().unwrap()
}

pub(super) fn timeline(position: &Position) -> usize {
    usize::from_be_bytes(position.encoded[..].try_into().unwrap())
}

impl Source {
    /// On the present timeline.
    pub(super) fn position(&self, number: u64) -> Position {
        let encoded = self.forks.len().to_be_bytes().to_vec().into();
        Position { text: number.to_string(), encoded }
    }

    /// Whether it lies past a fork, so that its number now means another transaction.
    pub(super) fn has_lost(&self, position: &Position) -> bool {
        self.forks[timeline(position)..].iter().any(|&fork| fork < number(position))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Contents {
    pub rows: Vec<u64>,
    /// The source table or the code that it came from.
    pub origin: String,
}

#[derive(Default)]
pub(super) struct Files(pub BTreeMap<String, Contents>);

impl Files {
    pub(super) fn write(&mut self, path: String, origin: &str, rows: Vec<u64>) -> FileSet {
        let file = DataFile { path: path.clone(), rows: rows.len() as u64, ..DataFile::default() };
        let earlier = self.0.insert(path, Contents { rows, origin: origin.to_owned() });
        assert_eq!(earlier, None, "{} was overwritten", file.path);
        FileSet { files: vec![file], ..FileSet::default() }
    }

    pub(super) fn open(&self, file: &DataFile) -> Result<&Contents> {
        let missing = || Code::Corrupt.because(format!("{} is missing", file.path));
        self.0.get(&file.path).ok_or_else(missing)
    }

    pub(super) fn read(&self, files: &[DataFile]) -> Result<Vec<u64>> {
        let each: Result<Vec<_>> =
            files.iter().map(|file| Ok(&self.open(file)?.rows[..])).collect();
        Ok(each?.concat())
    }
}

/// A database with one table that is appended to, and the record of its last delivery.
#[derive(Default)]
pub(super) struct Destination {
    pub rows: Vec<u64>,
    pub recorded: u64,
    pub is_down: bool,
    /// The open transaction, which has locked the record.
    pub prepared: Option<Transaction>,
}

pub(super) struct Transaction {
    pub attempt: Attempt,
    number: u64,
    /// `None` if they had arrived before.
    pub rows: Option<Vec<u64>>,
}

impl Destination {
    /// Ends the transaction of an earlier attempt, and fails on that of a later one.
    pub(super) fn prepare(
        &mut self,
        attempt: Attempt,
        is_repeat: bool,
        Consignment { shipment, key, confirmed, reconnected }: &Consignment,
        rows: Vec<u64>,
    ) -> Result<()> {
        if self.is_down || self.prepared.as_ref().is_some_and(|open| open.attempt > attempt) {
            return Err(Code::DestinationUnavailable.because("it is down, or locked"));
        }
        self.prepared = None;
        let shipment = Shipment {
            subscriber: shipment.subscriber.clone(),
            key: key.clone(),
            number: shipment.number,
            confirmed: *confirmed,
            reconnected: *reconnected,
            settings: serde_json::Value::Null,
            parcels: Vec::new(),
        };
        let rows = shipment.is_due(self.recorded, is_repeat)?.then_some(rows);
        self.prepared = Some(Transaction { attempt, number: shipment.number, rows });
        Ok(())
    }

    pub(super) fn confirm(&mut self, attempt: Attempt) -> Result<()> {
        let open = self.prepared.take_if(|open| open.attempt == attempt).filter(|_| !self.is_down);
        let open = open.ok_or_else(|| Code::DestinationUnavailable.because("it hung up"))?;
        self.rows.extend(open.rows.into_iter().flatten());
        self.recorded = open.number;
        Ok(())
    }

    pub(super) fn discard(&mut self, attempt: Attempt) {
        self.prepared.take_if(|open| open.attempt == attempt);
    }
}
