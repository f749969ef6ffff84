//! When a batch closes: a pure function of the rules and of what is waiting.

use std::ops::Add;
use std::time::Duration;

use tabletide_proto::stored::BatchRules;

/// With `low_latency`, how long a due batch waits for an earlier one to finish.
const MAX_HOLD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub rows: u64,
    pub bytes: u64,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

/// How long after the previous batch this one closes if nothing more arrives; `None` for never.
///
/// `busy` says that an earlier batch is unfinished.
pub fn closes_after(rules: &BatchRules, waiting: Amount, busy: bool) -> Option<Duration> {
    let is_full = rules.max_rows.is_some_and(|rows| waiting.rows >= rows)
        || rules.max_bytes.is_some_and(|bytes| waiting.bytes >= bytes);
    let due_secs = match waiting.rows {
        0 => rules.idle_secs?,
        _ if is_full => rules.min_secs,
        _ => rules.max_secs?,
    };
    let hold = if rules.low_latency && busy { MAX_HOLD } else { Duration::ZERO };
    Duration::try_from_secs_f64(due_secs).ok()?.checked_add(hold)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: BatchRules = BatchRules {
        min_secs: 60.0,
        max_secs: Some(300.0),
        max_rows: Some(100),
        max_bytes: Some(1000),
        idle_secs: None,
        low_latency: false,
        from_flush_interval: false,
    };

    fn secs(rules: BatchRules, rows: u64, bytes: u64, busy: bool) -> Option<u64> {
        closes_after(&rules, Amount { rows, bytes }, busy).map(|after| after.as_secs())
    }

    #[test]
    fn a_threshold_brings_a_batch_forward_but_never_before_the_minimum() {
        assert_eq!(secs(RULES, 99, 999, false), Some(300));
        assert_eq!(secs(RULES, 100, 1, false), Some(60));
        assert_eq!(secs(RULES, 1, 1000, false), Some(60));
        assert_eq!(secs(RULES, 1_000_000, 1_000_000, false), Some(60));
    }

    #[test]
    fn without_a_maximum_time_few_rows_wait_even_past_the_idle_time() {
        let rules = BatchRules { max_secs: None, idle_secs: Some(600.0), ..RULES };
        assert_eq!(secs(rules, 1, 1, false), None);
    }

    #[test]
    fn an_empty_batch_runs_only_with_an_idle_time() {
        assert_eq!(secs(RULES, 0, 0, false), None);
        assert_eq!(secs(BatchRules { idle_secs: Some(600.0), ..RULES }, 0, 0, false), Some(600));
    }

    #[test]
    fn only_low_latency_holds_a_batch_for_an_earlier_one() {
        assert_eq!(secs(RULES, 100, 1, true), Some(60));
        assert_eq!(secs(BatchRules { low_latency: true, ..RULES }, 100, 1, true), Some(120));
    }

    #[test]
    fn a_time_beyond_any_clock_means_never() {
        assert_eq!(secs(BatchRules { max_secs: Some(1e30), ..RULES }, 1, 1, false), None);
    }
}
