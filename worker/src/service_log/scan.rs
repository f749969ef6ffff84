//! Runs pass after pass, with the ranges of each side by side.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tabletide_common::{Code, Context, Result, Timestamp};
use tabletide_connector::{Chunk, Feedback, Output, Position, Progress, SafePoint, SourceEvent};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::fetcher::Side;
use super::join::{self, Step};
use super::keys::Keys;
use super::pace::Pace;
use super::place::{Place, Range};
use super::settings::Settings;
use crate::stream::bytes_in_memory;

/// Bounds memory, and the connections to each database.
const STEPS_AT_ONCE: usize = 8;
const PAGE_BYTES: usize = 2 << 20;
/// Until a page has shown how wide the rows are.
const FIRST_PAGE_ROWS: usize = 256;
const MAX_PAGE_ROWS: usize = 32 << 10;
const LATE: &str = "the scan cannot keep up: a pass took longer than desired_cycle_secs. Raise that \
                    or desired_partition_count, or see whether an index is missing";

pub(super) struct Scan {
    settings: Settings,
    sides: Arc<[Side]>,
    feedback: watch::Receiver<Feedback>,
    output: Output,
    turns: Arc<Semaphore>,
    /// What a page may hold, as far as memory goes.
    page_rows: usize,
    pub max_page_rows: usize,
    /// The last wish to catch up that a whole pass has met.
    caught_up: u64,
    has_warned: bool,
}

/// The pass under way.
struct Pass {
    place: Place,
    /// `None` if no table has columns yet.
    keys: Option<Keys>,
    pace: Option<Pace>,
    /// The wish to catch up that its end meets: one from before its start.
    meets: u64,
    steps: JoinSet<Result<(usize, Step)>>,
}

impl Scan {
    pub(super) fn new(
        settings: Settings,
        sides: Arc<[Side]>,
        feedback: watch::Receiver<Feedback>,
        output: Output,
    ) -> Self {
        Self {
            settings,
            sides,
            feedback,
            output,
            turns: Arc::new(Semaphore::new(STEPS_AT_ONCE)),
            page_rows: FIRST_PAGE_ROWS,
            max_page_rows: MAX_PAGE_ROWS,
            caught_up: 0,
            has_warned: false,
        }
    }

    /// Goes on until it fails or is dropped.
    pub(super) async fn run(mut self, position: Option<Position>) -> Result<()> {
        let mut pass = self.begin(position.as_ref(), 0).await?;
        loop {
            self.read(&mut pass).await?;
            let Some(pace) = &pass.pace else { return std::future::pending().await };
            sleep_until(pace.end).await;
            pass = self.begin(None, pass.place.pass).await?;
        }
    }

    /// Goes on with the pass of `position`, or begins the one after it, or else after `before`.
    async fn begin(&self, position: Option<&Position>, before: u64) -> Result<Pass> {
        let (start, mut meets) = (Instant::now(), self.feedback.borrow().catch_up);
        let keys = self.keys().await?;
        let resume = |position| Place::resume(position, self.settings.identity(), keys.as_ref());
        let place = match (position.map_or(Ok(Place::ended(before)), resume)?, &keys) {
            (place, _) if !place.has_ended() => {
                meets = 0;
                place
            }
            (place, None) => Place::ended(place.pass + 1),
            (place, Some(keys)) => {
                self.output
                    .send(SourceEvent::Pass { number: place.pass + 1, progress: 0.0 })
                    .await?;
                let surveys = self.sides.iter().map(|side| async move {
                    side.fetcher.survey(keys).await.map_err(|error| side.about(error))
                });
                let landmarks = try_join_all(surveys).await?.concat();
                Place::cut(place.pass + 1, landmarks, self.settings.desired_partition_count)
            }
        };
        let pace = self.settings.cycle().map(|cycle| Pace::new(cycle, &place, start));
        Ok(Pass { place, keys, pace, meets, steps: JoinSet::new() })
    }

    async fn keys(&self) -> Result<Option<Keys>> {
        let mut tables = Vec::new();
        for side in self.sides.iter() {
            let schema = side.fetcher.schema().await.map_err(|error| side.about(error))?;
            tables.extend(schema.map(|schema| (&*side.table, schema)));
        }
        Keys::shared_by(&self.settings.keys, &tables)
    }

    async fn read(&mut self, pass: &mut Pass) -> Result<()> {
        self.report(pass, Vec::new()).await?;
        (0..pass.place.ranges.len()).for_each(|range| self.start_step(pass, range, 0));
        while let Some(stepped) = pass.steps.join_next().await {
            let (index, step) = stepped.context(Code::Internal, "a step of the scan crashed")??;
            let Step { rows, through, consumed, densest } = step;
            let range = &mut pass.place.ranges[index];
            *range = range.take().zip(through).map(|(mut range, through)| {
                range.span.after = Some(through);
                range.read += consumed;
                range
            });
            let mut chunks = Vec::new();
            if let Some(row_bytes) = (bytes_in_memory(&rows) as usize).checked_div(rows.num_rows()) {
                self.page_rows = (PAGE_BYTES / row_bytes.max(1)).max(1);
                chunks.push(Chunk { slot: 0, rows });
            }
            self.start_step(pass, index, densest);
            self.report(pass, chunks).await?;
        }
        Ok(())
    }

    fn start_step(&self, pass: &mut Pass, index: usize, densest: usize) {
        let Some((range, keys)) = pass.place.ranges[index].as_ref().zip(pass.keys.clone()) else {
            return;
        };
        let paced = pass.pace.as_ref().map_or(u64::MAX, |pace| pace.page_rows(range));
        let limit = paced
            .div_ceil(self.sides.len() as u64)
            .min(self.page_rows.min(self.max_page_rows) as u64);
        let due = pass.pace.as_ref().map(|pace| pace.due(range));
        let (sides, turns, span, number) =
            (self.sides.clone(), self.turns.clone(), range.span.clone(), pass.place.pass);
        pass.steps.spawn(async move {
            if let Some(due) = due {
                sleep_until(due).await;
            }
            let _turn = turns.acquire().await;
            Ok((index, join::step(&sides, &keys, number, span, limit as usize, densest).await?))
        });
    }

    /// Sends rows with the position after them.
    async fn report(&mut self, pass: &Pass, chunks: Vec<Chunk>) -> Result<()> {
        let Pass { place, keys, pace, meets, .. } = pass;
        let now = Instant::now();
        if pace.as_ref().is_some_and(|pace| pace.is_overrun(now))
            && !std::mem::replace(&mut self.has_warned, true)
        {
            self.output.send(SourceEvent::Warning(LATE.to_owned())).await?;
        }
        let overdue =
            |range: &Range| Some(now.saturating_duration_since(pace.as_ref()?.due(range)));
        let lag = place
            .ranges
            .iter()
            .flatten()
            .filter_map(overdue)
            .max()
            .filter(|lag| *lag > Duration::ZERO);
        let behind_since = lag.map(|lag| Timestamp::now() - lag);
        self.output
            .send(SourceEvent::Progress(Progress { behind_since, ..Progress::default() }))
            .await?;
        self.output
            .send(SourceEvent::Pass { number: place.pass, progress: place.progress() })
            .await?;

        if place.has_ended() {
            self.caught_up = self.caught_up.max(*meets);
        }
        let position = place.position(self.settings.identity(), keys.as_ref())?;
        let safe = SafePoint { position, caught_up: self.caught_up, wants_ack: false };
        let is_last = place.has_ended() && self.settings.finite;
        self.output
            .send(if is_last {
                SourceEvent::Last(chunks, safe)
            } else {
                SourceEvent::Safe(chunks, safe)
            })
            .await
    }
}
