//! MySQL notices a closed connection only once it has rows to send. Until then a long query would
//! run on, holding its snapshot and its tables' definitions.

use std::time::Duration;

use tokio::runtime::Handle;

use crate::endpoint::{Endpoint, Session};
use crate::failure::Failure;

const PATIENCE: Duration = Duration::from_secs(30);

/// Ends a session's query from a second connection when it is dropped, unless it is disarmed.
pub(super) struct KillOnDrop(Option<Victim>);

struct Victim {
    endpoint: Endpoint,
    /// Behind a balancer, the id may be that of another server's session.
    server: String,
    id: u64,
}

impl Victim {
    async fn kill(self) -> Result<(), Failure> {
        let mut session = self.endpoint.connect().await?;
        if session.rows::<String>("SELECT @@server_uuid").await? == [self.server] {
            session.run(&format!("KILL QUERY {}", self.id)).await?;
        }
        Ok(())
    }
}

impl KillOnDrop {
    pub(super) async fn new(endpoint: Endpoint, session: &mut Session) -> Result<Self, Failure> {
        let names = session.rows("SELECT @@server_uuid, connection_id()").await?.pop();
        Ok(Self(names.map(|(server, id)| Victim { endpoint, server, id })))
    }

    pub(super) fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let (Some(victim), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(tokio::time::timeout(PATIENCE, victim.kill()));
        }
    }
}
