//! The outside systems that this program can talk to.

use std::sync::Arc;

use tabletide_common::descriptor::Descriptor;
use tabletide_connector::Connector;
use tabletide_worker::ServiceLog;

pub(crate) fn connectors() -> Vec<Arc<dyn Connector>> {
    vec![
        #[cfg(feature = "db2")]
        Arc::new(tabletide_db2::Db2),
        Arc::new(tabletide_files::LocalFile),
        Arc::new(tabletide_files::S3),
        Arc::new(tabletide_kafka::Kafka),
        Arc::new(tabletide_mysql::MySql),
        Arc::new(tabletide_postgres::Postgres),
    ]
}

pub(crate) fn descriptors() -> Vec<Arc<dyn Descriptor>> {
    let of_connectors = connectors().into_iter().map(|connector| connector.descriptor());
    of_connectors.chain([Arc::new(ServiceLog) as _]).collect()
}
