use postgres_protocol::escape::escape_identifier;
use serde_json::Value;
use tabletide_common::descriptor::{Address, Descriptor, StreamSourceInfo};
use tabletide_common::{Code, Result};

use crate::Postgres;
use crate::endpoint::{self, Endpoint};
use crate::settings::{CLASS, Settings};

impl Descriptor for Postgres {
    fn system(&self) -> &'static str {
        "postgres"
    }

    fn classes(&self) -> &'static [&'static str] {
        &[CLASS]
    }

    fn template(&self) -> &'static str {
        concat!(
            "  # For TLS, add ?sslmode=verify-full&sslrootcert=/path/on/the/server/ca.pem\n",
            "  uri: postgres://127.0.0.1:5432/DATABASE\n",
            "  credentials:\n",
            "    # A role with REPLICATION, and SELECT on the tables.\n",
            "    user: USER\n",
            "    # Taken from this environment variable of the client.\n",
            "    password: $secret:POSTGRES_PASSWORD\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<Address> {
        Endpoint::parse(spec)
            .map(|endpoint| Address(format!("{}:{}", endpoint.host, endpoint.port)))
    }

    fn redact(&self, spec: &mut Value) {
        endpoint::redact(spec);
    }

    fn check_stream_source(&self, class: &str, settings: &Value) -> Result<StreamSourceInfo> {
        if class != CLASS {
            return Err(Code::InvalidFunction.because(format!("{class} is not a stream source")));
        }
        let Settings { tables, slot, publication, config, .. } = Settings::parse(settings)?;
        let publication = escape_identifier(&publication);
        Ok(StreamSourceInfo {
            slots: tables.iter().map(ToString::to_string).collect(),
            buffer: config.buffer,
            leftovers: format!(
                "Once made, the replication slot {slot} and the publication {publication} remain in Postgres, \
                 which keeps its log for as long as the slot exists. If nothing else uses them, run:\n  \
                 SELECT pg_drop_replication_slot('{slot}');\n  DROP PUBLICATION {publication};"
            ),
            position_scope: slot,
            warnings: config.warnings,
        })
    }
}
