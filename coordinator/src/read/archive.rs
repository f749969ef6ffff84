//! History segments, with the last few kept decoded.

use std::cmp::Ordering;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use tabletide_catalog::TableHistory;
use tabletide_common::Result;
use tabletide_proto::stored::{Mark, Segment, SegmentRef, Version};
use tabletide_table::Store;

use crate::log::codec;

const SEGMENTS_CACHED: NonZeroUsize = NonZeroUsize::new(8).unwrap();

pub(crate) struct Archive {
    store: Store,
    cache: Mutex<LruCache<String, Arc<Segment>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    OldestFirst,
    NewestFirst,
}

impl Archive {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, cache: Mutex::new(LruCache::new(SEGMENTS_CACHED)) }
    }

    pub(crate) async fn segment(&self, reference: &SegmentRef) -> Result<Arc<Segment>> {
        if let Some(segment) = self.cache().get(&reference.path) {
            return Ok(segment.clone());
        }
        let segment = Arc::new(codec::get::<Segment>(&self.store, &reference.path).await?);
        self.cache().put(reference.path.clone(), segment.clone());
        Ok(segment)
    }

    /// Up to `limit` of a table's versions that lie in a range and are `wanted`.
    ///
    /// `place` says whether a version comes before the range (`Less`), in it, or after it. Only
    /// segments that overlap the range are opened, and none once `limit` is reached.
    pub(crate) async fn versions(
        &self,
        history: &TableHistory,
        place: impl Fn(Mark) -> Ordering,
        wanted: impl Fn(&Version) -> bool,
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<Version>> {
        let overlaps = |segment: &&SegmentRef| {
            let span = segment.spans.binary_search_by_key(&history.table, |span| span.table);
            span.map(|index| segment.spans[index]).is_ok_and(|span| {
                place(span.last) != Ordering::Less && place(span.first) != Ordering::Greater
            })
        };
        // `None` stands for memory, which holds the newest.
        let mut sources: Vec<_> = history.segments.iter().filter(overlaps).map(Some).collect();
        sources.push(None);
        direction.arrange(&mut sources);

        let mut found = Vec::new();
        for source in sources {
            if found.len() >= limit {
                break;
            }
            let segment = match source {
                Some(reference) => Some(self.segment(reference).await?),
                None => None,
            };
            let mut held: Vec<&Version> = match &segment {
                Some(segment) => {
                    segment.versions.iter().filter(|v| v.table == history.table).collect()
                }
                None => history.recent.iter().map(Arc::as_ref).collect(),
            };
            held.retain(|version| place(version.mark()) == Ordering::Equal && wanted(version));
            direction.arrange(&mut held);
            found.extend(held.into_iter().take(limit - found.len()).cloned());
        }
        Ok(found)
    }

    fn cache(&self) -> MutexGuard<'_, LruCache<String, Arc<Segment>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Direction {
    fn arrange<T>(self, oldest_first: &mut [T]) {
        if self == Self::NewestFirst {
            oldest_first.reverse();
        }
    }
}
