//! What each input of a run gets, `NEW` above all.

use tabletide_catalog::InputView;
use tabletide_common::ids::TableId;
use tabletide_common::limits::VERSIONS_PER_RUN;
use tabletide_common::selector::{Point, Selector};
use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::{Cursor, Input, ObjectRef, Version, VersionRef};
use tabletide_proto::worker::frame::Rows;
use tabletide_proto::worker::{Frame, Parameter, Preface};

use super::{Archive, Timeline};

/// What a run was given, to be committed with its result.
#[derive(Default)]
pub(crate) struct Consumed {
    pub reads: Vec<VersionRef>,
    pub cursors: Vec<Cursor>,
    /// Versions were left over for `NEW`.
    pub backlog: bool,
    /// The pending compactions of the tables that it builds on.
    pub absorbed: Vec<ObjectRef>,
}

struct Source<'a> {
    table: Name,
    id: TableId,
    selector: Selector,
    timeline: Timeline<'a>,
    cursor: Option<u64>,
    superseded: u64,
}

/// What a `NEW` input could take.
enum Unread {
    /// What was returned for each version.
    Changes(Vec<Version>),
    /// On a first run, what an Append or Merge table holds: its changes may have expired.
    Holdings(Box<Version>),
}

/// `rebuilds` says that the run starts what it writes afresh.
pub(super) async fn resolve(
    archive: &Archive,
    inputs: Vec<(Input, InputView)>,
    rebuilds: bool,
) -> Result<(Vec<Parameter>, Consumed)> {
    let mut sources = Vec::new();
    for (Input { table, selector }, view) in inputs {
        let (id, cursor, superseded) = (view.pin.id, view.cursor, view.superseded);
        let timeline = Timeline::of_input(archive, view);
        let source =
            Source { table, id, selector: selector.parse()?, timeline, cursor, superseded };
        let unread = source.unread().await?;
        sources.push((source, unread));
    }
    let cut = cut(sources.iter().filter_map(|(_, unread)| unread.as_ref()));

    let mut consumed = Consumed { backlog: cut.is_some(), ..Consumed::default() };
    let mut parameters = Vec::new();
    for (source, unread) in sources {
        let frames = match unread {
            Some(unread) => source.take(unread, cut, rebuilds, &mut consumed).await?,
            None => source.select(&mut consumed).await?,
        };
        parameters.push(Parameter { many: !matches!(source.selector, Selector::One(_)), frames });
    }
    consumed.reads.sort_by_key(|read| (read.table_id, read.number));
    consumed.reads.dedup();
    Ok((parameters, consumed))
}

/// If there is too much for one run: the first commit that is left for the next. It is the same
/// for all inputs, so that the function still sees whole plans.
fn cut<'a>(unread: impl Iterator<Item = &'a Unread>) -> Option<Timestamp> {
    let versions = unread.flat_map(|unread| match unread {
        Unread::Changes(versions) => &versions[..],
        Unread::Holdings(_) => &[],
    });
    let mut commits: Vec<_> =
        versions.map(|version| (version.committed_at, version.table)).collect();
    commits.sort_unstable();
    commits.dedup();
    commits.get(VERSIONS_PER_RUN as usize).map(|(committed_at, _)| *committed_at)
}

impl Source<'_> {
    /// The ordinal after which `NEW` begins.
    fn start(&self) -> u64 {
        self.cursor.unwrap_or_else(|| self.superseded.max(self.timeline.last_expired()))
    }

    async fn unread(&self) -> Result<Option<Unread>> {
        if self.selector != Selector::New {
            return Ok(None);
        }
        if self.cursor.is_none()
            && let Some(head) = self.timeline.point(Point::Head { back: 0 }).await?
            && head.contents.is_some()
            && head.ordinal > self.superseded
        {
            return Ok(Some(Unread::Holdings(Box::new(head))));
        }
        let versions = self.timeline.after(self.start(), VERSIONS_PER_RUN as usize + 1).await?;
        Ok(Some(Unread::Changes(versions)))
    }

    async fn take(
        &self,
        unread: Unread,
        cut: Option<Timestamp>,
        rebuilds: bool,
        consumed: &mut Consumed,
    ) -> Result<Vec<Frame>> {
        let (ordinal, frames) = match unread {
            Unread::Changes(versions) => {
                let taken = versions
                    .iter()
                    .take_while(|version| cut.is_none_or(|cut| version.committed_at < cut));
                let frame = |version: &Version| {
                    self.read(version, version.returned.clone().map(Rows::Files), consumed)
                };
                let frames: Vec<_> = taken.map(frame).collect();
                // Set even if nothing is taken, so that the next run is no first run.
                (self.start() + frames.len() as u64, frames)
            }
            Unread::Holdings(head) => {
                let held = match cut {
                    Some(cut) => self
                        .timeline
                        .before(cut)
                        .await?
                        .filter(|held| held.ordinal > self.superseded),
                    None => Some(*head),
                };
                let Some(held) = held else { return Ok(Vec::new()) };
                let preface =
                    if rebuilds { Preface::TruncateThenInserts } else { Preface::Inserts };
                let frame = self.read(&held, held.holds(), consumed);
                let preface = held.keyed.then_some(preface.into());
                let change_schema = preface.and(held.returned).map(|changes| changes.schema);
                (held.ordinal, vec![Frame { preface, change_schema, ..frame }])
            }
        };
        // A table that does not exist has no id, and so no cursor.
        if self.id != TableId::default()
            && consumed.cursors.iter().all(|cursor| cursor.table != self.id)
        {
            consumed.cursors.push(Cursor { table: self.id, ordinal });
        }
        Ok(frames)
    }

    async fn select(&self, consumed: &mut Consumed) -> Result<Vec<Frame>> {
        let mut versions = Vec::new();
        match &self.selector {
            Selector::One(point) => versions.push(self.timeline.point(*point).await?),
            Selector::List(points) => {
                for point in points {
                    versions.push(self.timeline.point(*point).await?);
                }
            }
            Selector::Range(from, to) => versions = self.timeline.range(*from, *to).await?,
            Selector::New => {}
        }
        let frame = |version: Option<Version>| match version {
            Some(version) => self.read(&version, version.holds(), consumed),
            None => Frame::default(),
        };
        Ok(versions.into_iter().map(frame).collect())
    }

    fn read(&self, version: &Version, rows: Option<Rows>, consumed: &mut Consumed) -> Frame {
        if rows.is_some() {
            let (table, number) = (self.table.clone(), version.data_number);
            consumed.reads.push(VersionRef { table, table_id: self.id, number });
        }
        Frame { rows, ..Frame::default() }
    }
}
