//! The proleptic Gregorian calendar, over a wider range than chrono's.
//!
//! Days count from 1970-01-01, times are microseconds, and year 0 is 1 BC.
//! The two conversions are Howard Hinnant's, on years that start in March and eras of 400 years.

use std::ops::Range;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Binary forms count from 2000-01-01.
pub const BINARY_EPOCH: i64 = days_from_civil(2000, 1, 1);
/// PostgreSQL's range of dates.
pub const DATES: Range<i64> = days_from_civil(-4713, 11, 24)..days_from_civil(5_874_898, 1, 1);
/// PostgreSQL's range of timestamps, less the last thirty years, which do not fit when counting from 1970.
pub const TIMESTAMPS: Range<i64> = DATES.start * DAY..days_from_civil(294_247, 1, 1) * DAY;

const DAYS_IN_ERA: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01.
const DAYS_TO_EPOCH: i64 = 719_468;

#[inline]
pub const fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let year_of_era = year.rem_euclid(400);
    let day_of_era = year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + (153 * month + 2) / 5 + day - 1;
    year.div_euclid(400) * DAYS_IN_ERA + day_of_era - DAYS_TO_EPOCH
}

/// Year, month and day.
#[inline]
pub fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let days = days + DAYS_TO_EPOCH;
    let day_of_era = days.rem_euclid(DAYS_IN_ERA) as u32;
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    let year = days.div_euclid(DAYS_IN_ERA) * 400 + i64::from(year_of_era);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

#[inline]
pub fn is_leap(year: i64) -> bool {
    (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
}

/// Without a branch on the month, which a column of dates would mispredict.
#[inline]
pub fn days_in_month(year: i64, month: i64) -> i64 {
    // Odd months are long until July, and even ones after it.
    let length = 30 + ((month + (month >> 3)) & 1);
    length - i64::from(month == 2) * (2 - i64::from(is_leap(year)))
}
