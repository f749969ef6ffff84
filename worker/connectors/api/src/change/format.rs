//! Where a change has its old and new values: `columns_format` and `flatten_columns`.
//!
//! Connectors always fill one array for each new and each old column. The other forms are made
//! from those, once a chunk, and only `map` looks at the values.

use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use arrow::error::ArrowError;
use tabletide_common::{Code, Result};

use super::{Op, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    packing: Packing,
    /// Whether the new values stand first, under the source's names.
    pub(super) flat: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Packing {
    Columns,
    Struct,
    Map,
}

impl Default for Format {
    fn default() -> Self {
        Self { packing: Packing::Columns, flat: true }
    }
}

impl Format {
    pub fn new(columns_format: &str, flatten_columns: bool) -> Result<Self> {
        let packing = match columns_format {
            "columns" => Packing::Columns,
            "struct" => Packing::Struct,
            "map" => Packing::Map,
            other => {
                return Err(Code::InvalidFunction.because(format!(
                    "columns_format must be \"columns\", \"struct\" or \"map\", not {other:?}"
                )));
            }
        };
        Ok(Self { packing, flat: flatten_columns })
    }

    pub(super) fn name(self) -> &'static str {
        match self.packing {
            Packing::Columns => "columns",
            Packing::Struct => "struct",
            Packing::Map => "map",
        }
    }

    /// The fields that hold the values of a table with these columns.
    pub(super) fn fields(self, columns: &Fields) -> Result<Vec<Field>> {
        let spread = |prefix: &'static str| {
            let renamed = move |c: &Field| c.clone().with_name(format!("{prefix}{}", c.name()));
            columns.iter().map(move |column| renamed(column))
        };
        let pair = |word: &str, data_type: DataType| {
            ["new", "old"].map(|age| {
                Field::new(format!("@td.cdc.data.{word}.{age}"), data_type.clone(), true)
            })
        };
        let mut fields = if self.flat { spread("").collect() } else { Vec::new() };
        match self.packing {
            Packing::Columns => {
                fields.extend(spread("@td.cdc.data.col.new.").filter(|_| !self.flat));
                fields.extend(spread("@td.cdc.data.col.old."));
            }
            Packing::Struct if columns.is_empty() => {
                return Err(Code::SourceSetup
                    .because("it has no columns, and a struct needs one")
                    .fix("Use another columns_format."));
            }
            Packing::Struct => fields.extend(pair("row", DataType::Struct(columns.clone()))),
            Packing::Map => fields.extend(pair("map", DataType::Utf8)),
        }
        Ok(fields)
    }

    /// The arrays for [`Self::fields`]. `ops` has each row's letter.
    pub(super) fn arrays(
        self,
        columns: &Fields,
        (mut new, old): (Vec<ArrayRef>, Vec<ArrayRef>),
        ops: &[u8],
    ) -> Result<Vec<ArrayRef>, ArrowError> {
        if self.packing == Packing::Columns {
            new.extend(old);
            return Ok(new);
        }
        let mut arrays = if self.flat { new.clone() } else { Vec::new() };
        let has_new: NullBuffer = ops.iter().map(|op| *op != Op::Truncate as u8).collect();
        let has_old: NullBuffer = ops.iter().map(|op| *op == Op::Update as u8).collect();
        for (values, present) in [(new, has_new), (old, has_old)] {
            arrays.push(match self.packing {
                Packing::Map => Arc::new(json::objects(columns, &values, &present)?),
                _ => Arc::new(StructArray::try_new(columns.clone(), values, Some(present))?),
            });
        }
        Ok(arrays)
    }
}
