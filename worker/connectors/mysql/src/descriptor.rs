use serde_json::Value;
use tabletide_common::Result;
use tabletide_common::descriptor::{
    ConnectionDescriptor, ConnectionInfo, Descriptor, SlotsInfo, StreamSourceInfo, is_not,
};

use crate::endpoint::{DIALECT, Endpoint};
use crate::{MySql, cdc, deliver, query};

impl Descriptor for MySql {
    fn system(&self) -> &'static str {
        "mysql"
    }

    fn classes(&self) -> &'static [&'static str] {
        &[cdc::CLASS, query::CLASS, deliver::CLASS]
    }

    fn connection(&self) -> Option<&dyn ConnectionDescriptor> {
        Some(self)
    }

    fn check_stream_source(&self, class: &str, settings: &Value) -> Result<StreamSourceInfo> {
        match class {
            cdc::CLASS => cdc::describe(settings),
            _ => Err(is_not(class, "a stream source")),
        }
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

impl ConnectionDescriptor for MySql {
    fn template(&self) -> &'static str {
        concat!(
            "  # For TLS, add ?ssl-mode=VERIFY_IDENTITY&ssl-ca=/path/on/the/server/ca.pem\n",
            "  uri: mysql://127.0.0.1:3306/DATABASE\n",
            "  credentials:\n",
            "    # `tdk connection check` lists the privileges that the user lacks.\n",
            "    user: USER\n",
            "    # Taken from this environment variable of the client.\n",
            "    password: $secret:MYSQL_PASSWORD\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        let Endpoint { host, port, warnings, .. } = Endpoint::parse(spec)?;
        Ok(ConnectionInfo { address: format!("{host}:{port}"), warnings })
    }

    fn redact(&self, spec: &mut Value) {
        DIALECT.redact(spec);
    }
}
