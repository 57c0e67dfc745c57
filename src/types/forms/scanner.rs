//! A cursor over the text of a number, a date or an interval.

use super::calendar::{HOUR, MINUTE, SECOND};

pub struct Scanner<'a> {
    pub rest: &'a [u8],
}

/// `hh:mm[:ss[.f]]` or `mm:ss.f`, with no check on the size of each part.
pub struct Clock {
    pub hours: i64,
    pub minutes: i64,
    pub seconds: i64,
    pub micros: i64,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text.trim_ascii() }
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    pub fn advance(&mut self) -> Option<u8> {
        let (first, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(*first)
    }

    /// Takes this character, in either case, if it is next.
    pub fn eat(&mut self, wanted: u8) -> bool {
        self.peek().is_some_and(|byte| byte.eq_ignore_ascii_case(&wanted)) && self.advance().is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|byte| wanted(byte)).count());
        self.rest = rest;
        taken
    }

    pub fn digits(&mut self) -> &'a [u8] {
        self.take_while(u8::is_ascii_digit)
    }

    pub fn word(&mut self) -> &'a [u8] {
        self.take_while(u8::is_ascii_alphabetic)
    }

    pub fn skip_blanks(&mut self) {
        self.take_while(u8::is_ascii_whitespace);
    }

    /// Moves past blanks and commas, and shows the byte after them.
    pub fn next_field(&mut self) -> Option<u8> {
        self.take_while(|byte| byte.is_ascii_whitespace() || *byte == b',');
        self.peek()
    }

    /// Takes an optional sign, as 1 or -1.
    pub fn sign(&mut self) -> i64 {
        if !self.eat(b'+') && self.eat(b'-') { -1 } else { 1 }
    }

    /// Takes one or more digits.
    pub fn number(&mut self) -> Option<i64> {
        let digits = self.digits();
        (!digits.is_empty()).then(|| value_of(digits))
    }

    /// Takes a point and the digits after it, if they are next.
    pub fn fraction(&mut self) -> Option<f64> {
        let start = self.rest;
        let length = self.eat(b'.').then(|| 1 + self.digits().len())?;
        Some(fast_float2::parse::<f64, _>(&start[..length]).unwrap_or(0.0))
    }

    /// A fraction of a second, in microseconds.
    pub fn micros(&mut self) -> Option<i64> {
        self.fraction().map(|fraction| (fraction * SECOND as f64).round_ties_even() as i64)
    }

    /// Takes the rest of a clock, whose first number and colon are taken.
    pub fn clock(&mut self, first: i64) -> Option<Clock> {
        let second = self.number()?;
        if let Some(micros) = self.micros() {
            return Some(Clock { hours: 0, minutes: first, seconds: second, micros });
        }
        let (seconds, micros) = if self.eat(b':') { (self.number()?, self.micros().unwrap_or(0)) } else { (0, 0) };
        Some(Clock { hours: first, minutes: second, seconds, micros })
    }
}

impl Clock {
    /// Microseconds in all, if each part is in range. A leap second is.
    pub fn total(&self) -> Option<i64> {
        if self.minutes > 59 || self.seconds > 60 {
            return None;
        }
        self.hours.checked_mul(HOUR)?.checked_add(self.minutes * MINUTE + self.seconds * SECOND + self.micros)
    }
}

/// The value of some digits, or `i64::MAX`, which is out of range for every caller.
pub fn value_of(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |value: i64, digit| value.saturating_mul(10).saturating_add(i64::from(digit - b'0')))
}

/// Whether `word` is one of `known`, whatever its case.
pub fn is_one_of(word: &[u8], known: &[&str]) -> bool {
    known.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}
