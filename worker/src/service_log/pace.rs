//! When each page is due, and how large it is: a pure function of the cycle and of what is left.

use std::time::Duration;

use tokio::time::Instant;

use super::place::{Place, Range};

/// A range gets a page at least this often, in time and in parts of the cycle.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PAGES_PER_CYCLE: u32 = 50;
/// After a pass that found nothing, the next begins this soon at the latest.
const EMPTY_CYCLE: Duration = Duration::from_secs(60);
/// A pass is late once it has overrun a tenth of its cycle, and this.
const LEEWAY: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    cycle: Duration,
    start: Instant,
    /// When the pass is to end.
    pub end: Instant,
}

impl Pace {
    /// What is left of the pass gets its share of the cycle, from `now`.
    pub(super) fn new(cycle: Duration, place: &Place, now: Instant) -> Self {
        let cycle = if place.size == 0 { cycle.min(EMPTY_CYCLE) } else { cycle };
        let left = place.open().map(share_left).reduce(f64::max).unwrap_or(1.0);
        Self { cycle, start: now, end: now + cycle.mul_f64(left) }
    }

    pub(super) fn due(&self, range: &Range) -> Instant {
        self.start + (self.end - self.start).saturating_sub(self.cycle.mul_f64(share_left(range)))
    }

    /// Of all sides together. A range that is late makes up for it, and one that has outgrown its
    /// estimate is read without pause.
    pub(super) fn page_rows(&self, range: &Range, now: Instant) -> usize {
        let covered = LONGEST_PAUSE.min(self.cycle / PAGES_PER_CYCLE) + self.lag(range, now);
        match range.rows_left() {
            0 => usize::MAX,
            _ => (range.size as f64 * covered.div_duration_f64(self.cycle)).ceil() as usize,
        }
    }

    pub(super) fn lag(&self, range: &Range, now: Instant) -> Duration {
        now.saturating_duration_since(self.due(range))
    }

    pub(super) fn is_overrun(&self, now: Instant) -> bool {
        now > self.end + LEEWAY.max(self.cycle / 10)
    }
}

/// A range that seemed empty is read at the start of the pass.
fn share_left(range: &Range) -> f64 {
    if range.size == 0 { 1.0 } else { range.rows_left() as f64 / range.size as f64 }
}

#[cfg(test)]
mod tests {
    use super::super::fetcher::Span;
    use super::*;

    const CYCLE: Duration = Duration::from_secs(1024);

    fn range(read: u64) -> Range {
        Range { span: Span::default(), size: 2048, read }
    }

    fn pace(read: u64, now: Instant) -> Pace {
        Pace::new(CYCLE, &Place { pass: 1, ranges: vec![Some(range(read))], size: 2048 }, now)
    }

    #[test]
    fn pages_are_spread_evenly_over_what_is_left_of_the_cycle() {
        let now = Instant::now();
        assert_eq!(pace(0, now).due(&range(512)), now + CYCLE / 4);
        let resumed = pace(1024, now);
        assert_eq!((resumed.due(&range(1024)), resumed.end), (now, now + CYCLE / 2));
        assert_eq!(resumed.due(&range(1536)), now + CYCLE / 4);
    }

    #[test]
    fn a_late_range_takes_larger_pages_and_a_late_pass_is_noticed() {
        let now = Instant::now();
        let pace = pace(0, now);
        assert_eq!(pace.page_rows(&range(0), now), 10);
        assert_eq!(pace.page_rows(&range(0), now + Duration::from_secs(20)), 50);
        assert!(!pace.is_overrun(now + CYCLE) && pace.is_overrun(now + CYCLE + CYCLE / 9));
    }
}
