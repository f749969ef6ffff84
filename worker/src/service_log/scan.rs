//! Runs pass after pass, with the ranges of each side by side.

use std::sync::Arc;

use futures::future::try_join_all;
use tabletide_common::{Code, Context, Result, Timestamp};
use tabletide_connector::{Chunk, Feedback, Output, Position, Progress, SafePoint, SourceEvent};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::fetcher::Side;
use super::keys::Keys;
use super::pace::Pace;
use super::place::Place;
use super::settings::Settings;
use super::step::{Hint, Step};

/// Bounds memory, and the connections to each database.
const STEPS_AT_ONCE: usize = 8;
/// So that a range is off its size by an eighth at most.
const LANDMARKS_PER_RANGE: usize = 8;
const MIN_LANDMARKS: usize = 32;
const MAX_PAGE_ROWS: usize = 32 << 10;
const LATE: &str = "the scan cannot keep up: a pass took longer than desired_cycle_secs. Raise that \
                    or desired_partition_count, or see whether an index is missing";

pub(super) struct Scan {
    settings: Settings,
    sides: Arc<[Side]>,
    feedback: watch::Receiver<Feedback>,
    output: Output,
    turns: Arc<Semaphore>,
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
    steps: JoinSet<Result<Stepped>>,
}

struct Stepped {
    range: usize,
    step: Step,
    /// Held until the rows are passed on, or a slow store would leave a page of every range waiting.
    _turn: OwnedSemaphorePermit,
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
            (place, Some(keys)) => self.cut(place.pass + 1, keys).await?,
        };
        let pace = self.settings.cycle().map(|cycle| Pace::new(cycle, &place, start));
        Ok(Pass { place, keys, pace, meets, steps: JoinSet::new() })
    }

    async fn cut(&self, number: u64, keys: &Keys) -> Result<Place> {
        self.output.send(SourceEvent::Pass { number, progress: 0.0 }).await?;
        let ranges = self.settings.desired_partition_count;
        let wanted = (ranges * LANDMARKS_PER_RANGE).max(MIN_LANDMARKS);
        let surveys = self.sides.iter().map(|side| async move {
            side.fetcher.survey(keys, wanted).await.map_err(|error| side.about(error))
        });
        Ok(Place::cut(number, try_join_all(surveys).await?.concat(), ranges))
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
        (0..pass.place.ranges.len()).for_each(|range| self.start_step(pass, range, Hint::FIRST));
        while let Some(stepped) = pass.steps.join_next().await {
            let Stepped { range: index, step, _turn } =
                stepped.context(Code::Internal, "a step of the scan crashed")??;
            let Step { rows, through, consumed, next } = step;
            let range = &mut pass.place.ranges[index];
            *range = range.take().zip(through).map(|(mut range, through)| {
                range.span.after = Some(through);
                range.read += consumed;
                range
            });
            self.start_step(pass, index, next);
            let chunk = (rows.num_rows() > 0).then_some(Chunk { slot: 0, rows });
            self.report(pass, Vec::from_iter(chunk)).await?;
        }
        Ok(())
    }

    fn start_step(&self, pass: &mut Pass, index: usize, mut hint: Hint) {
        let Some((range, keys)) = pass.place.ranges[index].as_ref().zip(pass.keys.clone()) else {
            return;
        };
        let pace = pass.pace.as_ref();
        let paced = pace.map_or(usize::MAX, |pace| pace.page_rows(range, Instant::now()));
        hint.page_rows =
            hint.page_rows.min(paced.div_ceil(self.sides.len())).min(self.max_page_rows);
        let due = pace.map(|pace| pace.due(range));
        let (sides, turns) = (self.sides.clone(), self.turns.clone());
        let (span, number) = (range.span.clone(), pass.place.pass);
        pass.steps.spawn(async move {
            if let Some(due) = due {
                sleep_until(due).await;
            }
            let turn = turns.acquire_owned().await.context(Code::Internal, "the scan has ended")?;
            let step = Step::take(&sides, &keys, number, &span, hint).await?;
            Ok(Stepped { range: index, step, _turn: turn })
        });
    }

    /// Sends rows with the position after them.
    async fn report(&mut self, pass: &Pass, chunks: Vec<Chunk>) -> Result<()> {
        let Pass { place, keys, pace, meets, .. } = pass;
        if let Some(pace) = pace {
            self.report_lag(place, pace).await?;
        }
        let progress = place.progress();
        self.output.send(SourceEvent::Pass { number: place.pass, progress }).await?;

        if place.has_ended() {
            self.caught_up = self.caught_up.max(*meets);
        }
        let position = place.position(self.settings.identity(), keys.as_ref())?;
        let safe = SafePoint { position, caught_up: self.caught_up, wants_ack: false };
        let is_last = place.has_ended() && self.settings.finite;
        let event = if is_last { SourceEvent::Last } else { SourceEvent::Safe };
        self.output.send(event(chunks, safe)).await
    }

    async fn report_lag(&mut self, place: &Place, pace: &Pace) -> Result<()> {
        let now = Instant::now();
        if pace.is_overrun(now) && !std::mem::replace(&mut self.has_warned, true) {
            self.output.send(SourceEvent::Warning(LATE.to_owned())).await?;
        }
        let lag = place.open().map(|range| pace.lag(range, now)).max();
        let behind_since = lag.filter(|lag| !lag.is_zero()).map(|lag| Timestamp::now() - lag);
        let progress = Progress { behind_since, ..Progress::default() };
        self.output.send(SourceEvent::Progress(progress)).await
    }
}
