//! All that touches the ODBC driver. Everything here blocks.

mod failure;
mod rows;
mod thread;

use odbc_api::parameter::InputParameter;
use odbc_api::{Connection, ConnectionOptions, IntoParameter, environment};
pub(crate) use rows::{Cell, Fetch, Row, Rows};
use tabletide_common::{Code, Result};
pub(crate) use thread::{Caller, on_thread};

use self::failure::{explain, explain_connecting, unexpected};
use crate::endpoint::Endpoint;
use crate::name::TableName;

const LOGIN_SECS: u32 = 15;
/// For statements about the control tables and the catalog, which are all small.
const CONTROL_SECS: usize = 60;
/// For the first rows of a table, which Db2 may have to sort.
const SCAN_SECS: usize = 600;
const CONTROL_BUFFER_BYTES: usize = 64 << 10;

/// A column as ODBC's catalog describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Described {
    pub(crate) name: String,
    /// ODBC's number for the type, or the driver's own.
    pub(crate) type_code: i16,
    pub(crate) type_name: String,
    /// The length, or a number's precision.
    pub(crate) size: usize,
    pub(crate) scale: i16,
}

/// One connection. Each statement commits, unless the session is [`Self::transactional`].
pub(crate) struct Session<'a> {
    connection: Connection<'static>,
    caller: &'a Caller,
}

impl<'a> Session<'a> {
    pub(crate) fn connect(endpoint: &Endpoint, caller: &'a Caller) -> Result<Self> {
        caller.is_waiting()?;
        let options = ConnectionOptions { login_timeout_sec: Some(LOGIN_SECS), packet_size: None };
        let text = endpoint.connection_string();
        let connection = environment()
            .and_then(|odbc| odbc.connect_with_connection_string(text.expose(), options))
            .map_err(|error| explain_connecting(&error, endpoint))?;
        let session = Self { connection, caller };
        session.check_driver()?;
        Ok(session)
    }

    /// IBM also ships a driver whose lengths have 32 bits. Its nulls would read as values.
    fn check_driver(&self) -> Result<()> {
        let sql = "SELECT CAST(NULL AS INTEGER) FROM SYSIBM.SYSDUMMY1";
        match self.one(sql, &[Fetch::Integer], |row| Ok(row.cell(0) == Cell::Null))? {
            true => Ok(()),
            false => Err(Code::SourceSetup
                .because("the ODBC driver was not built for a 64-bit driver manager")
                .fix("Set Driver in conn_cfg to libdb2o.so, not libdb2.so.")),
        }
    }

    pub(crate) fn transactional(self) -> Result<Self> {
        self.connection.set_autocommit(false).map_err(explain)?;
        Ok(self)
    }

    /// Ends a transaction that has only read, and frees its locks.
    pub(crate) fn release(&self) -> Result<()> {
        self.connection.rollback().map_err(explain)
    }

    pub(crate) fn pause(&self, time: std::time::Duration) -> Result<()> {
        self.caller.pause(time)
    }

    pub(crate) fn execute(&self, sql: &str, values: &[Cell<'_>]) -> Result<()> {
        self.execute_within(CONTROL_SECS, sql, values)
    }

    pub(crate) fn execute_within(&self, secs: usize, sql: &str, values: &[Cell<'_>]) -> Result<()> {
        self.caller.is_waiting()?;
        self.connection.execute(sql, &parameters(values)[..], Some(secs)).map(drop).map_err(explain)
    }

    /// Opens a query of any size, whose rows take about `buffer_bytes` at a time.
    pub(crate) fn scan(
        &self,
        sql: &str,
        values: &[Cell<'_>],
        columns: &[Fetch],
        buffer_bytes: usize,
    ) -> Result<Rows<'_>> {
        self.open(SCAN_SECS, sql, values, columns, buffer_bytes)
    }

    /// Reads a small result whole.
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        values: &[Cell<'_>],
        columns: &[Fetch],
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = self.open(CONTROL_SECS, sql, values, columns, CONTROL_BUFFER_BYTES)?;
        let mut all = Vec::new();
        while let Some(row) = rows.current() {
            all.push(read(row)?);
            rows.advance()?;
        }
        Ok(all)
    }

    /// Reads a query that always gives a row.
    pub(crate) fn one<T>(
        &self,
        sql: &str,
        columns: &[Fetch],
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<T> {
        self.all(sql, &[], columns, read)?.pop().ok_or_else(|| unexpected("no row"))
    }

    fn open(
        &self,
        secs: usize,
        sql: &str,
        values: &[Cell<'_>],
        columns: &[Fetch],
        buffer_bytes: usize,
    ) -> Result<Rows<'_>> {
        self.caller.is_waiting()?;
        let cursor = self.connection.execute(sql, &parameters(values)[..], Some(secs));
        let cursor = cursor.map_err(explain)?.ok_or_else(|| unexpected("no result"))?;
        Rows::new(cursor, columns, buffer_bytes, self.caller)
    }

    /// In the table's order.
    pub(crate) fn columns(&self, name: &TableName) -> Result<Vec<Described>> {
        self.caller.is_waiting()?;
        // The arguments are patterns, so more than this table may match.
        let [schema, table] = [&name.schema, &name.table].map(|part| part.replace('\\', "_"));
        let mut columns = Vec::new();
        for row in self.connection.columns("", &schema, &table, "%").map_err(explain)? {
            let row = row.map_err(explain)?;
            if text(row.schema.as_bytes())? == name.schema
                && text(row.table.as_bytes())? == name.table
            {
                let size = row.column_size.into_opt().and_then(|size| size.try_into().ok());
                columns.push(Described {
                    name: text(row.column_name.as_bytes())?,
                    type_code: row.data_type,
                    type_name: text(row.type_name.as_bytes())?,
                    size: size.unwrap_or(0),
                    scale: row.decimal_digits.into_opt().unwrap_or(0),
                });
            }
        }
        Ok(columns)
    }

    pub(crate) fn primary_key(&self, name: &TableName) -> Result<Vec<String>> {
        self.caller.is_waiting()?;
        let rows = self.connection.primary_keys(None, Some(&name.schema), &name.table);
        rows.map_err(explain)?.map(|row| text(row.map_err(explain)?.column.as_bytes())).collect()
    }
}

fn text(bytes: Option<&[u8]>) -> Result<String> {
    let text = str::from_utf8(bytes.unwrap_or_default()).map_err(|_| {
        unexpected("a name that is not UTF-8").fix("Start tdkserver with DB2CODEPAGE=1208.")
    })?;
    Ok(text.trim_end_matches(' ').to_owned())
}

fn parameters(values: &[Cell<'_>]) -> Vec<Box<dyn InputParameter>> {
    let boxed = |value: &Cell<'_>| -> Box<dyn InputParameter> {
        match *value {
            Cell::Integer(number) => Box::new(number),
            Cell::Float(number) => Box::new(number),
            Cell::Text(text) => Box::new(text.to_owned().into_parameter()),
            Cell::Bytes(bytes) => Box::new(bytes.to_vec().into_parameter()),
            Cell::Null | Cell::Garbled => Box::new(None::<String>.into_parameter()),
        }
    };
    values.iter().map(boxed).collect()
}
