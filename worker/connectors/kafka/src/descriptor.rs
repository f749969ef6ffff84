use serde_json::Value;
use tabletide_common::Result;
use tabletide_common::descriptor::{
    ConnectionDescriptor, ConnectionInfo, Descriptor, StreamSourceInfo, is_not,
};

use crate::Kafka;
use crate::connection::{self, Connection};
use crate::settings::{CLASS, Settings};

const LEFTOVERS: &str = "If the connection has a group_id, that consumer group keeps its offsets \
    until they expire. Remove them with `kafka-consumer-groups.sh --delete --group GROUP`.";

impl Descriptor for Kafka {
    fn system(&self) -> &'static str {
        "kafka"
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
        let config = Settings::parse(settings)?.config;
        Ok(StreamSourceInfo {
            // Not the topic's name, so that waiting rows stay in the slot when the topics change.
            slots: vec!["messages".to_owned()],
            buffer: config.buffer,
            frame_per_schema: true,
            leftovers: LEFTOVERS.to_owned(),
            warnings: config.warnings,
            ..StreamSourceInfo::default()
        })
    }
}

impl ConnectionDescriptor for Kafka {
    fn template(&self) -> &'static str {
        concat!(
            "  # One or more, with commas between them.\n",
            "  servers: 127.0.0.1:9092\n",
            "  # Optional. This consumer group gets a copy of the offsets, for lag monitors.\n",
            "  group_id: tabletide\n",
            "  # Optional. For SCRAM-SHA-256, unless conn_cfg names another sasl.mechanism.\n",
            "  credentials:\n",
            "    user: USER\n",
            "    # Taken from this environment variable of the client.\n",
            "    password: $secret:KAFKA_PASSWORD\n",
            "  # schema_registry:\n",
            "  #   url: http://127.0.0.1:8081\n",
            "  #   credentials: {user: USER, password: PASSWORD}\n",
            "  # Properties of librdkafka. These two turn on TLS.\n",
            "  # conn_cfg:\n",
            "  #   security.protocol: SASL_SSL\n",
            "  #   ssl.ca.location: /path/on/the/server/ca.pem\n",
        )
    }

    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo> {
        let Connection { servers, warnings, .. } = Connection::parse(spec)?;
        Ok(ConnectionInfo { address: servers, warnings })
    }

    fn redact(&self, spec: &mut Value) {
        connection::redact(spec);
    }
}
