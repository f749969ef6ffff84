//! Turns selectors into versions.

use std::cmp::Ordering;

use tabletide_catalog::{InputView, TableHistory};
use tabletide_common::selector::Point;
use tabletide_common::{Code, Name, Result, Timestamp};
use tabletide_proto::stored::{Mark, Version};

use super::{Archive, Direction};

/// A table's versions as they stood at one moment; for a step, with what its plan wrote on top.
pub(crate) struct Timeline<'a> {
    archive: &'a Archive,
    table: Name,
    history: TableHistory,
    /// The oldest version that may be read.
    horizon: Mark,
    /// The number and the ordinal of the newest committed version that counts.
    committed: (u64, u64),
    /// That version, if it is at hand.
    head: Option<Version>,
    /// The version with data that the plan would commit.
    staged: Option<Version>,
    /// The number that the plan's version would get, with data or without.
    staged_number: Option<u64>,
}

impl<'a> Timeline<'a> {
    /// The table as it was when `head` was its newest version.
    pub(crate) fn at(
        archive: &'a Archive,
        table: Name,
        history: TableHistory,
        horizon: Mark,
        head: Option<Version>,
    ) -> Self {
        let committed = head.as_ref().map_or((0, 0), |head| (head.number, head.ordinal));
        Self {
            archive,
            table,
            history,
            horizon,
            committed,
            head,
            staged: None,
            staged_number: None,
        }
    }

    pub(super) fn of_input(archive: &'a Archive, input: InputView) -> Self {
        let InputView { pin, horizon, keyed, head, staged, history, .. } = input;
        let number = pin.number + 1;
        let staged_number = staged.is_some().then_some(number);
        let staged = staged.flatten().map(|written| Version {
            table: pin.id,
            number,
            ordinal: pin.ordinal + 1,
            data_number: number,
            returned: Some(written.returned),
            contents: written.contents,
            keyed,
            // After every commit so far.
            committed_at: Timestamp(i64::MAX),
            ..Version::default()
        });
        let committed = (pin.number, pin.ordinal);
        Self { archive, table: pin.name, history, horizon, committed, head, staged, staged_number }
    }

    pub(crate) async fn point(&self, point: Point) -> Result<Option<Version>> {
        let found = self.find(point).await?;
        self.check_retained(found.as_ref())?;
        Ok(found)
    }

    async fn find(&self, point: Point) -> Result<Option<Version>> {
        let newest = self.staged.as_ref().or(self.head.as_ref());
        match point {
            Point::Head { back: 0 } if newest.is_some() => Ok(newest.cloned()),
            Point::Number(number) if Some(number) != self.staged_number => {
                let place = |mark: Mark| self.clamp(mark, mark.number.cmp(&number));
                let found = self.archive.versions(
                    &self.history,
                    place,
                    |_| true,
                    Direction::NewestFirst,
                    1,
                );
                Ok(found.await?.pop())
            }
            // Whether it has data or not, the plan's own version holds what HEAD holds.
            Point::Number(_) => self.first_with_data(Point::Head { back: 0 }).await,
            Point::Head { .. } | Point::Initial => self.first_with_data(point).await,
        }
    }

    /// The versions with data from `from` to `to`. If both count from `HEAD`, the list has a fixed
    /// length, with `None` for what is before the first version.
    pub(super) async fn range(&self, from: Point, to: Point) -> Result<Vec<Option<Version>>> {
        let place = |mark: Mark| match (self.compare(mark, from), self.compare(mark, to)) {
            (_, Ordering::Greater) => Ordering::Greater,
            (Ordering::Less, _) => Ordering::Less,
            _ if from == Point::Initial && mark.number < self.horizon.number => Ordering::Less,
            _ => Ordering::Equal,
        };
        let found = self.with_data(place, usize::MAX).await?;
        self.check_retained(found.first())?;
        let length = match (from, to) {
            (Point::Head { back: from }, Point::Head { back: to }) => (from - to + 1) as usize,
            _ => found.len(),
        };
        let mut versions = vec![None; length.saturating_sub(found.len())];
        versions.extend(found.into_iter().map(Some));
        Ok(versions)
    }

    /// The ordinal of the newest version with data that has expired; 0 if none has.
    pub(super) fn last_expired(&self) -> u64 {
        self.horizon.ordinal.saturating_sub(1)
    }

    /// The first `limit` versions with data after this ordinal.
    pub(super) async fn after(&self, ordinal: u64, limit: usize) -> Result<Vec<Version>> {
        let place =
            |mark: Mark| if mark.ordinal > ordinal { Ordering::Equal } else { Ordering::Less };
        let found = self.with_data(place, limit).await?;
        let fix = "Start from what is retained with `tdk fn update --reset-state`.";
        self.check_retained(found.first()).map_err(|error| error.fix(fix))?;
        Ok(found)
    }

    /// The newest retained version that was committed before `moment`.
    pub(super) async fn before(&self, moment: Timestamp) -> Result<Option<Version>> {
        let place = |mark: Mark| match mark {
            _ if mark.number < self.horizon.number => Ordering::Less,
            _ if mark.committed_at < moment => self.clamp(mark, Ordering::Equal),
            _ => Ordering::Greater,
        };
        Ok(self
            .archive
            .versions(&self.history, place, |_| true, Direction::NewestFirst, 1)
            .await?
            .pop())
    }

    fn check_retained(&self, version: Option<&Version>) -> Result<()> {
        let (table, oldest) = (&self.table, self.horizon.number);
        let Some(Version { number, .. }) = version.filter(|version| version.number < oldest) else {
            return Ok(());
        };
        Err(Code::Expired
            .because(format!(
                "version {number} of {table} has expired; the oldest left is {oldest}"
            ))
            .fix(format!("`tdk table retain {}` keeps more from now on.", table.flags())))
    }

    async fn first_with_data(&self, point: Point) -> Result<Option<Version>> {
        Ok(self.with_data(|mark| self.compare(mark, point), 1).await?.pop())
    }

    async fn with_data(
        &self,
        place: impl Fn(Mark) -> Ordering,
        limit: usize,
    ) -> Result<Vec<Version>> {
        let committed = |mark| self.clamp(mark, place(mark));
        let direction = Direction::OldestFirst;
        let mut found = self
            .archive
            .versions(&self.history, committed, Version::has_data, direction, limit)
            .await?;
        found.extend(self.staged.iter().filter(|staged| place(staged.mark()).is_eq()).cloned());
        found.truncate(limit);
        Ok(found)
    }

    /// Versions committed after this timeline's moment lie beyond every range.
    fn clamp(&self, mark: Mark, place: Ordering) -> Ordering {
        if mark.number > self.committed.0 { Ordering::Greater } else { place }
    }

    fn compare(&self, mark: Mark, point: Point) -> Ordering {
        let head = self.committed.1 + u64::from(self.staged.is_some());
        match point {
            Point::Head { back } => mark.ordinal.saturating_add(back).cmp(&head),
            Point::Initial => mark.ordinal.cmp(&1),
            Point::Number(number) => mark.number.cmp(&number),
        }
    }
}
