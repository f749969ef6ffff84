//! The table in which a destination records each subscriber's last delivery.
//!
//! It lies in the schema of the subscriber's first table, where the user is likeliest to be allowed
//! to create it, and where a dump of the schema takes it along.

use tabletide_common::{Code, Result};

use super::{Dialect, Session, Table};
use crate::Shipment;

pub(super) const NAME: &str = "tabletide_deliveries";

pub(super) struct Ledger(pub(super) Table);

impl Ledger {
    pub(super) fn beside(tables: &[Table]) -> Self {
        let schema = tables.first().map(|table| table.schema.clone()).unwrap_or_default();
        Self(Table { schema, name: NAME.to_owned() })
    }

    /// Call it outside the delivery's transaction: another delivery of the same plan may need the
    /// table too, and would wait for a commit that waits for it.
    pub(super) async fn create_if_missing<S: Session>(&self, session: &mut S) -> Result<()> {
        if session.columns(&self.0).await?.is_some() {
            return Ok(());
        }
        let definition = "subscription varchar(64) NOT NULL PRIMARY KEY, \
            subscriber varchar(255) NOT NULL, delivery bigint NOT NULL";
        let created = create(session, &self.0, definition).await;
        created.map(drop).map_err(|error| error.about(format!("cannot create {}", self.0)))
    }

    /// Locks the subscriber's row until the transaction ends, and gives its last delivery.
    pub(super) async fn claim<S: Session>(&self, session: &mut S, of: &Shipment) -> Result<u64> {
        let (ledger, key) = (S::Dialect::table(&self.0), S::Dialect::literal(&of.key));
        let subscriber = S::Dialect::literal(&of.subscriber.to_string());
        let insert = format!(
            "INSERT INTO {ledger} (subscription, subscriber, delivery) \
             VALUES ({key}, {subscriber}, 0) {}",
            S::Dialect::UNLESS_RECORDED
        );
        let select = format!("SELECT delivery FROM {ledger} WHERE subscription = {key} FOR UPDATE");
        session.execute(&insert).await.map_err(|error| error.about(&self.0))?;
        let recorded = session.first(&select).await.map_err(|error| error.about(&self.0))?;
        recorded.and_then(|number| number.parse().ok()).ok_or_else(|| {
            let cause = format!("{} has no delivery number for {}", self.0, of.subscriber);
            Code::DeliveryMismatch.because(cause)
        })
    }

    pub(super) async fn record<S: Session>(&self, session: &mut S, of: &Shipment) -> Result<()> {
        let (ledger, key) = (S::Dialect::table(&self.0), S::Dialect::literal(&of.key));
        let sql =
            format!("UPDATE {ledger} SET delivery = {} WHERE subscription = {key}", of.number);
        session.execute(&sql).await.map_err(|error| error.about(&self.0))
    }
}

/// Creates a table that was missing a moment ago. `false` if someone else was quicker.
pub(super) async fn create<S: Session>(
    session: &mut S,
    table: &Table,
    definition: &str,
) -> Result<bool> {
    let (name, options) = (S::Dialect::table(table), S::Dialect::TABLE_OPTIONS);
    match session.execute(&format!("CREATE TABLE {name} ({definition}) {options}")).await {
        Ok(()) => Ok(true),
        Err(error) => session.columns(table).await.ok().flatten().map(|_| false).ok_or(error),
    }
}
