//! Holds what a frame does to each key, in buckets that are small enough to sort.
//!
//! A key's events all go to one bucket, so each bucket can be settled alone. A frame that fits one
//! bucket stays in memory. A larger one goes to nameless files, which vanish with the process.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use tabletide_common::{Code, Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::Place;
use super::frame::When;
use super::key::Key;
use crate::incremental::Job;

const FAILED: &str = "cannot keep a large merge's keys on disk";
const BUFFER_BYTES: usize = 64 << 10;

/// Sorts by key, and then in the order of applying.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(8))]
pub(super) struct Event {
    pub(super) key: Key,
    pub(super) when: When,
    /// The row becomes the key's. Otherwise the key is removed.
    pub(super) stores: bool,
    /// The row takes its unchanged values from the one that the key had until now.
    pub(super) inherits: bool,
}

pub(super) enum Journal {
    InMemory(Vec<Event>),
    OnDisk(Vec<BufWriter<File>>),
}

impl Journal {
    pub(super) fn new(job: &Job, rows: u64) -> Result<Self> {
        let buckets = rows.div_ceil(job.limits().sorted_rows);
        if buckets <= 1 {
            return Ok(Self::InMemory(Vec::with_capacity(rows as usize)));
        }
        let files = (0..buckets)
            .map(|_| Ok(BufWriter::with_capacity(BUFFER_BYTES, job.store.scratch_file()?)));
        Ok(Self::OnDisk(files.collect::<io::Result<_>>().context(Code::Storage, FAILED)?))
    }

    pub(super) fn push(&mut self, event: Event) -> Result<()> {
        match self {
            Self::InMemory(events) => events.push(event),
            Self::OnDisk(files) => {
                let bucket = xxh3_64(&{ event.key }.to_le_bytes()) as usize % files.len();
                event.write(&mut files[bucket]).context(Code::Storage, FAILED)?;
            }
        }
        Ok(())
    }

    /// Hands over each bucket, with `true`. While one is read from disk, it is also handed over
    /// with `false` whenever it has grown beyond `crowded` events, for a chance to thin it out.
    pub(super) fn drain(
        self,
        crowded: usize,
        mut take: impl FnMut(&mut Vec<Event>, bool) -> Result<()>,
    ) -> Result<()> {
        let files = match self {
            Self::InMemory(mut events) => return take(&mut events, true),
            Self::OnDisk(files) => files,
        };
        for file in files {
            let mut file = file.into_inner().context(Code::Storage, FAILED)?;
            file.rewind().context(Code::Storage, FAILED)?;
            let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
            let (mut events, mut limit) = (Vec::with_capacity(crowded), crowded);
            while let Some(event) = Event::read(&mut file).context(Code::Storage, FAILED)? {
                if events.len() >= limit {
                    take(&mut events, false)?;
                    limit = limit.max(2 * events.len());
                }
                events.push(event);
            }
            take(&mut events, true)?;
        }
        Ok(())
    }
}

impl Event {
    fn write(self, file: &mut impl Write) -> io::Result<()> {
        let Self { key, when: When { segment, ordinal, place }, stores, inherits } = self;
        file.write_all(&key.to_le_bytes())?;
        file.write_all(&segment.to_le_bytes())?;
        file.write_all(&ordinal.to_le_bytes())?;
        file.write_all(&place.file.to_le_bytes())?;
        file.write_all(&place.position.to_le_bytes())?;
        file.write_all(&[stores.into(), inherits.into()])
    }

    fn read(file: &mut impl BufRead) -> io::Result<Option<Self>> {
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let key = Key::from_le_bytes(bytes(file)?);
        let when = When {
            segment: i128::from_le_bytes(bytes(file)?),
            ordinal: i64::from_le_bytes(bytes(file)?),
            place: Place {
                file: u32::from_le_bytes(bytes(file)?),
                position: u32::from_le_bytes(bytes(file)?),
            },
        };
        let [stores, inherits] = bytes(file)?.map(|flag| flag != 0);
        Ok(Some(Self { key, when, stores, inherits }))
    }
}

fn bytes<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes)
}
