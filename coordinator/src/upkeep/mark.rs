//! Follows the catalog's roots to every file that they lead to.

use std::collections::HashMap;

use tabletide_catalog::{Roots, TableHistory};
use tabletide_common::Result;
use tabletide_proto::stored::{DataFile, SegmentRef, Version};
use tabletide_table::{Live, Store};

use crate::read::Archive;

pub(crate) async fn mark(store: &Store, archive: &Archive, roots: &Roots) -> Result<Live> {
    let mut live = Live::default();
    mark_files(&roots.files, &mut live);

    let oldest: HashMap<_, _> =
        roots.tables.iter().map(|(history, oldest)| (history.table, *oldest)).collect();
    let is_retained = |table, number| oldest.get(&table).is_some_and(|&oldest| number >= oldest);
    // Every table's history has the same segments.
    let segments =
        roots.tables.first().map(|(history, _)| &history.segments[..]).unwrap_or_default();
    let may_hold =
        |it: &SegmentRef| it.spans.iter().any(|span| is_retained(span.table, span.last.number));
    let mut walk = archive.survey(segments);
    while let Some(segment) = walk.next(may_hold).await? {
        for version in segment.versions.iter().filter(|v| is_retained(v.table, v.number)) {
            mark_version(store, version, &mut live).await?;
        }
    }
    for (TableHistory { recent, .. }, oldest) in &roots.tables {
        for version in recent.iter().filter(|version| version.number >= *oldest) {
            mark_version(store, version, &mut live).await?;
        }
    }
    for contents in &roots.contents {
        store.mark(contents, &mut live).await?;
    }
    Ok(live)
}

async fn mark_version(store: &Store, version: &Version, live: &mut Live) -> Result<()> {
    version.returned.iter().for_each(|set| mark_files(&set.files, live));
    match &version.contents {
        Some(contents) => store.mark(contents, live).await,
        None => Ok(()),
    }
}

fn mark_files(files: &[DataFile], live: &mut Live) {
    for file in files {
        live.insert(&file.path);
    }
}
