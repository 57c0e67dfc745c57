//! `to_char` for numbers: `FM`, `9`, `0`, the point and group separators, and signs such as `$` and `%` around them.

use arrow::datatypes::DataType::Float64;

use super::Typed;
use super::arguments::Memo;
use super::call::Call;
use super::decimal::{self, Digits, Rounding};
use crate::error::{Error, Result, SqlState};
use crate::types::TEXT;

/// PostgreSQL drops the digits of a double precision beyond these.
const FLOAT_DIGITS: usize = 15;

struct Pattern<'a> {
    /// False after `FM`.
    padded: bool,
    prefix: &'a str,
    whole: &'a str,
    fraction: Option<&'a str>,
    suffix: &'a str,
}

pub fn to_char(call: Call) -> Result<Typed> {
    let Some(digits) = Digits::of(&call.type_of(0)?) else {
        return call.taking(&[Float64, TEXT])?.returning(TEXT, |a| {
            let (value, pattern, mut memo) = (a.values::<f64>(0), a.text(1), Memo::empty());
            a.write(|row, out| {
                let pattern = memo.get(pattern(row), Pattern::parse)?;
                let digits = format!("{:.*}", pattern.places(), value(row).abs()).replace('.', "");
                if digits.len() > FLOAT_DIGITS || !value(row).is_finite() {
                    return Err(does_not_fit().hint("Cast the value to numeric."));
                }
                pattern.write(value(row).is_sign_negative(), &digits, out)
            })
        });
    };
    call.taking(&[digits.data_type(), TEXT])?.returning(TEXT, move |a| {
        let (value, pattern, mut memo) = (a.values::<i128>(0), a.text(1), Memo::empty());
        a.write(|row, out| {
            let pattern = memo.get(pattern(row), Pattern::parse)?;
            let places = pattern.places();
            let rounded =
                decimal::round_value(value(row), digits.scale, places as i32, places as u32, Rounding::Nearest)?;
            pattern.write(rounded < 0, &format!("{:0places$}", rounded.unsigned_abs()), out)
        })
    })
}

impl<'a> Pattern<'a> {
    fn parse(written: &'a str) -> Result<Self> {
        let is_sign = |c: char| matches!(c, '$' | '%' | ' ' | '€' | '£');
        let after_fill = written.strip_prefix("FM").or(written.strip_prefix("fm"));
        let all = after_fill.unwrap_or(written);
        let rest = all.trim_start_matches(is_sign);
        let (number, suffix) = rest.split_at(rest.trim_end_matches(is_sign).len());
        let (whole, fraction) =
            number.split_once(['.', 'D']).map_or((number, None), |(whole, rest)| (whole, Some(rest)));
        let is_known = whole.starts_with(['9', '0'])
            && whole.ends_with(['9', '0'])
            && whole.chars().all(|c| matches!(c, '9' | '0' | ',' | 'G'))
            && fraction.is_none_or(|digits| {
                (1..=38).contains(&digits.len()) && digits.chars().all(|c| matches!(c, '9' | '0'))
            });
        if !is_known {
            return Err(Error::unsupported(format_args!("number pattern \"{written}\"")));
        }
        Ok(Self { padded: after_fill.is_none(), prefix: &all[..all.len() - rest.len()], whole, fraction, suffix })
    }

    fn places(&self) -> usize {
        self.fraction.map_or(0, str::len)
    }

    /// `digits` is the rounded value without its point.
    fn write(&self, is_negative: bool, digits: &str, out: &mut String) -> Result<()> {
        let (whole, fraction) = digits.split_at(digits.len() - self.places());
        let zeros = self.fraction.and_then(|places| places.rfind('0')).map_or(0, |last| last + 1);
        let kept = if self.padded { fraction.len() } else { fraction.trim_end_matches('0').len().max(zeros) };
        // A zero before the point shows only if no digit would.
        let whole = match whole.trim_start_matches('0') {
            "" if kept == 0 => "0",
            whole => whole,
        };
        let mut unused = self.whole.matches(['9', '0']).count().checked_sub(whole.len()).ok_or_else(does_not_fit)?;
        let mut whole = whole.chars();
        let mut number = String::new();
        out.push_str(self.prefix);
        for slot in self.whole.chars() {
            match slot {
                '9' | '0' if unused == 0 => number.extend(whole.next()),
                ',' | 'G' if !number.is_empty() => number.push(','),
                _ if slot == '0' || !number.is_empty() => number.push('0'),
                _ => out.extend(self.padded.then_some(' ')),
            }
            unused = unused.saturating_sub(usize::from(slot.is_ascii_digit()));
        }
        out.extend(if is_negative { Some('-') } else { self.padded.then_some(' ') });
        out.extend([number.as_str(), self.fraction.map_or("", |_| "."), &fraction[..kept], self.suffix]);
        Ok(())
    }
}

fn does_not_fit() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "number has too many digits for its pattern")
}
