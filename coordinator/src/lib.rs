//! The coordinator: the catalog's log, the scheduler and the API.
