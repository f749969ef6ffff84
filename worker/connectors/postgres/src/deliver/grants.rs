//! The privileges that a delivery needs and the role lacks.

use tabletide_common::Result;
use tabletide_connector::sql_destination::{Privilege, Table};
use tokio_postgres::types::{ToSql, Type};

use super::session::explain;
use crate::catalog::get;
use crate::client::Client;

/// A missing table or schema has no oid, and so lacks no privilege: whoever creates it has all.
const STATEMENTS: &str = "
    SELECT array_remove(ARRAY[
        CASE WHEN n.oid IS NULL
            THEN format('CREATE SCHEMA %I AUTHORIZATION %I;', $1, current_user) END,
        CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE')
            THEN format('GRANT USAGE ON SCHEMA %I TO %I;', $1, current_user) END,
        CASE WHEN 'CREATE' = ANY ($3) AND NOT has_schema_privilege(n.oid, 'CREATE')
            THEN format('GRANT CREATE ON SCHEMA %I TO %I;', $1, current_user) END,
        CASE WHEN 'TEMPORARY' = ANY ($3) AND NOT has_database_privilege(current_database(), 'TEMP')
            THEN format('GRANT TEMP ON DATABASE %I TO %I;', current_database(), current_user) END,
        (SELECT format('GRANT %s ON %I.%I TO %I;', string_agg(need, ', '), $1, $2, current_user)
         FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) need
         WHERE need = ANY ($3) AND NOT has_table_privilege(c.oid, need) HAVING count(*) > 0)
    ], NULL)
    FROM (SELECT) one
    LEFT JOIN pg_namespace n ON nspname = $1
    LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = $2";

pub(super) async fn missing(
    client: &Client,
    table: &Table,
    needs: &[Privilege],
) -> Result<Vec<String>> {
    let needs: Vec<_> = needs.iter().map(|need| need.keyword()).collect();
    let parameters: [(&(dyn ToSql + Sync), _); 3] =
        [(&table.schema, Type::NAME), (&table.name, Type::NAME), (&needs, Type::TEXT_ARRAY)];
    get(&client.query_typed_one(STATEMENTS, &parameters).await.map_err(explain)?, 0)
}
