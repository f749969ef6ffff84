//! Reads topics, each message once.
//!
//! The reader joins no consumer group. It assigns itself every partition, at the offsets of the
//! catalog's position, and sends each chunk of rows with the position after it. So rows and offsets
//! are logged together, and nothing that the brokers remember has a say.
//!
//! Reading goes in *sessions*, each with a consumer of its own that first proves that the logs are
//! the ones of the position. Whatever casts doubt on that ends the session: a deleted topic, an
//! offset out of range, or the loss of all brokers. So does a new partition.

mod bookmark;
mod cursors;
mod dead_letters;
mod group;
mod session;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::time::Duration;

use futures::executor::block_on;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::{Feedback, Output, Progress, ReadRequest, SourceEvent};
use tokio::sync::watch;

use self::bookmark::{Bookmark, Lost};
use self::dead_letters::DeadLetters;
pub(crate) use self::dead_letters::require_dlq_topic;
use self::group::Group;
use self::session::Session;
use crate::client::{self, Caller, close_aside, no_topic};
use crate::connection::Connection;
use crate::decode::{Decoder, Lookup};
use crate::lookout::{Lookout, Survey};
use crate::registry::Registry;
use crate::settings::{Settings, Start};
use crate::topics::Topics;

const BETWEEN_SESSIONS: Duration = Duration::from_millis(100);

/// What outlasts a session.
struct Reader {
    connection: Connection,
    /// The library wants a group even of a consumer that never uses it.
    group_id: String,
    topics: Topics,
    start: Start,
    stream_flags: String,

    lookout: Lookout,
    decoder: Decoder,
    dead_letters: Option<DeadLetters>,
    group: Option<Group>,

    caller: Caller,
    feedback: watch::Receiver<Feedback>,
    output: Output,
    bookmark: Bookmark,
    /// The value of [`Feedback::catch_up`] that was last met.
    caught_up: u64,
    progress: Progress,
    warned: HashSet<String>,
}

pub(crate) fn read(request: ReadRequest, output: Output, caller: Caller) -> Result<()> {
    let mut reader = Reader::new(request, output, caller)?;
    let ended = reader.run();
    close_aside(reader.lookout);
    ended
}

impl Reader {
    fn new(request: ReadRequest, output: Output, caller: Caller) -> Result<Self> {
        let connection = Connection::parse(request.connection.expose())?;
        let settings = Settings::parse(&request.settings)?;
        settings.check_schema(connection.registry.is_some())?;
        let bookmark =
            request.position.as_ref().map(Bookmark::decode).transpose()?.unwrap_or_default();
        let registry = connection.registry.clone().map(Registry::new).transpose()?;
        let lookup = registry.map(|registry| Box::new(move |id| registry.schema(id)) as Lookup);
        Ok(Self {
            group_id: connection
                .group
                .clone()
                .unwrap_or_else(|| format!("tabletide-{}", request.key)),
            topics: settings.topics,
            start: settings.start,
            stream_flags: request.stream_flags,
            lookout: Lookout::new(&connection, caller.clone())?,
            decoder: Decoder::new(settings.format, lookup, bookmark.inferred.clone()),
            dead_letters: settings.dlq_topic.map(|topic| DeadLetters::new(topic, &connection)),
            group: connection.group.clone().map(|name| Group::new(name, request.feedback.clone())),
            connection,
            caller,
            feedback: request.feedback,
            output,
            bookmark,
            caught_up: 0,
            progress: Progress::default(),
            warned: HashSet::new(),
        })
    }

    fn run(&mut self) -> Result<()> {
        loop {
            let survey = self.lookout.survey(&self.topics)?;
            self.bookmark
                .check_cluster(self.lookout.cluster_id())
                .map_err(|lost| self.lost(lost))?;
            self.adopt(&survey)?;
            self.bookmark.check_offsets(&survey).map_err(|lost| self.lost(lost))?;

            let consumer =
                client::create(self.connection.client_config().set("group.id", &self.group_id))?;
            let ended = Session::new(self, &consumer, &survey).and_then(Session::run);
            close_aside(consumer);
            self.send(SourceEvent::Note(format!("reconnecting: {}", ended?)))?;
            std::thread::sleep(BETWEEN_SESSIONS);
        }
    }

    /// Takes what a survey has found into the bookmark.
    fn adopt(&mut self, survey: &Survey) -> Result<()> {
        let warnings = self
            .bookmark
            .extend(survey, &self.topics, self.start)
            .map_err(|lost| self.lost(lost))?;
        match self.topics.names.iter().find(|name| !survey.contains_key(*name)) {
            Some(missing) => Err(no_topic(missing)),
            None => self.warn(warnings),
        }
    }

    fn lost(&self, Lost(cause): Lost) -> Error {
        let flags = &self.stream_flags;
        Code::LostPosition.because(cause).fix(format!(
            "Start the stream anew with `tdk fn update --reset-stage {flags}`. The brokers keep \
             their log meanwhile, as long as the topics' retention allows."
        ))
    }

    fn warn(&mut self, warnings: impl IntoIterator<Item = String>) -> Result<()> {
        for warning in warnings {
            if self.warned.insert(warning.clone()) {
                self.send(SourceEvent::Warning(warning))?;
            }
        }
        Ok(())
    }

    fn send(&self, event: SourceEvent) -> Result<()> {
        block_on(self.output.send(event))
    }
}
