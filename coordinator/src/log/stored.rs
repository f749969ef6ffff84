//! The checkpoints that a store holds.

use tabletide_common::{Result, Timestamp, layout};
use tabletide_table::Store;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredCheckpoint {
    pub(crate) path: String,
    /// The last record that it includes.
    pub(crate) sequence: u64,
    pub written_at: Timestamp,
}

impl StoredCheckpoint {
    /// In the order of the log.
    pub async fn all(store: &Store) -> Result<Vec<Self>> {
        Ok(store.list(layout::CHECKPOINTS).await?.into_iter().filter_map(Self::at).collect())
    }

    fn at(path: String) -> Option<Self> {
        let (sequence, written_at) = layout::record_of(&path)?;
        Some(Self { path, sequence, written_at })
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default().trim_start_matches('0')
    }
}
