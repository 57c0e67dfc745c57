//! PostgreSQL's regular expressions, rewritten for the `regex` crate. Back references and look-around are errors.
//!
//! Of the matches that start at one place, the crate takes the first that it comes to. PostgreSQL takes the longest,
//! or the shortest if the pattern begins lazily, so a second search finds where that one ends.

use std::cell::OnceCell;
use std::ops::Range;

use regex::Regex;
use regex_syntax::ast::parse::Parser;

use super::pattern_groups::{Extent, Layout, is_unambiguous};
use crate::error::{Error, Result, SqlState};

pub struct Pattern {
    first: Regex,
    /// Compiled on demand, since a test for any match has no need of it.
    exact: OnceCell<Result<Exact>>,
}

/// What it takes to find the same match as PostgreSQL.
struct Exact {
    whole: Extent,
    /// None if the crate finds the same groups.
    layout: Option<Layout>,
}

/// A match, which is group 0, and the groups within it.
pub struct Groups<'t> {
    text: &'t str,
    pub whole: Range<usize>,
    pub spans: Vec<Option<Range<usize>>>,
}

impl<'t> Groups<'t> {
    pub fn get(&self, index: usize) -> Option<&'t str> {
        self.text.get(self.spans.get(index)?.clone()?)
    }
}

#[derive(Default)]
struct Options {
    ignores_case: bool,
    /// `.` and `[^a]` do not match a newline.
    stops_at_newline: bool,
    /// `^` and `$` match at a newline.
    anchors_lines: bool,
    ignores_space: bool,
    is_literal: bool,
}

impl Pattern {
    pub fn compile((pattern, flags): (&str, &str)) -> Result<Self> {
        let options = Options::parse(flags)?;
        let modes =
            [(options.ignores_case, "(?i)"), (!options.stops_at_newline, "(?s)"), (options.anchors_lines, "(?m)")];
        let mut source: String = modes.into_iter().filter_map(|(is_on, mode)| is_on.then_some(mode)).collect();
        source += &if options.is_literal { regex::escape(pattern) } else { translate(pattern, &options)? };
        Ok(Self { first: build(&source)?, exact: OnceCell::new() })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.first.is_match(text)
    }

    /// The matches from a byte onwards. Unlike the crate's, these include an empty match just after another.
    pub fn matches<'t>(&self, text: &'t str, from: usize) -> impl Iterator<Item = Result<Groups<'t>>> {
        let mut next = Some(from);
        std::iter::from_fn(move || {
            let groups = self.groups_at(text, next?).transpose()?;
            // An error repeats, so that skipping matches cannot hide it.
            if let Ok(groups) = &groups {
                let Range { start, end } = groups.whole;
                next = if start == end { text[end..].chars().next().map(|c| end + c.len_utf8()) } else { Some(end) };
            }
            Some(groups)
        })
    }

    fn groups_at<'t>(&self, text: &'t str, from: usize) -> Result<Option<Groups<'t>>> {
        let Some(first) = self.first.captures_at(text, from) else { return Ok(None) };
        let exact = self.exact.get_or_init(|| Exact::compile(self.first.as_str())).as_ref().map_err(Error::clone)?;
        let found = first.get_match();
        let whole = found.start()..exact.whole.preferred_end(text, found.start()).unwrap_or(found.end());
        let mut spans: Vec<_> = first.iter().map(|group| group.map(|group| group.range())).collect();
        if let Some(layout) = &exact.layout {
            spans.fill(None);
            layout.locate(text, whole.clone(), &mut spans)?;
        }
        spans[0] = Some(whole.clone());
        Ok(Some(Groups { text, whole, spans }))
    }
}

impl Exact {
    fn compile(source: &str) -> Result<Self> {
        let mut body = source;
        while let Some((flags, rest)) = body.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
            && flags.chars().all(|flag| flag.is_ascii_alphabetic())
        {
            body = rest;
        }
        let modes = &source[..source.len() - body.len()];
        let tree = Parser::new().parse(body).map_err(Error::internal)?;
        let layout = if is_unambiguous(&tree) { None } else { Some(Layout::of(modes, &tree)?) };
        Ok(Self { whole: Extent::of(modes, std::slice::from_ref(&tree))?, layout })
    }
}

impl Options {
    fn parse(flags: &str) -> Result<Self> {
        let mut options = Self::default();
        for flag in flags.chars() {
            match flag {
                'i' | 'c' => options.ignores_case = flag == 'i',
                'x' | 't' => options.ignores_space = flag == 'x',
                'q' => options.is_literal = true,
                'n' | 'm' | 'p' | 'w' | 's' => {
                    options.stops_at_newline = matches!(flag, 'n' | 'm' | 'p');
                    options.anchors_lines = matches!(flag, 'n' | 'm' | 'w');
                }
                'b' | 'e' => return Err(Error::unsupported(format_args!("regular expression option \"{flag}\""))),
                _ => {
                    let message = format!("invalid regular expression option: \"{flag}\"");
                    return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
                }
            }
        }
        Ok(options)
    }
}

fn build(source: &str) -> Result<Regex> {
    // The last line of the crate's message is the reason; those before it draw the rewritten pattern.
    Regex::new(source)
        .map_err(|error| invalid(error.to_string().lines().last().unwrap_or("").trim_start_matches("error: ")))
}

fn translate(pattern: &str, options: &Options) -> Result<String> {
    let mut out = String::new();
    let mut chars = pattern.chars().peekable();
    let (mut in_brackets, mut is_nested) = (false, false);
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
                let is_negated = chars.next_if_eq(&'^').is_some();
                is_nested = is_negated && options.stops_at_newline;
                out.extend(is_negated.then_some('^'));
                out.extend(is_nested.then_some(r"\n["));
                out.extend(chars.next_if_eq(&']').map(|_| r"\]"));
            }
            '[' if chars.next_if(|next| matches!(next, ':' | '.' | '=')).is_some() => {
                let name: String = chars.by_ref().take_while(|c| *c != ']').collect();
                out.push_str(character_class(&name)?);
            }
            // In brackets the crate reads these as operations on sets.
            '[' | '&' | '~' | '^' if in_brackets => push_literal(c, &mut out),
            '-' if in_brackets && out.ends_with('-') => push_literal(c, &mut out),
            '{' if !chars.peek().is_some_and(char::is_ascii_digit) => push_literal(c, &mut out),
            ']' if in_brackets => {
                in_brackets = false;
                out.push_str(if is_nested { "]]" } else { "]" });
            }
            '#' if options.ignores_space && !in_brackets => _ = chars.find(|c| *c == '\n'),
            _ if options.ignores_space && !in_brackets && c.is_whitespace() => {}
            _ => out.push(c),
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
pub fn similar((pattern, escape): (&str, &str)) -> Result<Pattern> {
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
    Pattern::compile((&format!("^(?:{out})$"), ""))
}

fn push_literal(c: char, out: &mut String) {
    out.push_str(&regex::escape(c.encode_utf8(&mut [0; 4])));
}

pub fn invalid(reason: &str) -> Error {
    Error::new(SqlState::INVALID_REGULAR_EXPRESSION, format!("invalid regular expression: {reason}"))
}
