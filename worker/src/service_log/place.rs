//! Where a scan is: its pass, that pass's ranges, and the cursor of each.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use prost::Message;
use tabletide_common::{Code, Context, Result};
use tabletide_connector::Position;

use super::fetcher::{Landmark, Span};
use super::keys::{Key, Keys};

pub(super) struct Place {
    pub pass: u64,
    /// Their bounds are fixed for the pass. One that is read to its end is `None`.
    pub ranges: Vec<Option<Range>>,
    /// About how many rows of all sides the pass has.
    pub size: u64,
}

pub(super) struct Range {
    /// What is left of it.
    pub span: Span,
    /// About how many rows of all sides it had at first.
    pub size: u64,
    pub read: u64,
}

impl Range {
    pub(super) fn rows_left(&self) -> u64 {
        self.size.saturating_sub(self.read)
    }
}

impl Place {
    /// Cuts all keys into at most `count` ranges of about equal size.
    pub(super) fn cut(pass: u64, mut landmarks: Vec<Landmark>, count: usize) -> Self {
        landmarks.sort_by(|(a, _), (b, _)| a.cmp(b));
        let total: f64 = landmarks.iter().map(|(_, rows)| rows).sum();
        let range = |after, until, rows: f64| {
            Some(Range { span: Span { after, until }, size: rows.round() as u64, read: 0 })
        };
        let (mut ranges, mut after) = (Vec::new(), None);
        let (mut seen, mut cut_off) = (0.0, 0.0);
        for equal in landmarks.chunk_by(|(a, _), (b, _)| a == b) {
            seen += equal.iter().map(|(_, rows)| rows).sum::<f64>();
            let next_cut = total * (ranges.len() + 1) as f64 / count as f64;
            if ranges.len() + 1 < count && (next_cut..total).contains(&seen) {
                let until = Some(equal[0].0.clone());
                ranges.push(range(after, until.clone(), seen - cut_off));
                (after, cut_off) = (until, seen);
            }
        }
        ranges.push(range(after, None, total - cut_off));
        Self { pass, size: ranges.iter().flatten().map(|range| range.size).sum(), ranges }
    }

    /// A pass with nothing left to read.
    pub(super) fn ended(pass: u64) -> Self {
        Self { pass, ranges: Vec::new(), size: 0 }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.open().next().is_none()
    }

    /// From 0 to 1, which only its end reaches.
    pub(super) fn progress(&self) -> f64 {
        if self.has_ended() {
            return 1.0;
        }
        let left: u64 = self.open().map(Range::rows_left).sum();
        (self.size.saturating_sub(left) * 100 / self.size.max(1)).min(99) as f64 / 100.0
    }

    pub(super) fn open(&self) -> impl Iterator<Item = &Range> {
        self.ranges.iter().flatten()
    }

    /// `keys` may be `None` once it has ended.
    pub(super) fn position(&self, identity: u64, keys: Option<&Keys>) -> Result<Position> {
        let range = |Range { span, size, read }: &Range| StoredRange {
            has_after: span.after.is_some(),
            has_until: span.until.is_some(),
            size: *size,
            read: *read,
        };
        let bounds = self.open().flat_map(|range| [&range.span.after, &range.span.until]).flatten();
        let bounds = keys.map(|keys| keys.decode(bounds.map(Key::row))).transpose()?;
        let bounds = bounds.as_ref().map(write_keys).transpose();
        let stored = Stored {
            identity,
            pass: self.pass,
            size: self.size,
            ranges: self.open().map(range).collect(),
            bounds: bounds.context(Code::Internal, "cannot store keys")?.unwrap_or_default(),
        };
        let text = format!("pass {}, {:.0}%", self.pass, self.progress() * 100.0);
        Ok(Position { encoded: stored.encode_to_vec(), text })
    }

    /// A pass of other fetchers, or of keys whose types have since become others, has ended.
    pub(super) fn resume(position: &Position, identity: u64, keys: Option<&Keys>) -> Result<Self> {
        let what = "the scan's position";
        let stored = Stored::decode(&position.encoded[..]).context(Code::Corrupt, what)?;
        let ended = Ok(Self::ended(stored.pass));
        let Some(keys) = keys.filter(|_| stored.identity == identity && !stored.ranges.is_empty())
        else {
            return ended;
        };
        let Ok(bounds) = keys.columns(&read_keys(&stored.bounds).context(Code::Corrupt, what)?)
        else {
            return ended;
        };
        let bounds = keys.encode(&bounds)?;
        let mut bounds = bounds.iter().map(|key| key.owned());
        let range = |StoredRange { has_after, has_until, size, read }| {
            let [after, until] =
                [has_after, has_until].map(|has| if has { bounds.next() } else { None });
            Some(Range { span: Span { after, until }, size, read })
        };
        Ok(Self {
            pass: stored.pass,
            size: stored.size,
            ranges: stored.ranges.into_iter().map(range).collect(),
        })
    }
}

/// In the catalog, so every later release must read it.
#[derive(Message)]
struct Stored {
    #[prost(fixed64, tag = "1")]
    identity: u64,
    #[prost(uint64, tag = "2")]
    pass: u64,
    #[prost(uint64, tag = "3")]
    size: u64,
    #[prost(message, repeated, tag = "4")]
    ranges: Vec<StoredRange>,
    /// An Arrow stream with a row for each bound that the ranges have, in order.
    #[prost(bytes, tag = "5")]
    bounds: Vec<u8>,
}

#[derive(Message)]
struct StoredRange {
    #[prost(bool, tag = "1")]
    has_after: bool,
    #[prost(bool, tag = "2")]
    has_until: bool,
    #[prost(uint64, tag = "3")]
    size: u64,
    #[prost(uint64, tag = "4")]
    read: u64,
}

fn write_keys(keys: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), keys.schema_ref())?;
    writer.write(keys)?;
    writer.into_inner()
}

fn read_keys(encoded: &[u8]) -> Result<RecordBatch, ArrowError> {
    let missing = || ArrowError::IpcError("it has no keys".to_owned());
    StreamReader::try_new(encoded, None)?.next().ok_or_else(missing)?
}
