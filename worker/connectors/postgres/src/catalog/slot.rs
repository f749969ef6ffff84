//! A replication slot, as the catalog shows it.

use tabletide_common::Result;

use super::{Catalog, get, get_lsn};
use crate::lsn::Lsn;

pub(crate) struct Slot {
    /// Whether it is a `pgoutput` slot of this database, without two-phase decoding.
    pub(crate) suits: bool,
    /// Postgres has removed log that the slot needs.
    pub(crate) invalidated: bool,
    /// The server process that is reading it.
    pub(crate) holder: Option<i32>,
    /// Transactions that committed before this are never sent again.
    pub(crate) confirmed: Lsn,
}

impl Slot {
    pub(crate) async fn read(catalog: &Catalog, name: &str) -> Result<Option<Self>> {
        // `to_jsonb` reads the columns that older servers lack.
        let query = "
            SELECT (plugin = 'pgoutput' AND database = current_database()) IS TRUE
                       AND to_jsonb(slot) ->> 'two_phase' IS DISTINCT FROM 'true',
                   (wal_status = 'lost') IS TRUE
                       OR to_jsonb(slot) ->> 'invalidation_reason' IS NOT NULL,
                   active_pid, confirmed_flush_lsn::text
            FROM pg_replication_slots slot WHERE slot_name = $1::text";
        let Some(row) = catalog.query(query, &[&name]).await?.pop() else { return Ok(None) };
        Ok(Some(Self {
            suits: get(&row, 0)?,
            invalidated: get(&row, 1)?,
            holder: get(&row, 2)?,
            confirmed: get_lsn(&row, 3)?.unwrap_or_default(),
        }))
    }
}
