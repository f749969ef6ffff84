use std::ops::{Deref, DerefMut};

use futures::FutureExt;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Params, Row};
use tabletide_common::{Code, Result};

use crate::failure::{Failure, unexpected};

/// A connection that closes when it is dropped. A bare [`Conn`] would first read the rest of its
/// result in the background, keeping its transaction and locks meanwhile.
pub(crate) struct Session(Option<Conn>);

const HELD: &str = "a session has its connection until it ends";

impl Session {
    pub(super) fn new(connection: Conn) -> Self {
        Self(Some(connection))
    }

    pub(crate) fn into_inner(mut self) -> Conn {
        self.0.take().expect(HELD)
    }

    pub(crate) async fn run(&mut self, statement: &str) -> Result<(), Failure> {
        Ok(self.query_drop(statement).await?)
    }

    /// The rows of a statement that has no parameters.
    pub(crate) async fn rows<T: FromRow>(&mut self, query: &str) -> Result<Vec<T>, Failure> {
        convert(self.query(query).await?)
    }

    /// The rows of a statement, with a value bound to each `?`.
    pub(crate) async fn rows_with<T: FromRow>(
        &mut self,
        query: &str,
        parameters: impl Into<Params> + Send,
    ) -> Result<Vec<T>, Failure> {
        convert(self.exec(query, parameters).await?)
    }

    pub(super) async fn refuse_other_servers(&mut self) -> Result<(), Failure> {
        let version: String =
            self.rows("SELECT version() LIMIT 1").await?.pop().unwrap_or_default();
        Ok(check_version(&version, self.server_version())?)
    }
}

/// MariaDB speaks the same protocol, but its log has events and GTIDs of its own.
pub(super) fn check_version(text: &str, numbers: (u16, u16, u16)) -> Result<()> {
    let name = match text.contains("MariaDB") {
        true => "MariaDB",
        false if numbers < (8, 0, 0) => "MySQL before 8.0",
        false => return Ok(()),
    };
    let cause = format!("{name} is not supported, and the server's version is {text}");
    Err(Code::SourceSetup.because(cause).fix("Use MySQL 8.0 or later."))
}

/// The driver's own conversion panics on a row of another shape.
fn convert<T: FromRow>(rows: Vec<Row>) -> Result<Vec<T>, Failure> {
    let rows = rows.into_iter().map(T::from_row_opt).collect::<Result<_, _>>();
    rows.map_err(|_| unexpected("a row of another shape than was asked for").into())
}

impl Deref for Session {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        self.0.as_ref().expect(HELD)
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Conn {
        self.0.as_mut().expect(HELD)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // One poll says goodbye if that needs no waiting, and either way the socket is closed.
        if let Some(connection) = self.0.take() {
            drop(connection.disconnect().now_or_never());
        }
    }
}
