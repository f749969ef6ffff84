//! A delivery as one transaction, which stays open from prepare until confirm.
//!
//! It first locks each subscriber's row in the ledger, and ends by raising the number there. So
//! the number and the rows are committed together, and of two attempts that overlap, the second
//! waits for the first and then sees whether it committed. A worker that dies or pauses falls
//! silent, and the server rolls it back; one that only waits for other destinations keeps talking.
//!
//! Within a shipment, rows are removed from the last table to the first, and then written from the
//! first to the last. Foreign keys thus hold if the tables that they point to are listed first.

use std::time::Duration;

use async_trait::async_trait;
use tabletide_common::{Code, Context, Result};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::ledger::Ledger;
use super::settings::Settings;
use super::target::{Bound, Target};
use super::{Dialect, KEEPALIVE, LOCK_WAIT, Lookout, Session, Table, Wait};
use crate::{Delivery, Parcel, Prepared, Shipment};

/// Giving up does no harm: the delivery is repeated, and the ledger says whether it took.
const COMMIT_WAIT: Duration = Duration::from_secs(120);

/// Writes the delivery, and leaves the transaction open.
pub async fn prepare<S: Session>(
    session: S,
    mut lookout: impl Lookout,
    delivery: &Delivery,
) -> Result<Box<dyn Prepared>> {
    let orders = delivery.shipments.iter().map(|shipment| Order::new(&session, shipment));
    let orders = orders.collect::<Result<Vec<_>>>()?;
    let mut open = Transaction { session, created: Vec::new(), stages: 0 };
    let written = async {
        watch(&mut lookout, Wait::Tables, open.begin(&orders)).await?;
        let due = watch(&mut lookout, Wait::Ledger, open.claim(&orders, delivery)).await?;
        watch(&mut lookout, Wait::Tables, open.write(&due)).await
    };
    match written.await {
        Ok(()) => Ok(Box::new(Held::new(open))),
        Err(error) => {
            open.undo().await;
            Err(error)
        }
    }
}

/// A shipment, understood.
struct Order<'a> {
    shipment: &'a Shipment,
    ledger: Ledger,
    targets: Vec<Target>,
}

impl<'a> Order<'a> {
    fn new<S: Session>(session: &S, shipment: &'a Shipment) -> Result<Self> {
        let settings = Settings::parse(&shipment.settings)?;
        let tables = settings.resolve(|name| session.resolve(name))?;
        let (ledger, mut targets) = (Ledger::beside(&tables), Vec::new());
        for (slot, (table, parcel)) in tables.iter().zip(&shipment.parcels).enumerate() {
            match parcel {
                Some(Parcel::Rows(rows)) => {
                    let target = Target::new::<S::Dialect>(table.clone(), &settings, slot, rows);
                    targets.push(target.map_err(|error| error.about(table))?);
                }
                Some(Parcel::File(_)) => {
                    return Err(Code::Internal.because("it was sent a file").about(table));
                }
                None => {}
            }
        }
        Ok(Self { shipment, ledger, targets })
    }
}

struct Transaction<S> {
    session: S,
    /// The new tables that a rollback would leave behind.
    created: Vec<Table>,
    stages: usize,
}

impl<S: Session> Transaction<S> {
    async fn begin(&mut self, orders: &[Order<'_>]) -> Result<()> {
        for order in orders {
            order.ledger.create_if_missing(&mut self.session).await?;
            if !S::Dialect::DEFINES_IN_TRANSACTION {
                self.define(order).await?;
            }
        }
        self.session.begin().await
    }

    /// The orders that the destination does not have yet.
    async fn claim<'o, 'a>(
        &mut self,
        orders: &'o [Order<'a>],
        delivery: &Delivery,
    ) -> Result<Vec<&'o Order<'a>>> {
        let mut due = Vec::new();
        for order in orders {
            let recorded = order.ledger.claim(&mut self.session, order.shipment).await?;
            if order.shipment.is_due(recorded, delivery.is_repeat)? {
                due.push(order);
            }
        }
        Ok(due)
    }

    async fn write(&mut self, orders: &[&Order<'_>]) -> Result<()> {
        // Before any row: a table with deferred checks pending cannot be altered.
        if S::Dialect::DEFINES_IN_TRANSACTION {
            for order in orders {
                self.define(order).await?;
            }
        }
        for order in orders {
            let mut bound: Vec<(&Table, Bound<'_>)> = Vec::new();
            for target in &order.targets {
                self.stages += 1;
                let each = target.bind(&mut self.session, self.stages).await;
                let each = each.map_err(|error| error.about(&target.table))?;
                bound.extend(each.map(|each| (&target.table, each)));
            }
            for (table, each) in bound.iter().rev() {
                each.remove(&mut self.session).await.map_err(|error| error.about(table))?;
            }
            for (table, each) in &bound {
                each.store(&mut self.session).await.map_err(|error| error.about(table))?;
            }
            order.ledger.record(&mut self.session, order.shipment).await?;
        }
        self.session.check_constraints().await
    }

    async fn define(&mut self, order: &Order<'_>) -> Result<()> {
        for target in &order.targets {
            let defined = target.define(&mut self.session).await;
            let is_new = defined.map_err(|error| error.about(&target.table))?;
            if is_new && !S::Dialect::DEFINES_IN_TRANSACTION {
                self.created.push(target.table.clone());
            }
        }
        Ok(())
    }

    async fn undo(mut self) {
        if !self.created.is_empty() {
            // An empty table that stays is harmless, and the plan has its error already.
            let _ = timeout(LOCK_WAIT, self.session.drop_unused(&self.created)).await;
        }
    }
}

/// Does `work`, and if that waits for a lock in vain, says who held it.
async fn watch<L: Lookout, T>(
    lookout: &mut L,
    wait: Wait,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut blockers = None;
    let looking = async {
        loop {
            sleep(L::PERIOD).await;
            blockers = lookout.blockers(wait).await.or(blockers.take());
        }
    };
    let result = tokio::select! {
        result = work => result,
        never = looking => never,
    };
    result.map_err(|error| {
        if error.code != Code::Timeout {
            return error;
        }
        let holder = blockers.unwrap_or("a session that this user cannot see".to_owned());
        let secs = LOCK_WAIT.as_secs();
        Code::DestinationUnavailable
            .because(format!("{}; waited {secs} s for a lock held by {holder}", error.cause))
            .fix(
                "Let that session finish, or end it. Subscribers that write the same rows in one \
                 plan must be in one collection, where they share a transaction.",
            )
    })
}

/// A written transaction, which a task keeps alive. Dropping this ends the task and the session.
struct Held<S> {
    release: oneshot::Sender<()>,
    keeper: JoinHandle<Result<Transaction<S>>>,
}

impl<S: Session> Held<S> {
    fn new(mut open: Transaction<S>) -> Self {
        let (release, mut released) = oneshot::channel();
        let keeper = tokio::spawn(async move {
            // After any error the transaction may be rolled back, and `COMMIT` would not say so.
            while timeout(KEEPALIVE, &mut released).await.is_err() {
                open.session.first("SELECT 1").await?;
            }
            Ok(open)
        });
        Self { release, keeper }
    }

    async fn take(self) -> Result<Transaction<S>> {
        drop(self.release);
        self.keeper.await.context(Code::Internal, "the transaction's keeper ended early")?
    }
}

#[async_trait]
impl<S: Session> Prepared for Held<S> {
    async fn confirm(self: Box<Self>) -> Result<()> {
        let commit = async { self.take().await?.session.execute("COMMIT").await };
        timeout(COMMIT_WAIT, commit).await.unwrap_or_else(|_| {
            let cause = format!("no answer to the commit in {} s", COMMIT_WAIT.as_secs());
            Err(Code::DestinationUnavailable.because(cause))
        })
    }

    async fn discard(self: Box<Self>) {
        if let Ok(Ok(open)) = timeout(LOCK_WAIT, self.take()).await {
            open.undo().await;
        }
    }
}
