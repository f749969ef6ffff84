//! What a connector implements, and what several connectors share.

pub mod change;
pub mod config;
mod connector;
pub mod decimal;
mod delivery;
mod fetch;
pub mod identifier;
pub mod login;
mod pager;
pub mod spec;
pub mod sql_destination;
pub mod sql_source;
mod stream;

pub use connector::{Check, Chunk, Connector, Usage};
pub use delivery::{Delivery, Parcel, Prepared, Rows, Shipment};
pub use fetch::{FetchOutput, FetchRequest, Fetched, SourceFile};
pub use pager::{KeySpan, PagedTable, Pager};
pub use stream::{Feedback, Output, Position, Progress, ReadRequest, SafePoint, SourceEvent};
