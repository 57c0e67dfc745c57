//! PostgreSQL's regular expressions, rewritten for the `regex` crate.
//!
//! Back references and look-around are errors. Where alternatives overlap, the first that matches wins, whereas
//! PostgreSQL takes the longest; whether a text matches at all is the same.

use arrow::array::{ArrayRef, BooleanArray, StringViewArray};
use arrow::datatypes::DataType::{Boolean, Int32};
use regex::{Captures, Regex, RegexBuilder};

use super::Typed;
use super::arguments::{Arguments, Memo};
use super::call::{Call, Table};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, TEXT};

pub const FUNCTIONS: Table = &[
    ("regexp_like", |c| is_match(c.or_default(2, ""))),
    ("similar_to", |c| c.or_default(2, "\\").taking(&[TEXT, TEXT, TEXT])?.returning(Boolean, |a| test(a, similar))),
    ("regexp_replace", |c| c.or_default(3, "").taking(&[TEXT, TEXT, TEXT, TEXT])?.returning(TEXT, replace)),
    ("regexp_match", |c| with_flags(c)?.returning(types::list_of(TEXT), first_match)),
    ("regexp_split_to_array", |c| with_flags(c)?.returning(types::list_of(TEXT), split)),
    ("regexp_count", |c| {
        c.taking(&[TEXT, TEXT])?.returning(Int32, |a| {
            let (text, pattern, mut memo) = (a.text(0), a.text(1), Memo::empty());
            a.map(|row| Ok(matches(memo.get((pattern(row), ""), compile)?, text(row)).count() as i32))
        })
    }),
];

/// Takes the text, the pattern and the flags.
pub fn is_match(call: Call) -> Result<Typed> {
    with_flags(call)?.returning(Boolean, |a| test(a, compile))
}

/// The first group if the pattern has one, and otherwise the whole match.
pub fn substring(call: Call) -> Result<Typed> {
    call.taking(&[TEXT, TEXT])?.returning(TEXT, |a| {
        let (text, pattern, mut memo) = (a.text(0), a.text(1), Memo::empty());
        a.collect::<StringViewArray, _>(|row| {
            let found = memo.get((pattern(row), ""), compile)?.captures(text(row));
            Ok(found.and_then(|groups| groups.get(usize::from(groups.len() > 1))).map(|group| group.as_str()))
        })
    })
}

fn with_flags(call: Call<'_>) -> Result<Call<'_>> {
    call.or_default(2, "").taking(&[TEXT, TEXT, TEXT])
}

fn test(a: &Arguments, compile: fn((&str, &str)) -> Result<Regex>) -> Result<ArrayRef> {
    let (text, pattern, option, mut memo) = (a.text(0), a.text(1), a.text(2), Memo::empty());
    a.collect::<BooleanArray, bool>(|row| Ok(Some(memo.get((pattern(row), option(row)), compile)?.is_match(text(row)))))
}

fn replace(a: &Arguments) -> Result<ArrayRef> {
    let (text, pattern, replacement, flags, mut memo) = (a.text(0), a.text(1), a.text(2), a.text(3), Memo::empty());
    a.write(|row, out| {
        let text = text(row);
        let regex = memo
            .get((pattern(row), flags(row)), |(pattern, flags)| compile((pattern, flags.replace('g', "").as_str())))?;
        let mut copied = 0;
        for groups in matches(regex, text).take(if flags(row).contains('g') { usize::MAX } else { 1 }) {
            out.push_str(&text[copied..groups.get_match().start()]);
            expand(replacement(row), &groups, out);
            copied = groups.get_match().end();
        }
        out.push_str(&text[copied..]);
        Ok(())
    })
}

/// Fills in `\1` to `\9`, and `\&` for the whole match.
fn expand(replacement: &str, groups: &Captures, out: &mut String) {
    let group = |index: u8| groups.get(index.into()).map_or("", |group| group.as_str());
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        match chars.next_if(|next| c == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
            Some(digit @ '1'..='9') => out.push_str(group(digit as u8 - b'0')),
            Some('&') => out.push_str(group(0)),
            _ => out.push(c),
        }
    }
}

fn first_match(a: &Arguments) -> Result<ArrayRef> {
    let (text, pattern, flags, mut memo) = (a.text(0), a.text(1), a.text(2), Memo::empty());
    a.write_lists(a.nulls(), |row, list| {
        let Some(groups) = memo.get((pattern(row), flags(row)), compile)?.captures(text(row)) else { return Ok(false) };
        for group in groups.iter().skip(usize::from(groups.len() > 1)) {
            list.append_option(group.map(|group| group.as_str()));
        }
        Ok(true)
    })
}

fn split(a: &Arguments) -> Result<ArrayRef> {
    let (text, pattern, flags, mut memo) = (a.text(0), a.text(1), a.text(2), Memo::empty());
    a.write_lists(a.nulls(), |row, list| {
        let (text, mut start) = (text(row), 0);
        for found in memo.get((pattern(row), flags(row)), compile)?.find_iter(text) {
            // An empty match at either end, or just after another match, splits nothing.
            if found.start() < text.len() && found.end() > start {
                list.append_value(&text[start..found.start()]);
                start = found.end();
            }
        }
        list.append_value(&text[start..]);
        Ok(true)
    })
}

/// Unlike the crate's own iterator, and like PostgreSQL, this finds an empty match just after another match.
fn matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = Captures<'t>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let groups = regex.captures_at(text, next?)?;
        let (found, end) = (groups.get_match(), groups.get_match().end());
        next = if found.is_empty() { text[end..].chars().next().map(|c| end + c.len_utf8()) } else { Some(end) };
        Some(groups)
    })
}

fn compile((pattern, flags): (&str, &str)) -> Result<Regex> {
    let mut builder = RegexBuilder::new(&translate(pattern)?);
    builder.dot_matches_new_line(true);
    for flag in flags.chars() {
        if !matches!(flag, 'i' | 'c') {
            return Err(Error::unsupported(format_args!("regular expression option \"{flag}\"")));
        }
        builder.case_insensitive(flag == 'i');
    }
    // The last line of the crate's message is the reason; those before it draw the rewritten pattern.
    builder
        .build()
        .map_err(|error| invalid(error.to_string().lines().last().unwrap_or("").trim_start_matches("error: ")))
}

fn translate(pattern: &str) -> Result<String> {
    let mut out = String::new();
    let mut chars = pattern.chars().peekable();
    let mut in_brackets = false;
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next().ok_or_else(|| invalid("invalid escape \\ sequence"))? {
                'd' => out.push_str("[0-9]"),
                'D' => out.push_str("[^0-9]"),
                'y' => out.push_str(r"\b"),
                'Y' => out.push_str(r"\B"),
                'm' => out.push_str(r"\b{start}"),
                'M' => out.push_str(r"\b{end}"),
                'Z' => out.push_str(r"\z"),
                'b' => out.push('\x08'),
                'B' => out.push_str(r"\\"),
                c @ ('A' | 's' | 'S' | 'w' | 'W' | 'a' | 'f' | 'n' | 'r' | 't' | 'v' | 'u' | 'U' | 'x') => {
                    out.extend(['\\', c])
                }
                c if c.is_ascii_alphanumeric() => return Err(invalid(&format!("escape \\{c} is not supported"))),
                c => push_literal(c, &mut out),
            },
            '[' if !in_brackets => {
                in_brackets = true;
                out.push('[');
                out.extend(chars.next_if_eq(&'^'));
                out.extend(chars.next_if_eq(&']').map(|_| r"\]"));
            }
            '[' if chars.next_if(|next| matches!(next, ':' | '.' | '=')).is_some() => {
                let name: String = chars.by_ref().take_while(|c| *c != ']').collect();
                out.push_str(character_class(&name)?);
            }
            // In brackets the crate reads these as operations on sets.
            '[' | '&' | '~' if in_brackets => push_literal(c, &mut out),
            '-' if in_brackets && out.ends_with('-') => push_literal(c, &mut out),
            '{' if !chars.peek().is_some_and(char::is_ascii_digit) => push_literal(c, &mut out),
            _ => {
                in_brackets &= c != ']';
                out.push(c);
            }
        }
    }
    Ok(out)
}

fn character_class(name: &str) -> Result<&'static str> {
    Ok(match name {
        "alpha:" => r"\p{Alphabetic}",
        "alnum:" => r"\p{Alphabetic}0-9",
        "upper:" => r"\p{Uppercase}",
        "lower:" => r"\p{Lowercase}",
        "digit:" => "0-9",
        "space:" => r"\s",
        "word:" => r"\w",
        "blank:" => "[:blank:]",
        "punct:" => "[:punct:]",
        "xdigit:" => "[:xdigit:]",
        "ascii:" => "[:ascii:]",
        "cntrl:" => r"\p{Cc}",
        "print:" => r"\P{Cc}",
        _ => return Err(invalid("invalid character class")),
    })
}

/// Compiles a pattern of SIMILAR TO.
fn similar((pattern, escape): (&str, &str)) -> Result<Regex> {
    if escape.chars().nth(1).is_some() {
        return Err(Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, "invalid escape string"));
    }
    let mut out = String::new();
    let mut chars = pattern.chars();
    let mut in_brackets = false;
    while let Some(c) = chars.next() {
        match c {
            _ if escape.starts_with(c) => {
                out.extend(chars.next().filter(|c| *c != '"').into_iter().flat_map(|c| ['\\', c]))
            }
            '%' if !in_brackets => out.push_str(".*"),
            '_' if !in_brackets => out.push('.'),
            '.' | '^' | '$' if !in_brackets => out.extend(['\\', c]),
            '\\' => out.push_str(r"\\"),
            _ => {
                in_brackets = c == '[' || (in_brackets && c != ']');
                out.push(c);
            }
        }
    }
    compile((&format!("^(?:{out})$"), ""))
}

fn push_literal(c: char, out: &mut String) {
    out.push_str(&regex::escape(c.encode_utf8(&mut [0; 4])));
}

fn invalid(reason: &str) -> Error {
    Error::new(SqlState::INVALID_REGULAR_EXPRESSION, format!("invalid regular expression: {reason}"))
}
