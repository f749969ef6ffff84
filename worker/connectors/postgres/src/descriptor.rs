use postgres_protocol::escape::escape_identifier;
use serde_json::Value;
use tabletide_common::Result;
use tabletide_common::descriptor::{
    ConnectionDescriptor, ConnectionInfo, Descriptor, SlotsInfo, StreamSourceInfo, is_not,
};

use crate::endpoint::{self, Endpoint};
use crate::settings::{CLASS, Settings};
use crate::{Postgres, deliver, query};

impl Descriptor for Postgres {
    fn system(&self) -> &'static str {
        "postgres"
    }

    fn classes(&self) -> &'static [&'static str] {
        &[CLASS, query::CLASS, deliver::CLASS]
    }

    fn connection(&self) -> Option<&dyn ConnectionDescriptor> {
        Some(self)
    }

    fn check_stream_source(&self, class: &str, settings: &Value) -> Result<StreamSourceInfo> {
        if class != CLASS {
            return Err(is_not(class, "a stream source"));
        }
        let Settings { slot, publication, shared, .. } = Settings::parse(settings)?;
        let publication = escape_identifier(&publication);
        Ok(StreamSourceInfo {
            leftovers: format!(
                "Once made, the replication slot {slot} and the publication {publication} remain in Postgres, \
                 which keeps its log for as long as the slot exists. If nothing else uses them, run:\n  \
                 SELECT pg_drop_replication_slot('{slot}');\n  DROP PUBLICATION {publication};"
            ),
            position_scope: slot,
            ..shared.info()
        })
    }

    fn check_source(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        match class {
            query::CLASS => query::describe(settings),
            _ => Err(is_not(class, "a publisher's source")),
        }
    }

    fn check_destination(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        match class {
            deliver::CLASS => deliver::describe(settings),
            _ => Err(is_not(class, "a destination")),
        }
    }
}

impl ConnectionDescriptor for Postgres {
    fn template(&self) -> &'static str {
        concat!(
            "  # For TLS, add ?sslmode=verify-full&sslrootcert=/path/on/the/server/ca.pem\n",
            "  uri: postgres://127.0.0.1:5432/DATABASE\n",
            "  credentials:\n",
            "    # `tdk connection check` lists the privileges that the role lacks.\n",
            "    user: USER\n",
            "    # Taken from this environment variable of the client.\n",
            "    password: $secret:POSTGRES_PASSWORD\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        let Endpoint { host, port, warnings, .. } = Endpoint::parse(spec)?;
        Ok(ConnectionInfo { address: format!("{host}:{port}"), warnings })
    }

    fn redact(&self, spec: &mut Value) {
        endpoint::redact(spec);
    }
}
