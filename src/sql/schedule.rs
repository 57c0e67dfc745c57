//! When a dataflow is due. Times are in microseconds since the epoch, and nothing here reads the clock.

use std::time::Duration;

use arrow::datatypes::IntervalMonthDayNano;
use chrono::{DateTime, Months};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};

use crate::error::{Error, Result, SqlState};
use crate::types::{self, Zone};

const SECOND_US: i64 = 1_000_000;
const DAY_US: i64 = 86_400 * SECOND_US;

#[derive(Clone, Debug)]
pub enum Schedule {
    Every { months: u32, micros: i64 },
    Cron(Box<Cron>, Tz),
    OnUpdate,
}

impl Schedule {
    pub(super) fn every(text: &str) -> Result<Self> {
        let interval = types::parse_interval(text.as_bytes())?;
        match (u32::try_from(interval.months), micros(interval)) {
            (Ok(months @ 1..), micros @ 0..) | (Ok(months), micros @ SECOND_US..) => Ok(Self::Every { months, micros }),
            _ => Err(invalid(format!("cannot refresh every \"{text}\"")).hint("The least interval is 1 second.")),
        }
    }

    pub(super) fn cron(text: &str, zone: Option<&str>) -> Result<Self> {
        let usage = "Give the minute, hour, day of the month, month and day of the week, as in '30 6 * * MON-FRI'.";
        let unusable = |why: String| invalid(format!("invalid cron expression \"{text}\"")).detail(why).hint(usage);
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron = parser.parse(text).map_err(|error| unusable(error.to_string()))?;
        let zone = zone.map_or(Ok(Zone::UTC), Zone::parse)?.to_string();
        let zone = zone.parse().map_err(|_| {
            invalid(format!("time zone \"{zone}\" cannot be used in a schedule")).hint("Name one, as in 'Europe/Oslo'.")
        })?;
        let schedule = Self::Cron(Box::new(cron), zone);
        schedule.next(0, None).ok_or_else(|| unusable("No date matches it.".into())).map(|_| schedule)
    }

    /// The first time that it is due after it was set and after it `last` started a refresh. That may be in the past.
    pub fn next(&self, set_at: i64, last: Option<i64>) -> Option<i64> {
        let after = last.map_or(set_at, |last| last.max(set_at));
        match *self {
            Self::Every { months: 0, micros } => set_at.checked_add(micros.checked_mul((after - set_at) / micros + 1)?),
            Self::Every { months, micros } => {
                let start = DateTime::from_timestamp_micros(set_at)?;
                let nth = |n: u32| {
                    let later = start.checked_add_months(Months::new(months.checked_mul(n)?))?;
                    later.timestamp_micros().checked_add(micros.checked_mul(n.into())?)
                };
                (1..).map_while(nth).find(|&time| time > after)
            }
            Self::Cron(ref cron, zone) => {
                let after = DateTime::from_timestamp(after.div_euclid(SECOND_US), 0)?.with_timezone(&zone);
                Some(cron.find_next_occurrence(&after, false).ok()?.timestamp_micros())
            }
            Self::OnUpdate => None,
        }
    }
}

pub(super) fn timeout(text: &str) -> Result<Duration> {
    let interval = types::parse_interval(text.as_bytes())?;
    match u64::try_from(micros(interval).saturating_add(i64::from(interval.months).saturating_mul(30 * DAY_US))) {
        Ok(micros @ 1..) => Ok(Duration::from_micros(micros)),
        _ => Err(invalid(format!("timeout \"{text}\" is not longer than zero"))),
    }
}

/// Without its months.
fn micros(interval: IntervalMonthDayNano) -> i64 {
    i64::from(interval.days).saturating_mul(DAY_US).saturating_add(interval.nanoseconds / 1000)
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first times that it is due after `start`, in UTC.
    fn times<const N: usize>(schedule: &Schedule, start: &str) -> [String; N] {
        let set_at = DateTime::parse_from_rfc3339(start).unwrap().timestamp_micros();
        let mut last = None;
        std::array::from_fn(|_| {
            let due = schedule.next(set_at, last).unwrap();
            last = Some(due + 1500);
            DateTime::from_timestamp_micros(due).unwrap().format("%m-%d %H:%M").to_string()
        })
    }

    #[test]
    fn a_daily_time_comes_once_when_the_clocks_change() {
        let nightly = Schedule::cron("30 2 * * *", Some("Europe/Oslo")).unwrap();
        assert_eq!(times(&nightly, "2027-03-27T00:00:00Z"), ["03-27 01:30", "03-28 01:00", "03-29 00:30"]);
        assert_eq!(times(&nightly, "2027-10-30T00:00:00Z"), ["10-30 00:30", "10-31 00:30", "11-01 01:30"]);
    }

    #[test]
    fn intervals_count_from_when_they_were_set() {
        let (hourly, monthly) = (Schedule::every("1 hour").unwrap(), Schedule::every("1 month").unwrap());
        assert_eq!(times(&hourly, "2027-01-31T10:15:00Z"), ["01-31 11:15", "01-31 12:15"]);
        assert_eq!(times(&monthly, "2027-01-31T10:15:00Z"), ["02-28 10:15", "03-31 10:15"]);
    }
}
