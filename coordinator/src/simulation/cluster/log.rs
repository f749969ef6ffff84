//! A fenced log in memory. An append takes two turns: one to land, and one for its answer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use bytes::Bytes;
use tabletide_common::Result;

use crate::cluster::deposed;
use crate::log::{Log, LogContents};

#[derive(Default)]
pub(super) struct Stored {
    /// Only its holder may write.
    pub lease: u64,
    pub last: u64,
    base: Option<Bytes>,
    records: BTreeMap<u64, Bytes>,
    /// Those that the auditor has yet to see.
    pub landed: Vec<Bytes>,
    /// The lease of an append that has landed, and has not been answered.
    pub unanswered: Option<u64>,
}

#[derive(Clone, Default)]
pub(super) struct SimulatedLog {
    stored: Arc<Mutex<Stored>>,
    pub lease: u64,
}

impl SimulatedLog {
    pub(super) fn stored(&self) -> MutexGuard<'_, Stored> {
        self.stored.lock().unwrap()
    }

    /// Deposes whoever leads, and gives the log as the next leader has it.
    pub(super) fn elect(&self) -> Self {
        self.stored().lease += 1;
        Self { lease: self.stored_lease(), stored: self.stored.clone() }
    }

    /// That of whoever leads.
    pub(super) fn stored_lease(&self) -> u64 {
        self.stored().lease
    }

    pub(super) fn leads(&self) -> bool {
        self.stored().lease == self.lease
    }

    fn fenced(&self) -> Result<MutexGuard<'_, Stored>> {
        Some(self.stored()).filter(|stored| stored.lease == self.lease).ok_or_else(deposed)
    }

    fn land(&self, first: u64, records: Vec<Bytes>) -> Result<()> {
        let mut stored = self.fenced()?;
        assert_eq!(first, stored.last + 1, "the leader has lost count of its records");
        stored.last += records.len() as u64;
        stored.records.extend((first..).zip(records.clone()));
        stored.landed.extend(records);
        stored.unanswered = Some(self.lease);
        Ok(())
    }
}

#[async_trait]
impl Log for SimulatedLog {
    async fn read(&self) -> Result<LogContents> {
        let stored = self.stored();
        let records = stored.records.clone().into_iter().collect();
        Ok(LogContents { base: stored.base.clone(), records, last: stored.last })
    }

    async fn append(&self, _term: u64, first: u64, records: Vec<Bytes>) -> Result<()> {
        futures::pending!();
        self.land(first, records)?;
        futures::pending!();
        self.stored().unanswered.take_if(|lease| *lease == self.lease);
        Ok(())
    }

    async fn cut(&self, _term: u64, base: Bytes, through: u64) -> Result<()> {
        let mut stored = self.fenced()?;
        (stored.base, stored.last) = (Some(base), stored.last.max(through));
        stored.records.retain(|number, _| *number > through);
        Ok(())
    }

    async fn check_lead(&self) -> Result<()> {
        self.fenced().map(drop)
    }
}
