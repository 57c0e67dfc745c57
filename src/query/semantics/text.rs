//! String functions. Positions and lengths count characters, from 1.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, StringViewArray};
use arrow::datatypes::DataType::{Binary, Int32, Int64};
use datafusion::functions::{crypto, string, unicode};
use datafusion::logical_expr::ScalarUDF;

use super::Typed;
use super::arguments::Arguments;
use super::call::{Call, Table};
use super::operators::Arithmetic;
use super::regexp;
use crate::error::{Error, Result, SqlState};
use crate::types::{self, TEXT, Zone};

/// The most that one call may make of a short argument.
const MAX_BYTES: usize = 1 << 28;

pub const FUNCTIONS: Table = &[
    ("lower", |c| c.taking(&[TEXT])?.returning(TEXT, |a| change_case(a, str::make_ascii_lowercase, lower))),
    ("upper", |c| c.taking(&[TEXT])?.returning(TEXT, |a| change_case(a, str::make_ascii_uppercase, upper))),
    ("initcap", |c| c.taking(&[TEXT])?.returning(TEXT, initcap)),
    ("reverse", |c| c.taking(&[TEXT])?.engine(unicode::reverse())),
    ("ascii", |c| c.taking(&[TEXT])?.engine(string::ascii())),
    ("length char_length character_length", |c| length(c, unicode::character_length())),
    ("octet_length", |c| length(c, string::octet_length())),
    ("bit_length", |c| {
        let semantics = c.semantics;
        semantics.arithmetic(length(c, string::octet_length())?, Arithmetic::Multiply, Typed::number("8")?)
    }),
    ("left", |c| c.taking(&[TEXT, Int64])?.engine(unicode::left())),
    ("right", |c| c.taking(&[TEXT, Int64])?.engine(unicode::right())),
    ("strpos", |c| c.taking(&[TEXT, TEXT])?.engine(unicode::strpos())),
    ("starts_with", |c| c.taking(&[TEXT, TEXT])?.engine(string::starts_with())),
    ("btrim trim", |c| c.or_default(1, " ").taking(&[TEXT, TEXT])?.engine(string::btrim())),
    ("ltrim", |c| c.or_default(1, " ").taking(&[TEXT, TEXT])?.engine(string::ltrim())),
    ("rtrim", |c| c.or_default(1, " ").taking(&[TEXT, TEXT])?.engine(string::rtrim())),
    ("md5", |c| {
        let input = if c.type_of(0)? == Binary { Binary } else { TEXT };
        c.taking(&[input])?.engine(crypto::md5())
    }),
    ("sha256", |c| c.taking(&[Binary])?.engine(crypto::sha256())),
    ("sha512", |c| c.taking(&[Binary])?.engine(crypto::sha512())),
    ("substring substr", substring),
    ("overlay", overlay),
    ("lpad", |c| c.or_default(2, " ").taking(&[TEXT, Int32, TEXT])?.returning(TEXT, |a| pad(a, true))),
    ("rpad", |c| c.or_default(2, " ").taking(&[TEXT, Int32, TEXT])?.returning(TEXT, |a| pad(a, false))),
    ("repeat", |c| c.taking(&[TEXT, Int32])?.returning(TEXT, repeat)),
    ("replace", |c| c.taking(&[TEXT, TEXT, TEXT])?.returning(TEXT, replace)),
    ("translate", |c| c.taking(&[TEXT, TEXT, TEXT])?.returning(TEXT, translate)),
    ("split_part", |c| c.taking(&[TEXT, TEXT, Int32])?.returning(TEXT, split_part)),
    ("chr", |c| c.taking(&[Int32])?.returning(TEXT, chr)),
    ("concat", |mut c| {
        c.arg(0)?;
        c.args.insert(0, Typed::string(""));
        concat_with_separator(c)
    }),
    ("concat_ws", concat_with_separator),
];

/// `||`, which casts the other side if one side is text.
pub fn concatenate(call: Call) -> Result<Typed> {
    if call.args.iter().any(|arg| arg.data_type == Binary) {
        return call.taking(&[Binary, Binary])?.returning(Binary, |a| {
            let bytes =
                |argument: usize, row: usize| a.arrays[argument].as_binary::<i32>().value(a.position(argument)(row));
            a.collect::<BinaryArray, _>(|row| Ok(Some([bytes(0, row), bytes(1, row)].concat())))
        });
    }
    if call.args.iter().all(|arg| arg.data_type != TEXT) {
        return Err(call.undefined());
    }
    call.converting([TEXT, TEXT].iter())?.returning(TEXT, |a| {
        let (left, right) = (a.text(0), a.text(1));
        a.write(|row, out| {
            out.extend([left(row), right(row)]);
            Ok(())
        })
    })
}

/// Values as a client is shown them, which differs from a cast to text only for booleans.
pub fn shown(values: &ArrayRef, zone: Zone) -> Result<StringViewArray> {
    Ok(match values.as_boolean_opt() {
        Some(values) => values.iter().map(|value| value.map(|value| if value { "t" } else { "f" })).collect(),
        None => types::cast(values, &TEXT, zone)?.as_string_view().clone(),
    })
}

/// Appends the parts that are not NULL, with the separator between them.
pub fn join<'a>(parts: impl Iterator<Item = Option<&'a str>>, separator: &str, out: &mut String) {
    for (index, part) in parts.flatten().enumerate() {
        out.extend([if index == 0 { "" } else { separator }, part]);
    }
}

/// Splits after this many characters, or at the nearer end if there is no such place.
pub fn split_at(text: &str, characters: i64) -> (&str, &str) {
    let end = text.char_indices().nth(characters.max(0) as usize);
    text.split_at(end.map_or(text.len(), |(index, _)| index))
}

fn length(call: Call, of_text: Arc<ScalarUDF>) -> Result<Typed> {
    if call.type_of(0)? != Binary {
        return call.taking(&[TEXT])?.engine(of_text);
    }
    call.taking(&[Binary])?.returning(Int32, |a| {
        let values = a.arrays[0].as_binary::<i32>();
        a.map::<i32>(|row| Ok(values.value_length(row)))
    })
}

fn substring(call: Call) -> Result<Typed> {
    if call.name == "substring" && call.args.iter().all(|arg| arg.data_type == TEXT) {
        return regexp::substring(call);
    }
    let call = if call.args.len() == 2 { call.taking(&[TEXT, Int32]) } else { call.taking(&[TEXT, Int32, Int32]) }?;
    call.returning(TEXT, |a| {
        let (text, start) = (a.text(0), a.values::<i32>(1));
        let count = (a.arrays.len() == 3).then(|| a.values::<i32>(2));
        a.write(|row, out| {
            let skipped = i64::from(start(row)) - 1;
            let rest = split_at(text(row), skipped).1;
            out.push_str(match count.as_ref().map(|count| count(row)) {
                Some(..0) => return Err(negative_length()),
                Some(count) => split_at(rest, i64::from(count) + skipped.min(0)).0,
                None => rest,
            });
            Ok(())
        })
    })
}

fn overlay(mut call: Call) -> Result<Typed> {
    if call.args.len() == 3 {
        let length = call.semantics.function("length", vec![call.arg(1)?.clone()])?;
        call.args.push(length);
    }
    call.taking(&[TEXT, TEXT, Int32, Int32])?.returning(TEXT, |a| {
        let (text, new, start, count) = (a.text(0), a.text(1), a.values::<i32>(2), a.values::<i32>(3));
        a.write(|row, out| {
            let kept = i64::from(start(row)) - 1;
            if kept < 0 {
                return Err(negative_length());
            }
            out.extend([split_at(text(row), kept).0, new(row), split_at(text(row), kept + i64::from(count(row))).1]);
            Ok(())
        })
    })
}

fn pad(a: &Arguments, on_left: bool) -> Result<ArrayRef> {
    let (text, length, fill) = (a.text(0), a.values::<i32>(1), a.text(2));
    a.write(|row, out| {
        let kept = split_at(text(row), length(row).into()).0;
        let missing = check_size(length(row).max(0) as usize)? - kept.chars().count();
        let (before, after) = if on_left { ("", kept) } else { (kept, "") };
        out.push_str(before);
        out.extend(fill(row).chars().cycle().take(missing));
        out.push_str(after);
        Ok(())
    })
}

fn repeat(a: &Arguments) -> Result<ArrayRef> {
    let (text, count) = (a.text(0), a.values::<i32>(1));
    a.collect::<StringViewArray, _>(|row| {
        let count = count(row).max(0) as usize;
        check_size(text(row).len() * count).map(|_| Some(text(row).repeat(count)))
    })
}

fn replace(a: &Arguments) -> Result<ArrayRef> {
    let (text, from, to) = (a.text(0), a.text(1), a.text(2));
    a.write(|row, out| {
        join(split(text(row), from(row)).map(Some), to(row), out);
        Ok(())
    })
}

fn translate(a: &Arguments) -> Result<ArrayRef> {
    let (text, from, to) = (a.text(0), a.text(1), a.text(2));
    a.write(|row, out| {
        let position = |c: char| from(row).chars().position(|listed| listed == c);
        out.extend(text(row).chars().filter_map(|c| position(c).map_or(Some(c), |index| to(row).chars().nth(index))));
        Ok(())
    })
}

fn split_part(a: &Arguments) -> Result<ArrayRef> {
    let (text, separator, field) = (a.text(0), a.text(1), a.values::<i32>(2));
    a.collect::<StringViewArray, _>(|row| {
        let parts = || split(text(row), separator(row));
        let index = match field(row) {
            0 => return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "field position must not be zero")),
            field @ 1.. => Some(field as usize - 1),
            from_end => parts().count().checked_sub(from_end.unsigned_abs() as usize),
        };
        Ok(Some(index.and_then(|index| parts().nth(index)).unwrap_or("")))
    })
}

/// An empty separator splits nothing.
pub fn split<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator)
}

fn chr(a: &Arguments) -> Result<ArrayRef> {
    let code = a.values::<i32>(0);
    a.write(|row, out| {
        let refuse =
            || Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, format!("requested character not valid: {}", code(row)));
        out.push(char::from_u32(code(row) as u32).filter(|c| *c != '\0').ok_or_else(refuse)?);
        Ok(())
    })
}

/// Takes a text, and then values of any types.
pub fn with_any_values(call: Call<'_>) -> Result<Call<'_>> {
    let values = call.args.iter().skip(1).map(|arg| arg.data_type.clone());
    let parameters: Vec<_> = std::iter::once(TEXT).chain(values).collect();
    call.taking(&parameters)
}

/// The arguments after the first, as a client is shown them.
pub fn shown_values(a: &Arguments) -> Result<Arguments> {
    let values = a.arrays[1..].iter().map(|values| shown(values, a.zone).map(|shown| Arc::new(shown) as ArrayRef));
    Ok(Arguments { arrays: values.collect::<Result<_>>()?, returns: TEXT, ..*a })
}

fn concat_with_separator(call: Call) -> Result<Typed> {
    call.arg(1)?;
    with_any_values(call)?.returning(TEXT, |a| {
        let (separator, parts) = (a.text(0), shown_values(a)?);
        let parts: Vec<_> = (0..parts.arrays.len()).map(|part| parts.nullable_text(part)).collect();
        a.write_unless(a.nulls_of(0), |row, out| {
            join(parts.iter().map(|part| part(row)), separator(row), out);
            Ok(())
        })
    })
}

/// One character becomes one character, whatever stands around it.
fn change_case(a: &Arguments, of_ascii: fn(&mut str), of_any: fn(char) -> char) -> Result<ArrayRef> {
    let text = a.text(0);
    a.write(|row, out| {
        if text(row).is_ascii() {
            out.push_str(text(row));
            of_ascii(out.as_mut_str());
        } else {
            out.extend(text(row).chars().map(of_any));
        }
        Ok(())
    })
}

fn initcap(a: &Arguments) -> Result<ArrayRef> {
    let text = a.text(0);
    a.write(|row, out| {
        let mut in_word = false;
        for c in text(row).chars() {
            out.push(if in_word { lower(c) } else { upper(c) });
            in_word = c.is_alphabetic() || c.is_ascii_digit();
        }
        Ok(())
    })
}

/// `ß`, whose capital is two letters, stays as it is.
fn upper(c: char) -> char {
    let mut capitals = c.to_uppercase();
    if capitals.len() == 1 { capitals.next().unwrap_or(c) } else { c }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub fn check_size(bytes: usize) -> Result<usize> {
    if bytes > MAX_BYTES {
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "requested length too large"));
    }
    Ok(bytes)
}

fn negative_length() -> Error {
    Error::new(SqlState::SUBSTRING_ERROR, "negative substring length not allowed")
}
