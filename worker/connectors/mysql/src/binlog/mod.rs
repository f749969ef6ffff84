//! The binary log: how it is fetched, and what its bytes mean.
//!
//! The driver only cuts the log into events. Rows are decoded here, because its own decoder gets
//! some values wrong and builds each one on the heap.

pub(crate) mod charset;
mod cursor;
pub(crate) mod dump;
pub(crate) mod event;
pub(crate) mod gtid;
pub(crate) mod json;
pub(crate) mod place;
pub(crate) mod rows;
pub(crate) mod statement;
pub(crate) mod table_map;
#[cfg(test)]
mod tests;
mod tokens;
mod track;
pub(crate) mod value;
