//! What the columns of a table hold, with domains resolved.

use tabletide_common::{Code, Result};
use tabletide_connector::sql_destination::{Column, Holds, Table};
use tokio_postgres::Row;
use tokio_postgres::types::{Oid, Type};

use super::session::explain;
use crate::catalog::get;
use crate::client::Client;
use crate::table_name::MAX_NAME_BYTES;

/// The modifier of a `varchar` or a `numeric` is larger than what it says by this much.
const MODIFIER_OFFSET: i32 = 4;
const MICROSECOND_DIGITS: u8 = 6;

const RELATION: &str = "
    SELECT c.oid, relkind IN ('r', 'p')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = $1 AND relname = $2";

/// A row for each column's type, followed by one for its elements if it is an array.
const COLUMNS: &str = "
    WITH RECURSIVE types(attnum, depth, oid, modifier) AS (
        SELECT attnum, 0, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
               CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END
        FROM types JOIN pg_type USING (oid)
        WHERE typtype = 'd' OR typoutput = 'array_out'::regproc)
    SELECT attname::text, format_type(atttypid, atttypmod),
           concat(format_type(types.oid, modifier),
                  ' COLLATE ' || collnamespace::regnamespace || '.' || quote_ident(collname)),
           attgenerated <> '', collisdeterministic IS TRUE, types.oid, modifier, typdelim,
           1.25::money::text LIKE '%1.25%'
    FROM types JOIN pg_type USING (oid)
    JOIN pg_attribute a ON attrelid = $1 AND a.attnum = types.attnum
    LEFT JOIN pg_collation c ON c.oid = attcollation
    WHERE typtype <> 'd' ORDER BY a.attnum, depth";

pub(super) async fn read(client: &Client, table: &Table) -> Result<Option<Vec<Column>>> {
    let (schema, name) = (&table.schema, &table.name);
    let found = client.query_typed_opt(RELATION, &[(schema, Type::NAME), (name, Type::NAME)]).await;
    let Some(relation) = found.map_err(explain)? else { return Ok(None) };
    if !get::<bool>(&relation, 1)? {
        return Err(Code::DestinationRefused
            .because("it is a view, a foreign table or some other thing that is no plain table")
            .fix("Name the table that holds the rows."));
    }
    let oid: Oid = get(&relation, 0)?;
    let rows = client.query_typed(COLUMNS, &[(&oid, Type::OID)]).await.map_err(explain)?;
    let same_column = |a: &Row, b: &Row| get::<&str>(a, 0) == get::<&str>(b, 0);
    let columns = rows.chunk_by(same_column).filter_map(<[Row]>::split_first);
    columns.map(|(own, elements)| column(own, elements)).collect::<Result<_>>().map(Some)
}

fn column(own: &Row, elements: &[Row]) -> Result<Column> {
    let is_exact_text = matches!(Type::from_oid(get(own, 5)?), Some(Type::TEXT | Type::VARCHAR));
    Ok(Column {
        name: get(own, 0)?,
        declared: get(own, 1)?,
        plain_type: get(own, 2)?,
        holds: holds(own, elements)?,
        compares_bytes: is_exact_text && get(own, 4)?,
        is_generated: get(own, 3)?,
    })
}

fn holds(own: &Row, elements: &[Row]) -> Result<Holds> {
    if let Some((element, rest)) = elements.split_first() {
        let delimiter = get::<i8>(element, 7)?.cast_unsigned().into();
        return Ok(Holds::Array { element: Box::new(holds(element, rest)?), delimiter });
    }
    Ok(match Type::from_oid(get(own, 5)?) {
        // Under another `lc_monetary`, a point may group thousands.
        Some(Type::MONEY) if get(own, 8)? => Holds::Number { scale: Some(2) },
        Some(built_in) => scalar(&built_in, get(own, 6)?),
        None => Holds::Other,
    })
}

/// `modifier` is -1 if the type has none.
fn scalar(built_in: &Type, modifier: i32) -> Holds {
    let digits = u8::try_from(modifier).unwrap_or(MICROSECOND_DIGITS);
    let limit = (modifier >= MODIFIER_OFFSET).then(|| modifier - MODIFIER_OFFSET);
    match *built_in {
        Type::BOOL => Holds::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => Holds::INTEGER,
        // The scale is the lowest 11 bits, with a sign.
        Type::NUMERIC => Holds::Number { scale: limit.map(|bits| bits << 21 >> 21) },
        Type::FLOAT4 => Holds::Float32,
        Type::FLOAT8 => Holds::Float64,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR => {
            Holds::Text { max_chars: limit.map(|chars| chars as usize) }
        }
        Type::NAME => Holds::ShortText { max_bytes: MAX_NAME_BYTES },
        Type::CHAR => Holds::ShortText { max_bytes: 1 },
        Type::JSON | Type::JSONB => Holds::Json { has_doubles: false },
        Type::BYTEA => Holds::Bytes { length: None },
        Type::DATE => Holds::Date,
        Type::TIME => Holds::Time { digits, zoned: false },
        Type::TIMETZ => Holds::Time { digits, zoned: true },
        Type::TIMESTAMP => Holds::Timestamp { digits, zoned: false },
        Type::TIMESTAMPTZ => Holds::Timestamp { digits, zoned: true },
        Type::INTERVAL => interval(modifier),
        _ => Holds::Other,
    }
}

/// The lower half of the modifier has the digits, and the upper half a bit for each field.
fn interval(modifier: i32) -> Holds {
    const YEAR_TO_SECOND: [i32; 6] = [2, 1, 3, 10, 11, 12];
    let finest = YEAR_TO_SECOND.iter().rposition(|bit| (modifier >> (16 + bit)) & 1 == 1);
    Holds::Interval {
        digits: u8::try_from(modifier & 0xFFFF).unwrap_or(MICROSECOND_DIGITS),
        fields: finest.map_or(YEAR_TO_SECOND.len(), |field| field + 1),
    }
}
