//! Runs a prepared statement with some values, into record batches.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, DriverError, QueryResult, Statement, Value};
use tabletide_common::{Code, Error};

use crate::endpoint::Session;
use crate::failure::Failure;
use crate::types::{Kind, ResultDecoder};

/// The driver looks for `:name` too, and can mistake where quoted text begins. It would then alter
/// that text, unless it has also seen a `?`, in which case it fails. It sees one in this comment.
const GUARD: &str = "/*+?*/ ";
const SHOWN_WARNINGS: usize = 5;

pub(super) struct Prepared(Statement);

impl Prepared {
    /// `sql` has a `?` for each of its `parameters`.
    pub(super) async fn new(
        session: &mut Session,
        sql: &str,
        parameters: usize,
    ) -> Result<Self, Failure> {
        let guard = if parameters == 0 && sql.contains(':') { GUARD } else { "" };
        match session.prep(format!("{guard}{sql}")).await {
            Ok(statement) if usize::from(statement.num_params()) == parameters => {
                Ok(Self(statement))
            }
            Ok(_) | Err(mysql_async::Error::Driver(DriverError::MixedParams)) => {
                Err(Code::InvalidQuery
                    .because("it is unclear which of its colons and question marks are parameters")
                    .fix("Put spaces around - and /, and keep parameters out of comments.")
                    .into())
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn column_names(&self) -> Vec<String> {
        self.0.columns().iter().map(|column| column.name_str().into_owned()).collect()
    }

    /// For each column, whether it is read as text.
    pub(super) fn text_columns(&self) -> Vec<bool> {
        let is_text = |column| Kind::of(column).data_type() == DataType::Utf8;
        self.0.columns().iter().map(is_text).collect()
    }

    /// `as_text` is asked about each column's name.
    pub(super) async fn read<'a>(
        &self,
        session: &'a mut Session,
        values: Vec<Value>,
        as_text: impl Fn(&str) -> bool,
    ) -> Result<Reading<'a>, Failure> {
        let result = session.exec_iter(self.0.clone(), values).await?;
        // The values may give a column another type than it was prepared with.
        let decoder = ResultDecoder::new(result.columns_ref(), as_text);
        Ok(Reading { result, decoder, has_ended: false })
    }
}

pub(super) struct Reading<'a> {
    result: QueryResult<'a, 'static, BinaryProtocol>,
    decoder: ResultDecoder,
    has_ended: bool,
}

impl Reading<'_> {
    /// There is at least one batch, and the last may be empty. `bad_value` is given a column's
    /// name, and why its value cannot be read.
    pub(super) async fn next(
        &mut self,
        bad_value: impl Fn(&str, &str) -> Error,
    ) -> Result<Option<RecordBatch>, Failure> {
        if self.has_ended {
            return Ok(None);
        }
        while !self.has_ended && !self.decoder.is_full() {
            match self.result.next().await? {
                Some(row) => self.decoder.push(&row, &bad_value)?,
                None => self.has_ended = true,
            }
        }
        Ok(Some(self.decoder.finish()?))
    }

    /// The columns in which zero dates were read as null, and how many.
    pub(super) fn zero_dates(self) -> Vec<(String, u64)> {
        self.decoder.zero_dates()
    }
}

/// What MySQL said of the last statement. Where it cuts a value or makes it null, it only warns.
pub(super) async fn server_warnings(session: &mut Session) -> Result<Vec<String>, Failure> {
    let count = usize::from(session.get_warnings());
    if count == 0 {
        return Ok(Vec::new());
    }
    let shown: Vec<(String, u32, String)> =
        session.rows(&format!("SHOW WARNINGS LIMIT {SHOWN_WARNINGS}")).await?;
    let more = (count > SHOWN_WARNINGS).then(|| "MySQL has more warnings".to_owned());
    Ok(shown.iter().map(|(_, _, message)| format!("MySQL warns: {message}")).chain(more).collect())
}
