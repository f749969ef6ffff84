//! Names, ids, selectors and errors that every part of Tabletide shares.

pub mod backoff;
pub mod descriptor;
mod error;
#[cfg(feature = "grpc")]
pub mod grpc;
pub mod home;
pub mod ids;
pub mod layout;
pub mod limits;
mod name;
pub mod nearest;
mod secret;
pub mod selector;
mod time;

pub use error::{Code, Context, Error, Result};
pub use name::{Name, check_name};
pub use secret::Secret;
pub use time::Timestamp;
