//! The functions that search, replace and split by a regular expression.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, StringViewArray};
use arrow::datatypes::DataType::{Boolean, Int32};

use super::Typed;
use super::arguments::{Arguments, Memo};
use super::call::{Call, Table};
use super::pattern::{self, Groups, Pattern};
use super::text::split_at;
use crate::error::{Error, Result, SqlState};
use crate::types::{self, TEXT};

pub const FUNCTIONS: Table = &[
    ("regexp_like", is_match),
    ("similar_to", |c| {
        c.or_default(2, "\\").taking(&[TEXT, TEXT, TEXT])?.returning(Boolean, |a| test(a, pattern::similar))
    }),
    ("regexp_replace", replace),
    ("regexp_match", |c| with_flags(c)?.returning(types::list_of(TEXT), first_match)),
    ("regexp_split_to_array", |c| with_flags(c)?.returning(types::list_of(TEXT), split)),
    ("regexp_count", |c| {
        c.or_default(2, 1_i32).or_default(3, "").taking(&[TEXT, TEXT, Int32, TEXT])?.returning(Int32, count)
    }),
    ("regexp_substr", |c| {
        let c = c.or_default(2, 1_i32).or_default(3, 1_i32).or_default(4, "").or_default(5, 0_i32);
        c.taking(&[TEXT, TEXT, Int32, Int32, TEXT, Int32])?.returning(TEXT, |a| {
            let (text, mut find) = (a.text(0), nth_match(a, 4));
            a.collect::<StringViewArray, _>(|row| Ok(find(row)?.map(|found| &text(row)[found])))
        })
    }),
    ("regexp_instr", |c| {
        let c = c.or_default(2, 1_i32).or_default(3, 1_i32).or_default(4, 0_i32).or_default(5, "").or_default(6, 0_i32);
        c.taking(&[TEXT, TEXT, Int32, Int32, Int32, TEXT, Int32])?.returning(Int32, position)
    }),
];

/// Takes the text, the pattern and the flags.
pub fn is_match(call: Call) -> Result<Typed> {
    with_flags(call)?.returning(Boolean, |a| test(a, Pattern::compile))
}

/// The first group if the pattern has one, and otherwise the whole match.
pub fn substring(call: Call) -> Result<Typed> {
    call.taking(&[TEXT, TEXT])?.returning(TEXT, |a| {
        let (text, pattern, mut memo) = (a.text(0), a.text(1), Memo::empty());
        a.collect::<StringViewArray, _>(|row| {
            let found = memo.get((pattern(row), ""), Pattern::compile)?.matches(text(row), 0).next().transpose()?;
            Ok(found.and_then(|groups| groups.get(usize::from(groups.spans.len() > 1))))
        })
    })
}

fn with_flags(call: Call<'_>) -> Result<Call<'_>> {
    call.or_default(2, "").taking(&[TEXT, TEXT, TEXT])
}

fn test(a: &Arguments, compile: fn((&str, &str)) -> Result<Pattern>) -> Result<ArrayRef> {
    let (text, pattern, option, mut memo) = (a.text(0), a.text(1), a.text(2), Memo::empty());
    a.collect::<BooleanArray, bool>(|row| Ok(Some(memo.get((pattern(row), option(row)), compile)?.is_match(text(row)))))
}

/// The flags come fourth, or else after a start and the number of the match to replace, where 0 means all.
fn replace(mut call: Call) -> Result<Typed> {
    let is_numbered = call.args.len() > 4;
    if call.args.len() == 4 && !call.args[3].data_type.is_integer() {
        call.args.insert(3, Typed::number("1")?);
        call.args.insert(4, Typed::number("1")?);
    }
    if is_numbered {
        call.name = "regexp_replace_nth";
    }
    let call = call.or_default(3, 1_i32).or_default(4, 1_i32).or_default(5, "");
    call.taking(&[TEXT, TEXT, TEXT, Int32, Int32, TEXT])?.returning(TEXT, move |a| {
        let (text, pattern, replacement, flags, mut memo) = (a.text(0), a.text(1), a.text(2), a.text(5), Memo::empty());
        let (start, nth) = (a.values::<i32>(3), a.values::<i32>(4));
        a.write(|row, out| {
            let (text, mut copied) = (text(row), 0);
            let pattern = memo.get((pattern(row), flags(row)), |(pattern, flags)| {
                Pattern::compile((pattern, flags.replace('g', "").as_str()))
            })?;
            let (skipped, wanted) = match at_least(nth(row), 0, "n")? {
                nth if nth == 0 || (!is_numbered && flags(row).contains('g')) => (0, usize::MAX),
                nth => (nth - 1, 1),
            };
            for groups in matches_from(pattern, text, start(row))?.skip(skipped).take(wanted) {
                let groups = groups?;
                out.push_str(&text[copied..groups.whole.start]);
                expand(replacement(row), &groups, out);
                copied = groups.whole.end;
            }
            out.push_str(&text[copied..]);
            Ok(())
        })
    })
}

/// Fills in `\1` to `\9`, and `\&` for the whole match.
fn expand(replacement: &str, groups: &Groups, out: &mut String) {
    let group = |index: u8| groups.get(index.into()).unwrap_or("");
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
        let pattern = memo.get((pattern(row), flags(row)), Pattern::compile)?;
        let Some(groups) = pattern.matches(text(row), 0).next().transpose()? else { return Ok(false) };
        for index in usize::from(groups.spans.len() > 1)..groups.spans.len() {
            list.append_option(groups.get(index));
        }
        Ok(true)
    })
}

fn split(a: &Arguments) -> Result<ArrayRef> {
    let (text, pattern, flags, mut memo) = (a.text(0), a.text(1), a.text(2), Memo::empty());
    a.write_lists(a.nulls(), |row, list| {
        let (text, mut start) = (text(row), 0);
        for groups in memo.get((pattern(row), flags(row)), Pattern::compile)?.matches(text, 0) {
            let found = groups?.whole;
            // An empty match at either end, or just after another match, splits nothing.
            if found.start < text.len() && found.end > start {
                list.append_value(&text[start..found.start]);
                start = found.end;
            }
        }
        list.append_value(&text[start..]);
        Ok(true)
    })
}

fn count(a: &Arguments) -> Result<ArrayRef> {
    let (text, pattern, start, flags, mut memo) = (a.text(0), a.text(1), a.values::<i32>(2), a.text(3), Memo::empty());
    a.map::<i32>(|row| {
        let pattern = memo.get((pattern(row), flags(row)), Pattern::compile)?;
        matches_from(pattern, text(row), start(row))?.try_fold(0, |count, groups| groups.map(|_| count + 1))
    })
}

fn position(a: &Arguments) -> Result<ArrayRef> {
    let (text, after, mut find) = (a.text(0), a.values::<i32>(4), nth_match(a, 5));
    a.map::<i32>(|row| {
        if !matches!(after(row), 0 | 1) {
            return Err(bad_parameter("endoption", after(row)));
        }
        let byte = find(row)?.map(|found| if after(row) == 1 { found.end } else { found.start });
        Ok(byte.map_or(0, |byte| text(row)[..byte].chars().count() as i32 + 1))
    })
}

/// The arguments begin with the text, the pattern, a start and the number of a match. A group's follows the flags.
fn nth_match(a: &Arguments, flags_at: usize) -> impl FnMut(usize) -> Result<Option<Range<usize>>> {
    let (text, pattern, flags, mut memo) = (a.text(0), a.text(1), a.text(flags_at), Memo::empty());
    let (start, nth, group) = (a.values::<i32>(2), a.values::<i32>(3), a.values::<i32>(flags_at + 1));
    move |row| {
        let pattern = memo.get((pattern(row), flags(row)), Pattern::compile)?;
        let (nth, group) = (at_least(nth(row), 1, "n")?, at_least(group(row), 0, "subexpr")?);
        let found = matches_from(pattern, text(row), start(row))?.nth(nth - 1).transpose()?;
        // In a pattern without groups, the whole match counts as the first.
        Ok(found.and_then(|groups| {
            groups.spans.get(if group == 1 && groups.spans.len() == 1 { 0 } else { group })?.clone()
        }))
    }
}

/// `start` counts characters from 1.
fn matches_from<'t>(pattern: &Pattern, text: &'t str, start: i32) -> Result<impl Iterator<Item = Result<Groups<'t>>>> {
    let skipped = at_least(start, 1, "start")? - 1;
    let before = split_at(text, skipped as i64).0;
    let is_within = before.chars().count() == skipped;
    Ok(pattern.matches(text, before.len()).take_while(move |_| is_within))
}

fn at_least(value: i32, least: i32, parameter: &str) -> Result<usize> {
    if value < least { Err(bad_parameter(parameter, value)) } else { Ok(value as usize) }
}

fn bad_parameter(parameter: &str, value: i32) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value for parameter \"{parameter}\": {value}"))
}
