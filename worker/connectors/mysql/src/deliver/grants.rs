//! The privileges that a delivery needs and the user lacks.
//!
//! The grant tables do not show what roles and wildcards add up to. So a statement that needs the
//! privilege is prepared, which checks it and runs nothing.

use mysql_async::prelude::Queryable;
use tabletide_connector::sql_destination::{Dialect, Privilege, Table};

use crate::MySql;
use crate::endpoint::Session;
use crate::failure::Failure;
use crate::table_name::quote;

pub(super) async fn missing(
    session: &mut Session,
    table: &Table,
    needs: &[Privilege],
) -> Result<Vec<String>, Failure> {
    let (name, mut lacking) = (MySql::table(table), Vec::new());
    for need in needs {
        let probe = match need {
            Privilege::Select => format!("SELECT 1 FROM {name}"),
            Privilege::Insert => format!("INSERT INTO {name} () VALUES ()"),
            Privilege::Update => format!("UPDATE {name} SET any_column = NULL"),
            Privilege::Delete => format!("DELETE FROM {name}"),
            Privilege::Create => format!("CREATE TABLE {name} (any_column int)"),
            Privilege::Temporary => format!("CREATE TEMPORARY TABLE {name} (any_column int)"),
        };
        match session.prep(probe).await.map_err(Failure::from) {
            Err(failure) if failure.is_denied() => lacking.push(*need),
            Err(failure) if failure.number.is_none() => return Err(failure),
            // Privileges are checked first, so a missing table or column shows that it has them.
            _ => {}
        }
    }

    let account: String = session.rows("SELECT current_user()").await?.pop().unwrap_or_default();
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    let account = format!("{}@{}", MySql::literal(user), MySql::literal(host));
    let (database, mut statements) = (quote(&table.schema), Vec::new());
    let exists = "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?";
    if session.rows_with::<u8>(exists, (table.schema.as_str(),)).await?.is_empty() {
        statements.push(format!("CREATE DATABASE IF NOT EXISTS {database};"));
    }
    let on_table = lacking.iter().filter(|need| **need != Privilege::Temporary);
    let on_table = on_table.map(|need| need.keyword()).collect::<Vec<_>>().join(", ");
    if !on_table.is_empty() {
        statements.push(format!("GRANT {on_table} ON {name} TO {account};"));
    }
    if lacking.contains(&Privilege::Temporary) {
        statements.push(format!("GRANT CREATE TEMPORARY TABLES ON {database}.* TO {account};"));
    }
    Ok(statements)
}
