use serde_json::Value;
use tabletide_common::Result;
use tabletide_common::descriptor::{
    ConnectionDescriptor, ConnectionInfo, Descriptor, StreamSourceInfo, is_not,
};

use crate::Db2;
use crate::control::LEFTOVERS;
use crate::endpoint::{self, Endpoint};
use crate::settings::{CLASS, Settings};

impl Descriptor for Db2 {
    fn system(&self) -> &'static str {
        "db2"
    }

    fn classes(&self) -> &'static [&'static str] {
        &[CLASS]
    }

    fn connection(&self) -> Option<&dyn ConnectionDescriptor> {
        Some(self)
    }

    fn check_stream_source(&self, class: &str, settings: &Value) -> Result<StreamSourceInfo> {
        if class != CLASS {
            return Err(is_not(class, "a stream source"));
        }
        let info = Settings::parse(settings)?.shared.info();
        Ok(StreamSourceInfo { leftovers: LEFTOVERS.to_owned(), ..info })
    }
}

impl ConnectionDescriptor for Db2 {
    fn template(&self) -> &'static str {
        concat!(
            "  # For TLS, add ?Security=SSL&SSLServerCertificate=/path/on/the/server/ca.pem\n",
            "  uri: db2://127.0.0.1:50000/DATABASE\n",
            "  credentials:\n",
            "    # `tdk connection check` lists the privileges that the user lacks.\n",
            "    user: USER\n",
            "    # Taken from this environment variable of the client.\n",
            "    password: $secret:DB2_PASSWORD\n",
            "  # Keywords for the ODBC driver.\n",
            "  conn_cfg:\n",
            "    # On the server's machine: a library, or a name in /etc/odbcinst.ini.\n",
            "    Driver: /opt/ibm/clidriver/lib/libdb2o.so\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        let Endpoint { address, warnings, .. } = Endpoint::parse(spec)?;
        Ok(ConnectionInfo { address, warnings })
    }

    fn redact(&self, spec: &mut Value) {
        endpoint::redact(spec);
    }
}
