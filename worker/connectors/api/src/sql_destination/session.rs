//! What a delivery needs of a connection.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use tabletide_common::Result;

use super::{Dialect, Holds, Load};

/// How long a statement waits for a lock.
pub const LOCK_WAIT: Duration = Duration::from_secs(30);
/// After this silence the server ends a transaction. It is below [`LOCK_WAIT`], so that the
/// successor of a paused worker outwaits it.
pub const IDLE_LIMIT: Duration = Duration::from_secs(20);
/// How often a worker that has nothing to send says that it is alive.
pub const KEEPALIVE: Duration = Duration::from_secs(4);

/// A connection whose waits are limited as above, and whose time zone is UTC.
///
/// A wait for a lock that ends in vain is `Code::Timeout`. Dropping a session rolls it back.
#[async_trait]
pub trait Session: Send + 'static {
    type Dialect: Dialect;

    /// Reads a name that the settings give.
    fn resolve(&self, name: &str) -> Result<Table>;

    async fn execute(&mut self, sql: &str) -> Result<()>;

    /// The first value of the first row as text, if there is one and it is not null.
    async fn first(&mut self, sql: &str) -> Result<Option<String>>;

    /// `None` if there is no such table. Fails if it is one that cannot be rolled back.
    async fn columns(&mut self, table: &Table) -> Result<Option<Vec<Column>>>;

    /// Starts a transaction in which each statement sees all that was committed before it.
    async fn begin(&mut self) -> Result<()>;

    async fn load(&mut self, load: Load) -> Result<()>;

    /// Runs every check that the commit would run.
    async fn check_constraints(&mut self) -> Result<()> {
        Ok(())
    }

    /// Rolls back, and drops those of the tables that no one has written to. Only for a dialect
    /// that creates them outside the transaction.
    async fn drop_unused(&mut self, _tables: &[Table]) -> Result<()> {
        Ok(())
    }

    async fn is_read_only(&mut self) -> Result<bool>;

    /// The statements that give those of the privileges that are lacking. Changes nothing.
    async fn missing_grants(&mut self, table: &Table, needs: &[Privilege]) -> Result<Vec<String>>;
}

/// Watches a session from a second connection, which it opens when first asked.
#[async_trait]
pub trait Lookout: Send {
    /// How often to ask.
    const PERIOD: Duration;

    /// Who holds the lock that the session is waiting for, as far as that can be seen.
    async fn blockers(&mut self, wait: Wait) -> Option<String>;
}

/// What a session may be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// A subscriber's row in the ledger. An earlier attempt that holds it may be ended.
    Ledger,
    Tables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    /// To create the table.
    Create,
    /// To create temporary tables beside it.
    Temporary,
}

impl Privilege {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Create => "CREATE",
            Self::Temporary => "TEMPORARY",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub schema: String,
    pub name: String,
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {}.{}", self.schema, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// Its type as the database spells it.
    pub declared: String,
    /// A type that stores and compares its values alike, and has no constraint.
    pub plain_type: String,
    pub holds: Holds,
    /// Whether two different texts are always two different values in it.
    pub compares_bytes: bool,
    pub is_generated: bool,
}
