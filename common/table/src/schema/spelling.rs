//! Arrow types under the names that users know from Polars.

use arrow::datatypes::{DataType, Field, TimeUnit};

/// The field metadata in which Polars lists an Enum's values, each as `LENGTH;TEXT`.
const ENUM_VALUES: &str = "_PL_ENUM_VALUES2";

/// The Python expression for a field's type, such as `List(Decimal(12, 2))`.
pub(crate) fn spell(field: &Field) -> String {
    match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "String".into(),
        DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            "Binary".into()
        }
        DataType::Decimal128(precision, scale) => format!("Decimal({precision}, {scale})"),
        DataType::Date32 => "Date".into(),
        DataType::Time32(_) | DataType::Time64(_) => "Time".into(),
        DataType::Timestamp(of, None) => format!("Datetime('{}')", unit(*of)),
        DataType::Timestamp(of, Some(zone)) => {
            format!("Datetime('{}', {})", unit(*of), quote(zone))
        }
        DataType::Duration(of) => format!("Duration('{}')", unit(*of)),
        DataType::List(item) | DataType::LargeList(item) => format!("List({})", spell(item)),
        DataType::FixedSizeList(item, length) => format!("Array({}, {length})", spell(item)),
        DataType::Struct(fields) => {
            let entry = |field: &Field| format!("{}: {}", quote(field.name()), spell(field));
            format!("Struct({{{}}})", commas(fields.iter().map(|field| entry(field))))
        }
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) => format!("Map({})", commas(pair.iter().map(|x| spell(x)))),
            other => other.to_string(),
        },
        DataType::Dictionary(..) => match field.metadata().get(ENUM_VALUES) {
            Some(values) => format!("Enum([{}])", commas(enum_values(values).map(quote))),
            None => "Categorical".into(),
        },
        same_name => same_name.to_string(),
    }
}

fn unit(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second | TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    }
}

fn enum_values(mut encoded: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (length, rest) = encoded.split_once(';')?;
        let (value, rest) = rest.split_at_checked(length.parse().ok()?)?;
        encoded = rest;
        Some(value)
    })
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn commas(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
