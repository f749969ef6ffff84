//! Moves tables' horizons. That only forbids reading; the collector frees the space.

use std::cmp::Ordering;

use tabletide_catalog::{Command, ExpiryBounds};
use tabletide_common::{Result, Timestamp};
use tabletide_proto::stored::{Horizon, Mark, Version};
use tabletide_table::Store;

use super::Upkeep;
use crate::read::{Archive, Direction};

pub(super) async fn expire(Upkeep { handle, archive, store, .. }: &Upkeep) -> Result<()> {
    let bounds = handle.read(|catalog| Ok(catalog.expiry_bounds(Timestamp::now()))).await?;
    handle.execute(expiry(store, archive, bounds).await?, String::new()).await.map(drop)
}

pub(crate) async fn expiry(
    store: &Store,
    archive: &Archive,
    all: Vec<ExpiryBounds>,
) -> Result<Command> {
    let mut horizons = Vec::new();
    for bounds in all {
        let place = |mark: Mark| match mark {
            _ if mark.number <= bounds.horizon.number.max(1) => Ordering::Less,
            _ if bounds.allows(mark) => Ordering::Equal,
            _ => Ordering::Greater,
        };
        // A version without data shows that of an earlier one, which must then stay.
        let newest =
            archive.versions(&bounds.history, place, Version::has_data, Direction::NewestFirst, 1);
        if let Some(oldest_kept) = newest.await?.pop() {
            // Its recorded size knows nothing of a compaction that ran beside its own run.
            let held_bytes = match &oldest_kept.contents {
                Some(contents) => store.load(contents).await?.bytes(),
                None => oldest_kept.size().1,
            };
            let freed_bytes = oldest_kept.written_bytes.saturating_sub(held_bytes);
            horizons.push((oldest_kept.table, Horizon { mark: oldest_kept.mark(), freed_bytes }));
        }
    }
    Ok(Command::Expire(horizons))
}
