//! What a connector implements, and the change envelope that all CDC sources share.

pub mod change;
pub mod config;
mod stream;

pub use stream::{
    Check, Chunk, Connector, Feedback, Output, Position, Progress, ReadRequest, SafePoint,
    SourceEvent,
};
