//! What `PostgresSrc` and `MySQLSrc` share: their settings, `:name` and its values, and what a
//! result must look like. The service log reads their tables through [`keyset`].

pub mod keyset;
mod parameter;
mod query;
mod settings;
mod template;

pub use parameter::Parameter;
pub use query::Query;
pub use settings::SqlSource;
pub use template::{Dialect, Template};
