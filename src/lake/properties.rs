//! Table properties: reading those that Delta defines, and checking what a user sets.
//!
//! A `delta.*` property that we would not honour is refused. Any other key is the user's own, and is just kept.

use std::collections::HashMap;
use std::time::Duration;

use crate::error::{Error, Result, SqlState};

pub(super) type Properties = HashMap<String, String>;

pub(super) const APPEND_ONLY: &str = "delta.appendOnly";
pub(super) const CHANGE_DATA_FEED: &str = "delta.enableChangeDataFeed";
pub(super) const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
pub(super) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(super) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
const LOG_RETENTION: &str = "delta.logRetentionDuration";

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy)]
enum Kind {
    OneOf(&'static [&'static str]),
    Count,
    Interval,
}

const BOOLEAN: Kind = Kind::OneOf(&["true", "false"]);

const SETTABLE: [(&str, Kind); 7] = [
    (APPEND_ONLY, BOOLEAN),
    (CHECKPOINT_INTERVAL, Kind::Count),
    (MAPPING_MODE, Kind::OneOf(&["name", "none"])),
    (FILE_RETENTION, Kind::Interval),
    (DELETION_VECTORS, BOOLEAN),
    (LOG_CLEANUP, BOOLEAN),
    (LOG_RETENTION, Kind::Interval),
];

pub(super) fn is_on(properties: &Properties, key: &str) -> bool {
    properties.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(super) fn checkpoint_interval(properties: &Properties) -> u64 {
    properties.get(CHECKPOINT_INTERVAL).and_then(|value| count(value)).unwrap_or(100)
}

/// How long a removed file is kept for time travel.
pub(super) fn file_retention(properties: &Properties) -> Duration {
    retention(properties, FILE_RETENTION, 7 * DAY)
}

pub(super) fn log_retention(properties: &Properties) -> Duration {
    if properties.contains_key(LOG_CLEANUP) && !is_on(properties, LOG_CLEANUP) {
        return Duration::MAX;
    }
    retention(properties, LOG_RETENTION, 30 * DAY)
}

/// A period that we cannot read keeps everything.
fn retention(properties: &Properties, key: &str, default: Duration) -> Duration {
    properties.get(key).map_or(default, |value| interval(value).unwrap_or(Duration::MAX))
}

/// Spells what a user gave as other engines expect it. What the table has already passes as it is.
pub(super) fn validate(given: &Properties, existing: &Properties) -> Result<Properties> {
    let mut valid = Properties::new();
    for (key, value) in given {
        if existing.get(key) == Some(value) || !key.to_ascii_lowercase().starts_with("delta.") {
            valid.insert(key.clone(), value.clone());
            continue;
        }
        let Some((key, kind)) = SETTABLE.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) else {
            let known = SETTABLE.map(|(key, _)| key).join(", ");
            return Err(Error::unsupported(format_args!("table property \"{key}\""))
                .hint(format!("The Delta properties that can be set are {known}.")));
        };
        let text = value.trim().to_ascii_lowercase();
        let (spelled, expected) = match kind {
            Kind::OneOf(values) => (values.contains(&text.as_str()).then_some(text), values.join(" or ")),
            Kind::Count => (count(&text).map(|count| count.to_string()), "a positive whole number".to_owned()),
            Kind::Interval => {
                let spelled = format!("interval {}", text.trim_start_matches("interval").trim());
                (interval(&spelled).map(|_| spelled), "a number and a unit, as in 'interval 7 days'".to_owned())
            }
        };
        let spelled = spelled.ok_or_else(|| {
            let message = format!("invalid value for table property \"{key}\": \"{value}\"");
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message).hint(format!("The value must be {expected}."))
        })?;
        valid.insert(key.to_owned(), spelled);
    }
    Ok(valid)
}

fn count(text: &str) -> Option<u64> {
    u64::try_from(text.parse::<i32>().ok()?).ok().filter(|count| *count > 0)
}

fn interval(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase();
    let words: Vec<&str> = text.split_whitespace().collect();
    let (["interval", number, unit] | [number, unit]) = words.as_slice() else { return None };
    let unit = match unit.strip_suffix('s').unwrap_or(unit) {
        "millisecond" => Duration::from_millis(1),
        "second" => Duration::from_secs(1),
        "minute" => Duration::from_secs(60),
        "hour" => Duration::from_secs(60 * 60),
        "day" => DAY,
        "week" => 7 * DAY,
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}
