//! `tdk connection check`.

use serde_json::Value;
use tabletide_common::{Code, Result, Secret};
use tabletide_connector::{Check, Usage};

use crate::client::{Caller, close_aside, no_topic};
use crate::connection::Connection;
use crate::lookout::Lookout;
use crate::read::require_dlq_topic;
use crate::registry::Registry;
use crate::settings::Settings;
use crate::topics::Topics;

pub(crate) fn all(spec: &Secret<Value>, usages: &[Usage], caller: Caller) -> Result<Vec<Check>> {
    let connection = Connection::parse(spec.expose())?;
    let lookout = Lookout::new(&connection, caller)?;
    let connected = lookout.connect();
    let mut checks = vec![Check::new("connection", connected.clone())];
    if let Some(address) = &connection.registry {
        let answers = Registry::new(address.clone()).and_then(|registry| registry.check());
        checks.push(Check::new("schema registry", answers));
    }
    for usage in usages {
        let settings = Settings::parse(&usage.settings)?;
        checks.push(Check::new("schema", settings.check_schema(connection.registry.is_some())));
        if connected.is_err() {
            continue;
        }
        for topic in &settings.topics.given {
            checks.push(Check::new(format!("topic {topic}"), exists(&lookout, topic)));
        }
        if let Some(topic) = &settings.dlq_topic {
            checks
                .push(Check::new(format!("dlq_topic {topic}"), require_dlq_topic(&lookout, topic)));
        }
    }
    close_aside(lookout);
    Ok(checks)
}

/// `topic` is a name or a pattern.
fn exists(lookout: &Lookout, topic: &str) -> Result<()> {
    let topics = Topics::parse(&[topic.to_owned()])?;
    match (lookout.survey(&topics)?.is_empty(), topics.has_patterns()) {
        (false, _) => Ok(()),
        (true, false) => Err(no_topic(topic)),
        (true, true) => Err(Code::SourceSetup
            .because(format!("no topic that the user may see matches {topic}"))
            .fix("The stream waits for one. Create it, or correct the pattern.")),
    }
}
