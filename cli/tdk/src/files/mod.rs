//! The user's files, read into requests.

pub(crate) mod bundle;
pub(crate) mod connection;
pub(crate) mod inspect;
pub(crate) mod text;
