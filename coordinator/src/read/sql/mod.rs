//! Checks that SQL is one read-only query over tables, and respells it for Polars.
//!
//! Polars parses the text again, with its own release of the parser, and would read a worker's
//! files for `FROM read_csv(..)`. So what it sees must be what was checked here:
//!
//! - The text that leaves is the checked *tokens*, never a rendered syntax tree. They are written
//!   without comments and with only `'..'` and `".."` for quotes, which every release reads alike,
//!   and the result must split into the same tokens again.
//! - The tree may hold only tables, subqueries and joins as sources of rows. In case another
//!   release builds another tree, no token that names a file reader may be called anywhere.

#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use std::ops::ControlFlow;
use std::{fmt, thread};

use sqlparser::ast::{Statement, Visit};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use tabletide_common::{Code, Context, Error, Name, Result};

use self::tokens::{check_no_file_reader, check_size, plain, rename, spell, tokenize, widen_sums};
use self::walk::Walk;

const MAX_BYTES: usize = 1 << 20;
/// Of operators or of UNIONs. Polars plans a chain in quadratic time, and a long one crashes it.
const MAX_CHAIN: usize = 500;
/// Address space: only the pages that a query touches cost memory.
const STACK_BYTES: usize = 256 << 20;
const MAX_QUOTED_CHARS: usize = 300;
const HOW_TO_NAME: &str = "Name a table as collection.table, such as shop.orders.";
const USE_IN: &str = "Write a long chain of ORs as IN (...): literals do not count.";

#[derive(Debug)]
pub(crate) struct Query {
    /// Names each table by the one quoted identifier `"collection.table"`.
    pub sql: String,
    /// Sorted, each once.
    pub tables: Vec<Name>,
}

/// Blocks for as long as the parsing takes.
pub(crate) fn parse(text: &str) -> Result<Query> {
    if text.len() > MAX_BYTES {
        return Err(Code::TooLarge.because("the query is longer than 1 MiB"));
    }
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || check_and_respell(text))
            .context(Code::Unavailable, "cannot start a thread to parse the query")?
            .join()
            .unwrap_or_else(|_| Err(invalid("the query cannot be parsed")))
    })
}

fn check_and_respell(text: &str) -> Result<Query> {
    let tokens: Vec<_> = tokenize(text)?.into_iter().map(plain).collect::<Result<_>>()?;
    check_size(&tokens)?;
    let statements = Parser::new(&GenericDialect)
        .with_tokens_with_locations(tokens.clone())
        .parse_statements()
        .map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::TokenizerError(why) | ParserError::ParserError(why) => invalid(why),
        })?;
    let query = match statements.as_slice() {
        [Statement::Query(query)] => query,
        [] => return Err(invalid("the query is empty")),
        [_] => return Err(read_only()),
        _ => return Err(invalid("there are several statements").fix("Send one query at a time.")),
    };
    let mut walk = Walk::default();
    if let ControlFlow::Break(error) = query.visit(&mut walk) {
        return Err(error);
    }
    let tokens = rename(widen_sums(tokens, &walk.sums), &walk.renames);
    check_no_file_reader(&tokens)?;
    Ok(Query { sql: spell(&tokens)?, tables: walk.tables.into_iter().collect() })
}

/// The cause may quote the query, so it is cut short.
fn invalid(cause: impl fmt::Display) -> Error {
    Code::InvalidQuery.because(cause.to_string().chars().take(MAX_QUOTED_CHARS).collect::<String>())
}

fn read_only() -> Error {
    invalid("SQL is read-only: a query cannot write, lock or define anything")
        .fix("Send a SELECT. Only functions write tables.")
}

fn table_function() -> Error {
    invalid("a query reads tables, subqueries and joins; table functions are not allowed")
        .fix(HOW_TO_NAME)
}

fn too_long_a_chain() -> Error {
    invalid(format!("the query chains more than {MAX_CHAIN} operators")).fix(USE_IN)
}

fn too_deep() -> Error {
    invalid("the query is nested too deeply").fix("Move inner queries into a WITH clause.")
}
