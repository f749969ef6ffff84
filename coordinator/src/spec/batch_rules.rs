//! Python makes the same checks when a function is decorated; one file of cases tests both.

use tabletide_common::{Code, Error, Result};
use tabletide_proto::{api, stored};

const FLOOR_SECS: f64 = 60.0;
const LOW_LATENCY_FLOOR_SECS: f64 = 0.1;

pub(super) fn check(given: api::BatchRules) -> Result<stored::BatchRules> {
    let low_latency = given.low_latency;
    let floor = if low_latency { LOW_LATENCY_FLOOR_SECS } else { FLOOR_SECS };
    let seconds = |name: &str, value: Option<f64>| match value {
        Some(secs)
            if !secs.is_finite() || secs < floor || (!low_latency && secs.fract() != 0.0) =>
        {
            let whole = if low_latency { "" } else { "whole " };
            Err(invalid(format!("{name} must be a {whole}number of at least {floor}, not {secs}")))
        }
        _ => Ok(value),
    };
    let count = |name: &str, value: Option<i64>| match value {
        Some(count) if count < 1 => Err(invalid(format!("{name} must be at least 1, not {count}"))),
        _ => Ok(value.map(i64::unsigned_abs)),
    };

    let rules =
        stored::BatchRules { min_secs: floor, low_latency, ..stored::BatchRules::default() };
    if let Some(minutes) = given.flush_interval_mins {
        let alone = api::BatchRules {
            flush_interval_mins: Some(minutes),
            low_latency,
            ..Default::default()
        };
        if !minutes.is_nan() && given != alone {
            return Err(Code::MixedBatchRules
                .because("flush_interval_mins cannot be combined with a batch_* parameter")
                .fix("Replace it with batch_max_secs."));
        }
        if !(minutes.is_finite() && minutes >= 1.0) {
            return Err(invalid(format!("flush_interval_mins must be at least 1, not {minutes}")));
        }
        return Ok(stored::BatchRules {
            max_secs: Some(minutes * 60.0),
            from_flush_interval: true,
            ..rules
        });
    }

    let rules = stored::BatchRules {
        min_secs: seconds("batch_min_secs", given.batch_min_secs)?.unwrap_or(floor),
        max_secs: seconds("batch_max_secs", given.batch_max_secs)?,
        idle_secs: seconds("batch_idle_secs", given.batch_idle_secs)?,
        max_rows: count("batch_max_rows", given.batch_max_rows)?,
        max_bytes: count("batch_max_bytes", given.batch_max_bytes)?,
        ..rules
    };
    if rules.max_secs.is_some_and(|max| max < rules.min_secs) {
        return Err(invalid("batch_max_secs must be at least batch_min_secs"));
    }
    if rules.idle_secs.is_some_and(|idle| idle < rules.max_secs.unwrap_or(rules.min_secs)) {
        return Err(invalid("batch_idle_secs must be at least batch_max_secs and batch_min_secs"));
    }
    if rules.max_secs.is_none() && rules.max_rows.is_none() && rules.max_bytes.is_none() {
        return Err(invalid("set one of batch_max_secs, batch_max_rows and batch_max_bytes"));
    }
    Ok(rules)
}

fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidBatchRules.because(cause)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn agrees_with_python_on_the_shared_cases() {
        let cases = include_str!("../../../tests/cases/batch_rules.json");
        let cases: Vec<Value> = serde_json::from_str(cases).unwrap();
        let cases: Vec<_> = cases.iter().filter(|case| case["python_only"] != true).collect();
        assert!(cases.len() > 10);
        for case in cases {
            let rules = &case["rules"];
            let given = api::BatchRules {
                batch_min_secs: rules["batch_min_secs"].as_f64(),
                batch_max_secs: rules["batch_max_secs"].as_f64(),
                batch_max_rows: rules["batch_max_rows"].as_i64(),
                batch_max_bytes: rules["batch_max_bytes"].as_i64(),
                batch_idle_secs: rules["batch_idle_secs"].as_f64(),
                flush_interval_mins: rules["flush_interval_mins"].as_f64(),
                low_latency: rules["low_latency"] == true,
            };
            let code = check(given).err().map(|error| error.code.as_str());
            assert_eq!(code, case["error"].as_str(), "{}", case["name"]);
        }
    }
}
