//! The arguments of `ServiceLogSrc`.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tabletide_common::{Code, Context, Name, Result, check_name, limits};
use tabletide_connector::PagedTable;
use tabletide_connector::config::SourceConfig;
use xxhash_rust::xxh3::xxh3_64;

pub(super) const CLASS: &str = "ServiceLogSrc";
const MAX_SECS: f64 = 1e9;
/// Less than a change stream's: a scan fills its buffer again and again, with several parts on
/// their way to the store.
const BUFFER_BYTES: u64 = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    pub fetchers: Vec<FetcherSettings>,
    pub keys: Vec<String>,
    pub finite: bool,
    desired_cycle_secs: f64,
    pub desired_partition_count: usize,
    src_cfg: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FetcherSettings {
    pub table: String,
    value_columns: Option<Vec<String>>,
    pub prefix: String,
    /// `None` for a table of the catalog.
    pub sql: Option<SqlSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SqlSettings {
    pub connections: Vec<String>,
    pub attempts: usize,
    retry_secs: f64,
}

impl Settings {
    pub(super) fn parse(settings: &Value) -> Result<Self> {
        let settings = Self::deserialize(settings).context(Code::InvalidFunction, CLASS)?;
        let Self { fetchers, keys, desired_cycle_secs, desired_partition_count, .. } = &settings;
        let is_distinct = keys.iter().collect::<HashSet<_>>().len() == keys.len();
        require(!keys.is_empty() && is_distinct, "keys must name one or more columns, once each")?;
        let count = 1..=limits::FUNCTION_TABLES;
        require(count.contains(&fetchers.len()), "there must be 1 to 1,000 fetchers")?;
        let cycle = 0.1..=MAX_SECS;
        require(cycle.contains(desired_cycle_secs), "desired_cycle_secs must be from 0.1 to 1e9")?;
        let ranges = 1..=256;
        require(
            ranges.contains(desired_partition_count),
            "desired_partition_count must be from 1 to 256",
        )?;
        fetchers.iter().try_for_each(FetcherSettings::check)?;
        Ok(settings)
    }

    pub(super) fn config(&self) -> Result<SourceConfig> {
        let mut src_cfg = self.src_cfg.clone().unwrap_or_default();
        src_cfg.entry("tabsdata.servicelog.buffer.max_bytes").or_insert(BUFFER_BYTES.into());
        SourceConfig::read("servicelog", &src_cfg)
    }

    /// `None` for a scan that is not paced.
    pub(super) fn cycle(&self) -> Option<Duration> {
        (!self.finite).then(|| Duration::from_secs_f64(self.desired_cycle_secs))
    }

    /// A pass goes on only while this stays. Stored, so its recipe is fixed.
    pub(super) fn identity(&self) -> u64 {
        let of = |FetcherSettings { table, value_columns, prefix, sql }: &FetcherSettings| {
            json!([table, value_columns, prefix, sql.as_ref().map(|sql| &sql.connections)])
        };
        let fetchers: Value = self.fetchers.iter().map(of).collect();
        xxh3_64(json!([self.keys, fetchers]).to_string().as_bytes())
    }
}

impl FetcherSettings {
    pub(super) fn paged(&self, keys: &[String]) -> PagedTable {
        PagedTable {
            table: self.table.clone(),
            keys: keys.to_vec(),
            values: self.value_columns.clone(),
        }
    }

    fn check(&self) -> Result<()> {
        let Some(SqlSettings { connections, attempts, retry_secs }) = &self.sql else {
            return Name::parse_table(&self.table, "own").map(drop);
        };
        require(!connections.is_empty(), "connections must name at least one collection")?;
        require(*attempts >= 1, "attempts must be at least 1")?;
        require((0.0..=MAX_SECS).contains(retry_secs), "retry_secs must be from 0 to 1e9")?;
        connections.iter().try_for_each(|name| check_name("collection", name))
    }
}

impl SqlSettings {
    pub(super) fn retry_after(&self) -> Duration {
        Duration::from_secs_f64(self.retry_secs)
    }
}

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Code::InvalidFunction.because(rule)) }
}
