//! The contract between a destination and the worker that delivers to it, in two phases.
//!
//! Once every function of a plan has succeeded, each destination is *prepared*: written, and
//! checked, where no one sees it. Then the catalog commits, and only then is each *confirmed*. So
//! no destination shows a plan that failed.
//!
//! If the worker dies in between, or never hears whether a confirmation took, both phases are
//! repeated from the staged files. A subscriber's deliveries are numbered, and a destination that
//! appends records the last number in the same transaction as the rows, so a repeat adds nothing.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use serde_json::Value;
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Code, Name, Result, Secret, Timestamp};

/// All that one plan sends through one collection's connection. It is one transaction.
pub struct Delivery {
    pub connection: Secret<Value>,
    pub plan: PlanId,
    pub triggered_on: Timestamp,
    /// Higher for each later try of any delivery.
    pub attempt: Attempt,
    /// The plan has committed, and an earlier try may have been confirmed.
    pub is_repeat: bool,
    /// In the order of the plan's steps.
    pub shipments: Vec<Shipment>,
}

/// What one subscriber sends.
pub struct Shipment {
    pub subscriber: Name,
    /// Stands for this subscriber of this catalog, and is never used for another. At most 64
    /// letters, digits and `-`.
    pub key: String,
    /// From 1 for each key. A plan that failed leaves its number to the next.
    pub number: u64,
    /// The last number that this destination is known to have. It is below `number - 1` only
    /// after an abandoned delivery or a reset.
    pub confirmed: u64,
    /// The connection has changed since, so a destination with no record at all is a new one.
    pub reconnected: bool,
    /// Has passed `Descriptor::check_destination`.
    pub settings: Value,
    /// One per slot; `None` is not written.
    pub parcels: Vec<Option<Parcel>>,
}

impl Shipment {
    /// Whether to write it, given the last number that the destination has recorded for its key (0
    /// for none). Lock that record before reading it.
    pub fn is_due(&self, recorded: u64, is_repeat: bool) -> Result<bool> {
        let is_new = self.reconnected && recorded == 0;
        if is_new || (self.confirmed..self.number).contains(&recorded) {
            return Ok(true);
        }
        if is_repeat && recorded == self.number {
            return Ok(false);
        }
        let Self { subscriber, number, .. } = self;
        let cause = format!(
            "this is delivery {number} of {subscriber}, but the destination's last is {recorded}"
        );
        let fix = if recorded < *number {
            format!(
                "The destination was restored or replaced, and lacks rows. `tdk fn update {} \
                 --reset-state` accepts that, and sends all that NEW retains again.",
                subscriber.flags()
            )
        } else {
            "The catalog is older than the destination. Check what the destination holds, then \
             delete the subscriber and register it again."
                .to_owned()
        };
        Err(Code::DeliveryMismatch.because(cause).fix(fix))
    }
}

/// What a subscriber returned for one slot, in the form that its destination's Python half chose.
#[derive(Clone)]
pub enum Parcel {
    Rows(Rows),
    /// A local file that the runner has encoded. Read it; do not move or link it.
    File(PathBuf),
}

/// A frame that can be read any number of times, in batches of a few megabytes.
#[derive(Clone)]
pub struct Rows {
    /// May have `@td.*` columns, which no destination receives.
    pub schema: SchemaRef,
    pub count: u64,
    pub scan: Arc<dyn Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync>,
}

/// A delivery that only a lost connection or a full disk can still fail.
///
/// It may wait for hours while other destinations are prepared. Dropping it must show nothing.
#[async_trait]
pub trait Prepared: Send {
    async fn confirm(self: Box<Self>) -> Result<()>;

    /// Removes what dropping it would leave behind, as far as that can be done.
    async fn discard(self: Box<Self>) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_number_before_means_write() {
        let shipment = |confirmed| Shipment {
            subscriber: Name::new("c", "f"),
            key: String::new(),
            number: 5,
            confirmed,
            reconnected: false,
            settings: Value::Null,
            parcels: Vec::new(),
        };
        let verdicts = |confirmed, is_repeat| {
            [0, 3, 4, 5, 6].map(|recorded| shipment(confirmed).is_due(recorded, is_repeat).ok())
        };
        assert_eq!(verdicts(4, false), [None, None, Some(true), None, None]);
        assert_eq!(verdicts(4, true), [None, None, Some(true), Some(false), None]);
        assert_eq!(verdicts(3, false), [None, Some(true), Some(true), None, None]);

        let moved = Shipment { reconnected: true, ..shipment(4) };
        assert_eq!(
            [0, 3, 4].map(|recorded| moved.is_due(recorded, false).ok()),
            [Some(true), None, Some(true)]
        );
    }
}
