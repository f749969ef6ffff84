//! Statements with bound parameters. A replication connection does not take them.

use std::io;

use bytes::{BufMut, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend::{self, BindError};
use tabletide_common::Result;
use tokio_postgres::types::Oid;

use super::{Cursor, PATIENCE, Session};
use crate::catalog::table::Column;
use crate::failure::Failure;
use crate::types::{Kind, SourceType};

#[derive(Default)]
pub(crate) struct Statement {
    pub(crate) parameters: Vec<Oid>,
    /// Empty if it returns no rows.
    pub(crate) columns: Vec<Column>,
}

impl Session {
    /// The server infers the type of each parameter that is zero in `types`, or missing there.
    pub(crate) async fn prepare(
        &mut self,
        name: &str,
        sql: &str,
        types: &[Oid],
    ) -> Result<Statement, Failure> {
        let request = |out: &mut BytesMut| {
            frontend::parse(name, sql, types.iter().copied(), out)?;
            frontend::describe(b'S', name, out)?;
            frontend::sync(out);
            Ok(())
        };
        self.writer.send(request).await?;
        let mut statement = Statement::default();
        loop {
            let frame = self.frames.next(PATIENCE).await?;
            match frame.tag {
                b't' => statement.parameters = counted(frame.body, Cursor::u32)?,
                b'T' => statement.columns = counted(frame.body, column)?,
                b'Z' => return Ok(statement),
                _ => {}
            }
        }
    }

    /// Gives a prepared statement `values`, in their text forms, until the transaction ends. Its
    /// columns will come as [`crate::copy`] expects them for `kinds`.
    pub(crate) async fn bind(
        &mut self,
        name: &str,
        values: &[Option<String>],
        kinds: &[Kind],
    ) -> Result<(), Failure> {
        let formats = kinds.iter().map(|kind| i16::from(kind.is_read_in_binary()));
        let request = |out: &mut BytesMut| {
            write_bind(name, name, values.iter().map(Option::as_deref), formats, out)?;
            frontend::sync(out);
            Ok(())
        };
        self.writer.send(request).await?;
        self.skip_to(b'Z').await
    }

    /// Starts a bound statement.
    pub(crate) async fn execute(&mut self, name: &str) -> Result<(), Failure> {
        let request = |out: &mut BytesMut| {
            frontend::execute(name, 0, out)?;
            frontend::sync(out);
            Ok(())
        };
        Ok(self.writer.send(request).await?)
    }

    /// Asks for a prepared statement's rows, all in binary, after those that were asked for before.
    pub(crate) async fn request(&mut self, name: &str, values: &[String]) -> Result<(), Failure> {
        let request = |out: &mut BytesMut| {
            write_bind("", name, values.iter().map(|value| Some(&**value)), [1], out)?;
            frontend::execute("", 0, out)?;
            frontend::sync(out);
            Ok(())
        };
        Ok(self.writer.send(request).await?)
    }
}

fn write_bind<'a>(
    portal: &str,
    statement: &str,
    values: impl Iterator<Item = Option<&'a str>>,
    formats: impl IntoIterator<Item = i16>,
    out: &mut BytesMut,
) -> io::Result<()> {
    let put = |value: Option<&str>, out: &mut BytesMut| {
        Ok(value.map_or(IsNull::Yes, |text| {
            out.put_slice(text.as_bytes());
            IsNull::No
        }))
    };
    frontend::bind(portal, statement, None, values, put, formats, out).map_err(
        |error| match error {
            BindError::Conversion(error) => io::Error::other(error),
            BindError::Serialization(error) => error,
        },
    )
}

fn counted<'a, T>(body: &'a [u8], item: impl Fn(&mut Cursor<'a>) -> Result<T>) -> Result<Vec<T>> {
    let mut body = Cursor(body);
    (0..body.u16()?).map(|_| item(&mut body)).collect()
}

fn column(body: &mut Cursor<'_>) -> Result<Column> {
    let (name, _table_and_number) = (body.text()?, body.array::<6>()?);
    let (oid, _size, modifier, _format) = (body.u32()?, body.u16()?, body.u32()?, body.u16()?);
    Ok(Column { name, source_type: SourceType { oid, modifier: modifier.cast_signed() } })
}
