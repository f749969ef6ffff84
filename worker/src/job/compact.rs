//! One round of compaction of one table.

use tabletide_common::ids::Attempt;
use tabletide_common::{Result, layout};
use tabletide_proto::stored::{Compaction, Contents};
use tabletide_table::Compacted;

use crate::Shared;

pub(super) async fn run(shared: &Shared, id: Attempt, contents: &Contents) -> Result<Compaction> {
    let compacted = shared.store.compact(contents, &layout::chore_output(id)).await?;
    let report = |Compacted { rewrite, written_bytes, replaced_bytes, untidy }| Compaction {
        rewrite: Some(rewrite),
        written_bytes,
        replaced_bytes,
        untidy,
    };
    Ok(compacted.map(report).unwrap_or_default())
}
