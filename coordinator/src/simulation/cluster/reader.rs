//! A stream's reader: it writes parts, reports them by the real batch policy, and acknowledges.

use rand::RngExt;
use tabletide_common::{Code, Error, Timestamp, layout};
use tabletide_proto::stored::SourceRows;
use tabletide_proto::worker::{
    BatchReady, StartStream, StreamReport, StreamUpdate, report, stream_report,
};
use tabletide_worker::policy::{Amount, closes_after};

use super::outside::{Outside, number};
use super::pipeline::SOURCE_TABLES;
use super::worker::Reach;

pub(super) const BROKEN_LOAD: &str = "it hung up during a load";

pub(super) struct Reader {
    start: StartStream,
    /// The last transaction read, and the last one reported.
    read: u64,
    reported: u64,
    parts: u64,
    unreported: Vec<SourceRows>,
    open: Amount,
    opened_at: Timestamp,
    is_busy: bool,
    sequence: u64,
    /// Its last `BatchReady` until that is logged, and its failure.
    pub unheard: Vec<report::Kind>,
    timeline: usize,
    /// A load reports nothing until it is whole.
    is_loading: bool,
    has_failed: bool,
}

impl Reader {
    /// A new or reset stream starts from the source's end. Any may begin with a load, as it does when
    /// a table has been added.
    pub(super) fn new(start: StartStream, outside: &Outside, now: Timestamp) -> Self {
        let read = start.position.as_ref().map_or(outside.source.end, number);
        Self {
            read,
            reported: read,
            parts: 0,
            unreported: Vec::new(),
            open: Amount { rows: start.open_rows, bytes: 0 },
            opened_at: now,
            is_busy: start.update.busy,
            sequence: 0,
            unheard: Vec::new(),
            timeline: outside.source.forks.len(),
            is_loading: start.epoch.0.is_multiple_of(4),
            has_failed: false,
            start,
        }
    }

    pub(super) fn report(&self, kind: stream_report::Kind) -> report::Kind {
        let (name, epoch) = (self.start.name.clone(), self.start.epoch);
        report::Kind::Stream(StreamReport { name, epoch, kind: Some(kind) })
    }

    pub(super) fn hear(&mut self, update: StreamUpdate, outside: &mut Outside) {
        self.is_busy = update.busy;
        if !self.has_failed && !self.unheard.is_empty() && update.sequence >= self.sequence {
            self.unheard.clear();
            outside.source.acknowledged = outside.source.acknowledged.max(self.reported);
        }
    }

    pub(super) fn read(&mut self, reach: &mut Reach<'_>) -> Option<report::Kind> {
        if self.has_failed {
            return None;
        }
        let kind = if let Some(error) = self.fault(reach) {
            self.has_failed = true;
            stream_report::Kind::Failed(error.into())
        } else {
            self.write_part(reach.outside);
            stream_report::Kind::Ready(self.ready(reach)?)
        };
        self.unheard.push(self.report(kind));
        self.unheard.last().cloned()
    }

    fn fault(&self, Reach { outside, rng, trouble, .. }: &mut Reach<'_>) -> Option<Error> {
        let source = &outside.source;
        if self.start.position.as_ref().is_some_and(|position| source.has_lost(position)) {
            return Some(Code::LostPosition.because("the source has forked before it"));
        }
        let is_cut_off = self.timeline < source.forks.len() || rng.random_bool(*trouble / 10.0);
        let cause = if self.is_loading && self.parts > 0 { BROKEN_LOAD } else { "it hung up" };
        is_cut_off.then(|| Code::SourceUnavailable.because(cause))
    }

    fn write_part(&mut self, Outside { source, files, .. }: &mut Outside) {
        let rows: Vec<u64> = (self.read + 1..=source.end).take(3).collect();
        for table in SOURCE_TABLES.iter().filter(|_| !rows.is_empty()) {
            self.parts += 1;
            let path = layout::stream_part(self.start.epoch, self.parts);
            let rows = files.write(path, table, rows.clone());
            self.open.rows += rows.rows();
            self.unreported.push(SourceRows { table: table.to_string(), rows });
        }
        self.read += rows.len() as u64;
    }

    fn ready(&mut self, reach: &mut Reach<'_>) -> Option<BatchReady> {
        if self.is_loading && reach.rng.random_bool(0.9) {
            return None;
        }
        let is_load = std::mem::take(&mut self.is_loading);
        let after = closes_after(&self.start.definition.batch, self.open, self.is_busy);
        let closes = is_load || after.is_some_and(|after| self.opened_at + after <= reach.now);
        let is_news =
            self.sequence == 0 || (self.read > self.reported && reach.rng.random_bool(0.3));
        if !self.unheard.is_empty() || !(closes || is_news) {
            return None;
        }
        if closes {
            (self.open, self.opened_at) = (Amount::default(), reach.now);
        }
        (self.sequence, self.reported) = (self.sequence + 1, self.read);
        Some(BatchReady {
            sequence: self.sequence,
            rows: std::mem::take(&mut self.unreported),
            position: reach.outside.source.position(self.read),
            closes,
            is_load,
            ..BatchReady::default()
        })
    }
}
