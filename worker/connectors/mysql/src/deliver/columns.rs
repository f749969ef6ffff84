//! What the columns of a table hold.

use tabletide_common::Code;
use tabletide_connector::identifier::unquote;
use tabletide_connector::sql_destination::{Column, Holds, Table};

use crate::endpoint::Session;
use crate::failure::Failure;
use crate::table_name::quote;

const ENGINE: &str = "
    SELECT coalesce(engine, ''), transactions <=> 'YES'
    FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine)
    WHERE table_schema = ? AND table_name = ?";

const COLUMNS: &str = "
    SELECT column_name, column_type, data_type, collation_name, generation_expression <> '',
           character_maximum_length, numeric_scale, coalesce(datetime_precision, 0)
    FROM information_schema.columns WHERE table_schema = ? AND table_name = ?
    ORDER BY ordinal_position";

type Row = (String, String, String, Option<String>, bool, Option<usize>, Option<i32>, u8);

pub(super) async fn read(
    session: &mut Session,
    table: &Table,
) -> Result<Option<Vec<Column>>, Failure> {
    let name = (table.schema.as_str(), table.name.as_str());
    match session.rows_with::<(String, bool)>(ENGINE, name).await?.pop() {
        None => Ok(None),
        Some((_, true)) => {
            let rows: Vec<Row> = session.rows_with(COLUMNS, name).await?;
            Ok(Some(rows.into_iter().map(column).collect()))
        }
        Some((engine, false)) if engine.is_empty() => Err(Code::DestinationRefused
            .because("it is a view")
            .fix("Name the table that holds the rows.")
            .into()),
        Some((engine, false)) => Err(Code::DestinationRefused
            .because(format!("its engine is {engine}, which cannot roll a delivery back"))
            .fix(format!(
                "Run:\n  ALTER TABLE {}.{} ENGINE = InnoDB;",
                quote(name.0),
                quote(name.1)
            ))
            .into()),
    }
}

fn column((name, declared, family, collation, is_generated, length, scale, digits): Row) -> Column {
    let holds = match family.as_str() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Holds::INTEGER,
        "float" => {
            scale.map_or(Holds::Float32, |scale| Holds::FixedFloat { scale, is_double: false })
        }
        "double" => {
            scale.map_or(Holds::Float64, |scale| Holds::FixedFloat { scale, is_double: true })
        }
        "decimal" => Holds::Number { scale },
        "year" => Holds::Year,
        "bit" => Holds::Bits,
        "char" | "varchar" => Holds::Text { max_chars: length },
        // Their limits are in bytes of their own character set, so the server must judge.
        "tinytext" | "text" | "mediumtext" | "longtext" => Holds::Text { max_chars: None },
        "enum" | "set" => Holds::Labels { labels: labels(&declared), many: family == "set" },
        "json" => Holds::Json { has_doubles: true },
        "date" => Holds::Date,
        "time" => Holds::Time { digits, zoned: false },
        "datetime" => Holds::Timestamp { digits, zoned: false },
        "timestamp" => Holds::Timestamp { digits, zoned: true },
        "binary" => Holds::Bytes { length },
        // Geometries and vectors too.
        _ => Holds::Bytes { length: None },
    };
    let is_exact_text = family != "char" && collation.as_deref() == Some("utf8mb4_0900_bin");
    Column {
        compares_bytes: is_exact_text || matches!(holds, Holds::Bytes { .. }),
        plain_type: match collation {
            Some(collation) => format!("{declared} COLLATE {}", quote(&collation)),
            None => declared.clone(),
        },
        name,
        declared,
        holds,
        is_generated,
    }
}

/// Reads `enum('a','it''s')`.
fn labels(mut declared: &str) -> Vec<String> {
    let mut labels = Vec::new();
    while let Some((label, rest)) = declared.split_once('\'').and_then(|it| unquote(it.1, '\'')) {
        let unescape =
            |part: &str| part.replace(r"\n", "\n").replace(r"\r", "\r").replace(r"\0", "\0");
        labels.push(label.split(r"\\").map(unescape).collect::<Vec<_>>().join(r"\"));
        declared = rest;
    }
    labels
}
