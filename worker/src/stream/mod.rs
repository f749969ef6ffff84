//! Reads streams into batches.

mod actor;
mod batcher;
mod budget;
pub mod policy;
mod reader;
mod stage;
mod supervisor;

pub(crate) use budget::Budget;
pub(crate) use stage::{Stage, bytes_in_memory};
pub(crate) use supervisor::{Directive, Supervisor};
