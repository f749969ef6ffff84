//! Flags that several commands share, and the forms of their values.

use std::time::Duration;

use bytesize::ByteSize;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use clap::Args;
use prost_types::Timestamp;
use tabletide_common::Name;
use tabletide_proto::api::{Moment, moment};

/// Picks a function, a stream or a table.
#[derive(Args)]
pub(crate) struct Named {
    /// The collection
    #[arg(short = 'c', long = "coll", value_name = "COLLECTION")]
    pub(crate) collection: String,
    /// The name within the collection
    #[arg(short, long)]
    pub(crate) name: String,
}

impl Named {
    pub(crate) fn full(&self) -> Name {
        Name::new(&self.collection, &self.name)
    }
}

/// Narrows a list.
#[derive(Args)]
pub(crate) struct Within {
    /// Only this collection
    #[arg(short = 'c', long = "coll", value_name = "COLLECTION")]
    collection: Option<String>,
}

impl Within {
    /// Empty for all, as the API has it.
    pub(crate) fn collection(self) -> String {
        self.collection.unwrap_or_default()
    }
}

/// Picks a moment in the past, the same one in every table.
#[derive(Args)]
pub(crate) struct At {
    /// Read as of this time, such as 2031-02-03T04:05:06Z
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "at_plan")]
    at: Option<Timestamp>,
    /// Read as of just after this plan committed
    #[arg(long, value_name = "ID")]
    at_plan: Option<String>,
}

impl At {
    /// `None` for now.
    pub(crate) fn moment(self) -> Option<Moment> {
        let kind = self.at.map(moment::Kind::Time).or(self.at_plan.map(moment::Kind::Plan));
        kind.map(|kind| Moment { kind: Some(kind) })
    }
}

#[derive(Args)]
pub(crate) struct Patience {
    /// Stop waiting after this long, with exit code 7: seconds, or a form such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Patience {
    /// What `work` gives, or how long it was waited for in vain.
    pub(crate) async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let Some(limit) = self.timeout else { return Ok(work.await) };
        let bounded = tokio::time::timeout(limit, work).await;
        bounded.map_err(|_| humantime::format_duration(limit).to_string())
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(secs) => Duration::try_from_secs_f64(secs).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.ok_or("use seconds, or a form such as 90s, 15m or 2h")
}

pub(crate) fn days(text: &str) -> Result<f64, &'static str> {
    let days = text.parse().ok().filter(|days: &f64| days.is_finite() && *days >= 0.0);
    days.ok_or("use a number of days, such as 7 or 0.5")
}

pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    text.parse().map(|size: ByteSize| size.as_u64()).or(Err("use a form such as 512MiB or 4GiB"))
}

/// RFC 3339. Without an offset the time is UTC, like every time that `tdk` prints.
fn time(text: &str) -> Result<Timestamp, &'static str> {
    let spelled = text.replacen(' ', "T", 1);
    let time = DateTime::parse_from_rfc3339(&spelled)
        .map(|time| time.naive_utc())
        .or_else(|_| spelled.parse())
        .or_else(|_| NaiveDateTime::parse_from_str(&spelled, "%FT%R"))
        .or_else(|_| spelled.parse().map(|date: NaiveDate| date.and_time(NaiveTime::MIN)))
        .or(Err("use a form such as 2031-02-03T04:05:06Z or 2031-02-03T05:05:06+01:00"))?
        .and_utc();
    Ok(Timestamp { seconds: time.timestamp(), nanos: time.timestamp_subsec_nanos() as i32 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_sizes_take_their_usual_forms() {
        let secs = ["0.5", "90", "90s", "2h", "1h 30m"].map(|x| duration(x).unwrap().as_secs_f64());
        assert_eq!(secs, [0.5, 90.0, 90.0, 7200.0, 5400.0]);
        assert!(["", "-1", "nan", "inf", "1e300", "soon"].iter().all(|x| duration(x).is_err()));
        let sizes = ["1024", "512MiB", "1.5 GB"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [1024, 512 << 20, 1_500_000_000]);
        assert!(["", "-1MiB", "much"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn a_time_without_an_offset_is_utc() {
        let expected = Timestamp { seconds: 86_400, nanos: 0 };
        for text in
            ["1970-01-02", "1970-01-02 00:00", "1970-01-02T00:00:00", "1970-01-02T01:00:00+01:00"]
        {
            assert_eq!(time(text), Ok(expected), "{text}");
        }
        assert_eq!(time("1970-01-01T00:00:00.000001Z").unwrap().nanos, 1000);
        assert!(time("01/02/1970").is_err());
    }
}
