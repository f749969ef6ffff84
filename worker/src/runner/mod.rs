//! The Python processes that run users' functions.

mod environment;
mod memory;
mod pool;
mod process;
pub(crate) mod protocol;

pub(crate) use pool::{Needs, Pool};
