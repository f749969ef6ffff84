//! Finds the version that a reader asks for.

use std::cmp::Ordering;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use tabletide_catalog::TableHistory;
use tabletide_common::selector::{Point, Selector, parse_reference};
use tabletide_common::{Code, Error, Name, Result, Timestamp};
use tabletide_proto::api::{Moment, TableRef, moment};
use tabletide_proto::stored::{self, FileSet, Mark, VersionRef};
use tabletide_proto::worker::frame::Rows;

use super::Api;
use crate::read::{Direction, Timeline};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Among {
    Retained,
    /// Expired versions too, whose rows cannot be read.
    All,
}

pub(super) struct Picked {
    pub table: Name,
    pub point: Point,
    pub history: TableHistory,
    /// The number of the oldest version retained; 0 while none has expired.
    pub oldest: u64,
    /// The newest version at the moment asked for; 0 if there was none.
    newest: u64,
    in_the_past: bool,
    pub version: Option<stored::Version>,
}

impl Api {
    pub(super) async fn pick(&self, reference: Option<TableRef>) -> Result<Picked> {
        self.pick_among(Among::Retained, reference).await
    }

    pub(super) async fn pick_among(
        &self,
        among: Among,
        reference: Option<TableRef>,
    ) -> Result<Picked> {
        let TableRef { collection, name, at } = reference.unwrap_or_default();
        let (table, Selector::One(point)) = parse_reference(&name, &collection)? else {
            return Err(Code::InvalidArgument
                .because(format!("{name:?} does not pick one version"))
                .fix("Use HEAD, HEAD~n, INITIAL or a number."));
        };
        Ok(self.pick_together(among, vec![(table, point)], at).await?.remove(0))
    }

    /// Looks at all tables in one read of the catalog, so that no plan is seen in part.
    pub(super) async fn pick_together(
        &self,
        among: Among,
        wanted: Vec<(Name, Point)>,
        at: Option<Moment>,
    ) -> Result<Vec<Picked>> {
        let moment = self.moment(at.and_then(|at| at.kind)).await?;
        let snapshots = self.handle.read(move |catalog| {
            let snapshot = |(name, point): (Name, Point)| {
                let table = catalog.table(&name)?;
                Ok((table.clone(), catalog.table_history(table.id), point))
            };
            wanted.into_iter().map(snapshot).collect::<Result<Vec<_>>>()
        });
        let mut picked = Vec::new();
        for (stored::Table { name: table, mut head, horizon, .. }, history, point) in
            snapshots.await?
        {
            if let Some(moment) = moment
                && head.as_ref().is_some_and(|head| head.committed_at > moment)
            {
                head = self.newest(&history, 0, |mark| mark.committed_at <= moment, 1).await?.pop();
            }
            let horizon = if among == Among::All { Mark::default() } else { horizon.mark };
            let (oldest, newest) = (horizon.number, head.as_ref().map_or(0, |head| head.number));
            let timeline =
                Timeline::at(&self.archive, table.clone(), history.clone(), horizon, head);
            let version = timeline.point(point).await?;
            picked.push(Picked {
                table,
                point,
                history,
                oldest,
                newest,
                in_the_past: moment.is_some(),
                version,
            });
        }
        Ok(picked)
    }

    /// `rows` of a picked version, with a failure put down to expiry if that is its cause.
    pub(super) fn guarded<T: Send + 'static>(
        &self,
        picked: &Picked,
        rows: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let (api, read) = (self.clone(), picked.reference());
        rows.or_else(move |error| {
            let (api, read) = (api.clone(), read.clone());
            async move { Err(api.blame_expiry(error, read.as_slice()).await) }
        })
        .boxed()
    }

    /// A read that outlasts the grace period finds files missing, which is no damage.
    pub(super) async fn blame_expiry(&self, error: Error, read: &[VersionRef]) -> Error {
        let read = read.to_vec();
        let gone = self.handle.read(move |catalog| {
            let is_retained = |version: &VersionRef| {
                let table = catalog.table(&version.table);
                table.is_ok_and(|table| {
                    table.id == version.table_id && table.horizon.mark.number <= version.number
                })
            };
            Ok(read.into_iter().find(|version| !is_retained(version)))
        });
        match gone.await {
            Ok(Some(VersionRef { table, number, .. })) => Code::Expired
                .because(format!("version {number} of {table} was removed while it was being read ({})", error.cause))
                .fix("Read a newer version; or keep more with `tdk table retain`, or for longer with --grace-secs."),
            _ => error,
        }
    }

    pub(super) async fn files(&self, rows: Rows) -> Result<FileSet> {
        match rows {
            Rows::Files(files) => Ok(files),
            Rows::Contents(contents) => self.store.load(&contents).await,
        }
    }

    async fn moment(&self, moment: Option<moment::Kind>) -> Result<Option<Timestamp>> {
        match moment {
            None => Ok(None),
            Some(moment::Kind::Time(time)) => {
                let micros = time.seconds.saturating_mul(1_000_000);
                Ok(Some(Timestamp(micros.saturating_add(i64::from(time.nanos) / 1000))))
            }
            Some(moment::Kind::Plan(id)) => {
                let plan = self.find_plan(&id).await?;
                if plan.committed_at.is_none() {
                    return Err(Code::Conflict
                        .because(format!("plan {id} has not committed, so it marks no moment"))
                        .fix("`tdk plan list --status committed` shows those that have."));
                }
                Ok(plan.committed_at)
            }
        }
    }

    /// The newest `limit` of the versions from number `oldest` on that are `early_enough`.
    pub(super) async fn newest(
        &self,
        history: &TableHistory,
        oldest: u64,
        early_enough: impl Fn(Mark) -> bool,
        limit: usize,
    ) -> Result<Vec<stored::Version>> {
        let place = |mark: Mark| match mark {
            _ if !early_enough(mark) => Ordering::Greater,
            _ if mark.number < oldest => Ordering::Less,
            _ => Ordering::Equal,
        };
        self.archive.versions(history, place, |_| true, Direction::NewestFirst, limit).await
    }
}

impl Picked {
    /// The version, and what the table holds at it.
    pub(super) fn with_data(&self) -> Result<(&stored::Version, Rows)> {
        let version = self.version.as_ref().ok_or_else(|| self.missing())?;
        let rows = version.holds().ok_or_else(|| {
            let cause = format!("{} has had no data up to version {}", self.table, version.number);
            Code::NotFound.because(cause).fix("Its function has returned None for it so far.")
        })?;
        Ok((version, rows))
    }

    pub(super) fn reference(&self) -> Option<VersionRef> {
        let version = self.version.as_ref()?;
        Some(VersionRef {
            table: self.table.clone(),
            table_id: version.table,
            number: version.number,
        })
    }

    pub(super) fn missing(&self) -> Error {
        let Self { table, point, newest, .. } = self;
        let (has, when) = if self.in_the_past { ("had", " at that moment") } else { ("has", "") };
        match newest {
            0 => Code::NotFound
                .because(format!("{table} {has} no versions{when}"))
                .fix("A version appears when a plan that writes it commits; see `tdk plan list`."),
            _ => Code::NotFound
                .because(format!("{table} {has} no version {point}{when}; its newest is {newest}"))
                .fix(format!("`tdk table versions {}` lists them.", table.flags())),
        }
    }
}
