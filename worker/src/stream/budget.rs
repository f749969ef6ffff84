//! Bounds the rows that all of a worker's streams and publishers hold in memory together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const WORKER_BUFFER_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub(crate) struct Budget(Arc<AtomicU64>);

/// One stream's part of the budget, given back when dropped.
pub(crate) struct Share {
    total: Arc<AtomicU64>,
    bytes: u64,
}

impl Budget {
    pub(crate) fn share(&self) -> Share {
        Share { total: self.0.clone(), bytes: 0 }
    }
}

impl Share {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns whether the worker is still within its budget. If not, the caller must spill.
    pub(super) fn grow(&mut self, bytes: u64) -> bool {
        self.bytes += bytes;
        self.total.fetch_add(bytes, Ordering::Relaxed) + bytes <= WORKER_BUFFER_BYTES
    }

    pub(super) fn release(&mut self) {
        self.total.fetch_sub(std::mem::take(&mut self.bytes), Ordering::Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_draw_on_one_budget() {
        let budget = Budget::default();
        let (mut first, mut second) = (budget.share(), budget.share());
        assert!(first.grow(WORKER_BUFFER_BYTES));
        assert!(!second.grow(1));
        drop(first);
        assert!(second.grow(1));
    }
}
