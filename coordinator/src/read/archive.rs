//! History segments, with the last few kept decoded.

use std::borrow::Cow;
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

/// Goes through the segments of plans and versions, by way of the indexes above them.
pub(crate) struct Walk<'a> {
    archive: &'a Archive,
    direction: Direction,
    /// The last comes next.
    pending: Vec<Cow<'a, SegmentRef>>,
    is_survey: bool,
}

/// A stored [`Segment`], with its plans left undecoded.
#[derive(prost::Message)]
struct WithoutPlans {
    #[prost(message, repeated, tag = 2)]
    versions: Vec<Version>,
    #[prost(message, repeated, tag = 3)]
    index: Vec<SegmentRef>,
}

impl Archive {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, cache: Mutex::new(LruCache::new(SEGMENTS_CACHED)) }
    }

    pub(crate) fn walk<'a>(&'a self, segments: &'a [SegmentRef], direction: Direction) -> Walk<'a> {
        let mut walk = Walk { archive: self, direction, pending: Vec::new(), is_survey: false };
        walk.put_first(segments.iter().map(Cow::Borrowed));
        walk
    }

    /// A walk over much of history. It gives no plans, and leaves the cache to those who search.
    pub(crate) fn survey<'a>(&'a self, segments: &'a [SegmentRef]) -> Walk<'a> {
        Walk { is_survey: true, ..self.walk(segments, Direction::OldestFirst) }
    }

    async fn without_plans(&self, reference: &SegmentRef) -> Result<Arc<Segment>> {
        let WithoutPlans { versions, index } = codec::get(&self.store, &reference.path).await?;
        Ok(Arc::new(Segment { plans: Vec::new(), versions, index }))
    }

    async fn segment(&self, reference: &SegmentRef) -> Result<Arc<Segment>> {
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
        let overlaps = |segment: &SegmentRef| {
            let span = segment.spans.binary_search_by_key(&history.table, |span| span.table);
            span.map(|index| segment.spans[index]).is_ok_and(|span| {
                place(span.last) != Ordering::Less && place(span.first) != Ordering::Greater
            })
        };
        let take = |mut held: Vec<&Version>, found: &mut Vec<Version>| {
            held.retain(|version| place(version.mark()) == Ordering::Equal && wanted(version));
            if direction == Direction::NewestFirst {
                held.reverse();
            }
            found.extend(held.into_iter().take(limit - found.len()).cloned());
        };
        let recent = || history.recent.iter().map(Arc::as_ref).collect();

        let mut found = Vec::new();
        if direction == Direction::NewestFirst {
            take(recent(), &mut found);
        }
        let mut walk = self.walk(&history.segments, direction);
        while found.len() < limit
            && let Some(segment) = walk.next(overlaps).await?
        {
            take(
                segment.versions.iter().filter(|v| v.table == history.table).collect(),
                &mut found,
            );
        }
        if direction == Direction::OldestFirst {
            take(recent(), &mut found);
        }
        Ok(found)
    }

    fn cache(&self) -> MutexGuard<'_, LruCache<String, Arc<Segment>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Walk<'a> {
    /// The next that `may_hold` what is sought, which must then be true of its index too.
    pub(crate) async fn next(
        &mut self,
        may_hold: impl Fn(&SegmentRef) -> bool,
    ) -> Result<Option<Arc<Segment>>> {
        while let Some(reference) = self.pending.pop() {
            if may_hold(&reference) {
                let segment = match self.is_survey {
                    true => self.archive.without_plans(&reference).await?,
                    false => self.archive.segment(&reference).await?,
                };
                if segment.index.is_empty() {
                    return Ok(Some(segment));
                }
                self.put_first(segment.index.iter().cloned().map(Cow::Owned));
            }
        }
        Ok(None)
    }

    fn put_first(&mut self, oldest_first: impl DoubleEndedIterator<Item = Cow<'a, SegmentRef>>) {
        match self.direction {
            Direction::OldestFirst => self.pending.extend(oldest_first.rev()),
            Direction::NewestFirst => self.pending.extend(oldest_first),
        }
    }
}

#[cfg(test)]
mod tests {
    use tabletide_proto::stored::Plan;

    use super::*;

    #[tokio::test]
    async fn a_survey_finds_the_versions_under_an_index_and_keeps_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::local(folder.path()).unwrap();
        let at = |path: &str| vec![SegmentRef { path: path.into(), ..SegmentRef::default() }];
        let versions = vec![Version { number: 7, ..Version::default() }];
        let leaf = Segment { plans: vec![Plan::default()], versions, index: Vec::new() };
        let index = Segment { index: at("leaf"), ..Segment::default() };
        codec::put(&store, "leaf", leaf.clone()).await.unwrap();
        codec::put(&store, "index", index).await.unwrap();

        let (archive, top) = (Archive::new(store), at("index"));
        let found = archive.survey(&top).next(|_| true).await.unwrap().unwrap();
        assert_eq!(*found, Segment { plans: Vec::new(), ..leaf });
        assert!(archive.cache().is_empty());
    }
}
