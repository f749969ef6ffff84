//! A destination of SQL tables: all of it that does not depend on the database.
//!
//! A connector gives a [`Dialect`], which spells things, and a [`Session`], which sends them.
//! [`prepare`] then writes a delivery in one transaction, and `transaction.rs` argues why it lands
//! once. Values travel as text, and [`Holds`] says which of them a column would change.

mod check;
mod dialect;
mod ledger;
mod load;
mod merge;
mod session;
mod settings;
mod target;
mod transaction;
mod values;

pub use check::check;
pub use dialect::{Dialect, Join};
pub use load::{Load, Piece};
pub use session::{
    Column, IDLE_LIMIT, KEEPALIVE, LOCK_WAIT, Lookout, Privilege, Session, Table, Wait,
};
pub use settings::describe;
pub use transaction::prepare;
pub use values::{Form, Holds, Kind, Unfit};
