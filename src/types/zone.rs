//! Time zones, named or a fixed offset, and the passage between UTC and their wall clocks.

use std::fmt;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::forms::calendar::{DAY, SECOND, civil_from_days, days_from_civil, is_leap};
use super::forms::datetime::write_offset;
use crate::error::{Error, Result, SqlState};

/// Common abbreviations, in minutes east of UTC, with the meanings that PostgreSQL gives them by default.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i32); 37] = [
    ("Z", 0), ("UTC", 0), ("UT", 0), ("GMT", 0), ("ZULU", 0), ("WET", 0), ("BST", 60), ("CET", 60), ("MET", 60),
    ("CEST", 120), ("EET", 120), ("IST", 120), ("SAST", 120), ("EEST", 180), ("MSK", 180), ("HKT", 480),
    ("AWST", 480), ("JST", 540), ("KST", 540), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780),
    ("BRT", -180), ("ADT", -180), ("AST", -240), ("EDT", -240), ("EST", -300), ("CDT", -300), ("CST", -360),
    ("MDT", -360), ("MST", -420), ("PDT", -420), ("PST", -480), ("AKDT", -480), ("AKST", -540), ("HST", -600),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Zone(Rule);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rule {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::fixed(0);

    /// A zone as `SET TIME ZONE` reads it: a bare number is hours east of UTC, and `CET` has summer time.
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim().parse::<f64>() {
            Ok(hours) if hours.abs() < 24.0 => Ok(Self::fixed((hours * 3600.0).round() as i32)),
            _ => Self::named(text.trim()).map_or_else(|| Self::lookup(text), Ok),
        }
    }

    /// A zone as `AT TIME ZONE` and timestamps read it: an abbreviation, a name, or a POSIX offset.
    pub fn lookup(text: &str) -> Result<Self> {
        let name = text.trim();
        let abbreviation = ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let zone = abbreviation.map(|(_, minutes)| Self::fixed(minutes * 60));
        zone.or_else(|| Self::named(name)).or_else(|| Self::posix(name)).ok_or_else(|| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time zone \"{text}\" not recognized"))
        })
    }

    pub fn to_local(self, utc_micros: i64) -> i64 {
        utc_micros.saturating_add(self.offset_at(utc_micros))
    }

    /// A time that the clocks skipped takes the offset from before the change; a repeated one, that from after it.
    pub fn to_utc(self, local_micros: i64) -> i64 {
        let before = self.offset_at(local_micros.saturating_sub(DAY));
        let after = self.offset_at(local_micros.saturating_add(DAY));
        let changed = before != after && self.offset_at(local_micros.saturating_sub(after)) == after;
        local_micros.saturating_sub(if changed { after } else { before })
    }

    pub(super) const fn fixed(seconds_east: i32) -> Self {
        Self(Rule::Fixed(seconds_east))
    }

    /// Microseconds east of UTC at an instant.
    pub(super) fn offset_at(self, utc_micros: i64) -> i64 {
        let seconds = match self.0 {
            Rule::Fixed(seconds) => seconds,
            Rule::Named(zone) => {
                let instant = DateTime::from_timestamp(within_tables(utc_micros).div_euclid(SECOND), 0);
                zone.offset_from_utc_datetime(&instant.unwrap_or_default().naive_utc()).fix().local_minus_utc()
            }
        };
        i64::from(seconds) * SECOND
    }

    fn named(name: &str) -> Option<Self> {
        let any_case = || TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(name));
        match name.parse::<Tz>().ok().or_else(any_case)? {
            Tz::UTC | Tz::Etc__UTC => Some(Self::UTC),
            zone => Some(Self(Rule::Named(zone))),
        }
    }

    /// `GMT+2`, `<+02>-02` or `-05:30`. POSIX counts hours west of UTC.
    fn posix(text: &str) -> Option<Self> {
        let offset = match text.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>')?.1,
            None => text.trim_start_matches(|c: char| c.is_ascii_alphabetic()),
        };
        let (sign, clock) = offset.strip_prefix('-').map_or((-1, offset), |clock| (1, clock));
        let mut seconds = 0;
        for (part, (unit, limit)) in clock.splitn(3, ':').zip([(3600, 24), (60, 60), (1, 60)]) {
            seconds += unit * i32::from(part.parse::<u8>().ok().filter(|count| *count < limit)?);
        }
        Some(Self::fixed(sign * seconds))
    }
}

/// An instant with the same offset, among those that chrono-tz knows. Its tables end with 2099, where the rules
/// go on for ever, so a later year is exchanged for one with the same calendar.
fn within_tables(micros: i64) -> i64 {
    const FIRST: i64 = days_from_civil(1700, 1, 1) * DAY;
    const END: i64 = days_from_civil(2100, 1, 1) * DAY;
    if micros < END {
        return micros.max(FIRST);
    }
    let (year, ..) = civil_from_days(micros / DAY);
    let days_since = |other: i64| days_from_civil(year, 1, 1) - days_from_civil(other, 1, 1);
    let twin = (2070..2099).find(|&other| is_leap(other) == is_leap(year) && days_since(other) % 7 == 0);
    micros - twin.map_or(0, days_since) * DAY
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rule::Named(zone) => f.write_str(zone.name()),
            Rule::Fixed(0) => f.write_str("UTC"),
            Rule::Fixed(seconds) => {
                let mut text = vec![b'<'];
                write_offset(i64::from(seconds) * SECOND, &mut text);
                text.push(b'>');
                write_offset(i64::from(-seconds) * SECOND, &mut text);
                f.write_str(&String::from_utf8_lossy(&text))
            }
        }
    }
}
