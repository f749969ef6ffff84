//! When a cron trigger ticks.

use std::time::Duration;

use chrono::DateTime;
use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use tabletide_common::{Code, Result, Timestamp};
use tabletide_proto::stored::Cron;

pub enum Schedule {
    /// Wall-clock times. One that daylight saving skips or repeats ticks once.
    Calendar(Box<croner::Cron>, Tz),
    Every(Duration),
}

impl Schedule {
    pub fn parse(Cron { mask, timezone }: &Cron) -> Result<Self> {
        let zone: Tz = timezone.parse().map_err(|_| {
            Code::InvalidFunction
                .because(format!("{timezone:?} is not a time zone"))
                .fix("Use an IANA name such as UTC or Europe/Madrid.")
        })?;
        Self::parse_mask(mask.trim(), zone).map_err(|reason| {
            Code::InvalidFunction.because(format!("{mask:?} is not a cron mask: {reason}")).fix(
                "Use five fields (minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7), \
                 @hourly, @daily, @weekly, @monthly, @yearly, or a period such as `@every 90s`.",
            )
        })
    }

    fn parse_mask(mask: &str, zone: Tz) -> Result<Self, String> {
        if let Some(period) = mask.strip_prefix("@every") {
            let period =
                humantime::parse_duration(period.trim()).map_err(|error| error.to_string())?;
            if period < Duration::from_secs(1) {
                return Err("the shortest period is 1s".to_owned());
            }
            return Ok(Self::Every(period));
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let mask = if mask == "@midnight" { "@daily" } else { mask };
        let calendar = parser.parse(mask).map_err(|error| error.to_string())?;
        let schedule = Self::Calendar(Box::new(calendar), zone);
        // The calendar repeats, so a mask that ever ticks does so from any start.
        schedule.next(Timestamp(0), Timestamp(0)).ok_or("there is no such date")?;
        Ok(schedule)
    }

    /// The first tick after `after`. Periods count from `origin`.
    pub fn next(&self, origin: Timestamp, after: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Calendar(calendar, zone) => {
                let second = DateTime::from_timestamp(after.0.div_euclid(1_000_000), 0)?;
                let next =
                    calendar.find_next_occurrence(&second.with_timezone(zone), false).ok()?;
                Some(Timestamp(next.timestamp_micros()))
            }
            Self::Every(period) => {
                let period = i64::try_from(period.as_micros()).ok()?;
                let passed = (after.0 - origin.0).max(0) / period;
                Some(Timestamp(origin.0.checked_add(period.checked_mul(passed + 1)?)?))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(mask: &str) -> Result<Schedule> {
        Schedule::parse(&Cron { mask: mask.into(), timezone: "Europe/Madrid".into() })
    }

    fn at(text: &str) -> Timestamp {
        Timestamp(DateTime::parse_from_rfc3339(text).unwrap().timestamp_micros())
    }

    /// The ticks from `from` on and before `to`.
    fn ticks(mask: &str, from: &str, to: &str) -> Vec<Timestamp> {
        let schedule = parse(mask).unwrap();
        let next = |after: &Timestamp| schedule.next(at(from), *after);
        let all = std::iter::successors(next(&Timestamp(at(from).0 - 1)), next);
        all.take_while(|tick| *tick < at(to)).collect()
    }

    const SPRING: (&str, &str) = ("2027-03-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00");
    const AUTUMN: (&str, &str) = ("2027-10-31T00:00:00+02:00", "2027-11-01T00:00:00+01:00");

    #[test]
    fn a_skipped_or_repeated_time_ticks_once() {
        assert_eq!(ticks("30 2 * * *", SPRING.0, SPRING.1), [at("2027-03-28T01:00:00Z")]);
        assert_eq!(ticks("30 2 * * *", AUTUMN.0, AUTUMN.1), [at("2027-10-31T00:30:00Z")]);
    }

    #[test]
    fn an_hourly_mask_ticks_each_real_hour() {
        for mask in ["0 * * * *", "@hourly"] {
            assert_eq!(ticks(mask, SPRING.0, SPRING.1).len(), 23);
            assert_eq!(ticks(mask, AUTUMN.0, AUTUMN.1).len(), 25);
        }
    }

    #[test]
    fn a_period_counts_from_its_origin() {
        let expected = [at("2027-01-01T00:01:30Z"), at("2027-01-01T00:03:00Z")];
        assert_eq!(ticks("@every 90s", "2027-01-01T00:00:00Z", "2027-01-01T00:04:00Z"), expected);
    }

    #[test]
    fn impossible_and_malformed_masks_are_refused() {
        for mask in ["0 0 30 2 *", "", "* * * *", "* * * * * *", "61 * * * *", "@every 0s", "@é"] {
            assert_eq!(parse(mask).err().map(|error| error.code), Some(Code::InvalidFunction));
        }
        assert!(parse("0 0 29 2 *").is_ok());
    }
}
