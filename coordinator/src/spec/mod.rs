//! Checks what clients declare and puts it in its stored form. Whatever depends on the catalog's
//! state is the catalog's to check.

mod batch_rules;
mod bundle;
mod connection;
mod function;
mod options;

use std::sync::Arc;

use tabletide_common::descriptor::Descriptor;

pub(crate) use bundle::Packed;
pub(crate) use options::run_options;

/// The systems that this build can talk to.
#[derive(Clone)]
pub(crate) struct Descriptors(pub Vec<Arc<dyn Descriptor>>);
