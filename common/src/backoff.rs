//! How long a failed reader or batch waits before it is tried again.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub min: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The wait after `failures` failures in a row: `min` after the first, doubling up to `max`.
    pub fn delay(self, failures: u32) -> Duration {
        self.min.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap() {
        let backoff = Backoff { min: Duration::from_secs(60), max: Duration::from_secs(1800) };
        let delays = [1, 2, 3, 5, 6, u32::MAX].map(|failures| backoff.delay(failures).as_secs());
        assert_eq!(delays, [60, 120, 240, 960, 1800, 1800]);
    }
}
