//! The arguments of `MySQLCdcStreamSrc`.

use serde_json::Value;
use tabletide_common::{Code, Result};
use tabletide_connector::change::{ChangeSettings, NoArguments, Start};

use super::CLASS;
use crate::binlog::gtid::GtidSet;
use crate::binlog::place::{FIRST_OFFSET, Place};
use crate::table_name::TableName;

pub(super) struct Settings {
    pub(super) shared: ChangeSettings<TableName>,
    pub(super) start: Start<StartPosition>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum StartPosition {
    /// The transactions that are not wanted.
    After(GtidSet),
    At(Place),
}

impl Settings {
    pub(super) fn parse(settings: &Value) -> Result<Self> {
        let (shared, NoArguments {}) = ChangeSettings::parse(CLASS, settings, TableName::parse)?;
        let start = shared.start("a GtidPosition or a BinlogPosition", |given| {
            match (given["gtid"].as_str(), given["file"].as_str(), given["pos"].as_u64()) {
                (Some(gtids), ..) => Some(after(gtids)),
                (_, Some(file), Some(offset)) => {
                    let offset = offset.max(FIRST_OFFSET);
                    Some(Ok(StartPosition::At(Place { file: file.to_owned(), offset })))
                }
                _ => None,
            }
        })?;
        Ok(Self { shared, start })
    }

    pub(super) fn loads(&self) -> bool {
        self.start == Start::Full
    }
}

fn after(gtids: &str) -> Result<StartPosition> {
    GtidSet::parse(gtids).map(StartPosition::After).ok_or_else(|| {
        Code::InvalidFunction.because(format!("{gtids:?} is not a GTID set")).fix(
            "Write it as @@gtid_executed prints it, such as \
             3e11fa47-71ca-11e1-9e33-c80aa9429562:1-23.",
        )
    })
}
