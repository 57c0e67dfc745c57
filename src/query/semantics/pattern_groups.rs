//! Shares a match out among a pattern's groups as PostgreSQL does.
//!
//! The `regex` crate keeps the first way to match that it comes to. PostgreSQL goes from left to right, and gives each
//! part the longest text, or the shortest if the part is lazy, that still lets the rest match.

use std::ops::Range;

use itertools::Itertools;
use regex_automata::{Anchored, Input, MatchKind, meta};
use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange};

use super::pattern::invalid;
use crate::error::{Error, Result};

/// A pattern, or a part of one, that can tell where its matches end.
pub struct Extent {
    every_end: meta::Regex,
    is_greedy: bool,
}

/// Where the groups are within a pattern.
pub enum Layout {
    NoGroups,
    Group(usize, Box<Layout>),
    /// Each part, with all that follows it.
    Sequence(Vec<(Extent, Layout, Extent)>),
    Choice(Vec<(Extent, Layout)>),
    Rounds(Box<Rounds>),
}

/// A repetition that may have no rounds. Its groups are those of the last.
pub struct Rounds {
    one: Extent,
    others: Extent,
    most: Option<u32>,
    layout: Layout,
}

impl Extent {
    /// `modes` are the flags of the whole pattern, such as `(?i)`.
    pub fn of(modes: &str, parts: &[Ast]) -> Result<Self> {
        Self::new(modes, &parts.iter().join(""), parts.iter().find_map(greediness).unwrap_or(true))
    }

    fn new(modes: &str, source: &str, is_greedy: bool) -> Result<Self> {
        let config = meta::Config::new().match_kind(MatchKind::All);
        let every_end = meta::Regex::builder().configure(config).build(&format!("{modes}{source}"));
        Ok(Self { every_end: every_end.map_err(|_| invalid("regular expression is too complex"))?, is_greedy })
    }

    /// The end of the match that PostgreSQL takes of those that begin at `start`.
    pub fn preferred_end(&self, text: &str, start: usize) -> Option<usize> {
        self.end(Input::new(text).range(start..).earliest(!self.is_greedy))
    }

    fn end(&self, input: Input<'_>) -> Option<usize> {
        self.every_end.search_half(&input.anchored(Anchored::Yes)).map(|half| half.offset())
    }

    fn fills(&self, text: &str, start: usize, end: usize) -> bool {
        self.end(Input::new(text).range(start..end)) == Some(end)
    }

    /// Where this part ends, no sooner than `least`, so that `rest` fills what is left of `span`.
    fn split(&self, rest: &Self, text: &str, span: Range<usize>, least: usize) -> Result<usize> {
        let longest = self.end(Input::new(text).range(span.clone())).ok_or_else(ambiguous)?;
        let fits = |at: &usize| {
            text.is_char_boundary(*at) && rest.fills(text, *at, span.end) && self.fills(text, span.start, *at)
        };
        let mut ends = least..=longest;
        let end = if self.is_greedy { ends.rfind(fits) } else { ends.find(fits) };
        end.ok_or_else(ambiguous)
    }
}

impl Layout {
    pub fn of(modes: &str, tree: &Ast) -> Result<Self> {
        let extent = |part: &Ast| Extent::of(modes, std::slice::from_ref(part));
        Ok(match tree {
            _ if !has_groups(tree) => Self::NoGroups,
            Ast::Group(group) => match group.capture_index() {
                Some(index) => Self::Group(index as usize, Box::new(Self::of(modes, &group.ast)?)),
                None => Self::of(modes, &group.ast)?,
            },
            Ast::Alternation(choice) => {
                let mut branches = Vec::new();
                for branch in &choice.asts {
                    branches.push((extent(branch)?, Self::of(modes, branch)?));
                }
                Self::Choice(branches)
            }
            Ast::Concat(sequence) => {
                let (mut parts, mut rest) = (Vec::new(), sequence.asts.as_slice());
                while rest.iter().any(has_groups) {
                    let (part, after) = rest.split_at(plain_run(rest).max(1));
                    parts.push((Extent::of(modes, part)?, Self::of(modes, &part[0])?, Extent::of(modes, after)?));
                    rest = after;
                }
                Self::Sequence(parts)
            }
            Ast::Repetition(repetition) => {
                let body: &Ast = &repetition.ast;
                let (one, layout) = (extent(body)?, Self::of(modes, body)?);
                let (least, most) = bounds(&repetition.op.kind);
                let fewer = most.map_or_else(String::new, |most| most.saturating_sub(1).to_string());
                let others = format!("(?:{body}){{{},{fewer}}}", least.saturating_sub(1));
                let others = Extent::new(modes, &others, greediness(tree).unwrap_or(true))?;
                if least == 0 {
                    Self::Rounds(Box::new(Rounds { one, others, most, layout }))
                } else {
                    Self::Sequence(vec![
                        (others, Self::NoGroups, extent(body)?),
                        (one, layout, Extent::of(modes, &[])?),
                    ])
                }
            }
            _ => Self::NoGroups,
        })
    }

    /// Records the groups, given that this part matches exactly `span`.
    pub fn locate(&self, text: &str, span: Range<usize>, groups: &mut [Option<Range<usize>>]) -> Result<()> {
        let Range { mut start, end } = span;
        match self {
            Self::NoGroups => Ok(()),
            Self::Group(index, inner) => {
                groups[*index] = Some(start..end);
                inner.locate(text, start..end, groups)
            }
            Self::Choice(branches) => {
                let taken = branches.iter().find(|(branch, _)| branch.fills(text, start, end));
                taken.ok_or_else(ambiguous)?.1.locate(text, start..end, groups)
            }
            Self::Sequence(parts) => {
                for (part, layout, rest) in parts {
                    let next = part.split(rest, text, start..end, start)?;
                    layout.locate(text, start..next, groups)?;
                    start = next;
                }
                Ok(())
            }
            Self::Rounds(rounds) => match rounds.last_round(text, start, end)? {
                Some(last) => rounds.layout.locate(text, last..end, groups),
                None => Ok(()),
            },
        }
    }
}

impl Rounds {
    fn last_round(&self, text: &str, mut start: usize, end: usize) -> Result<Option<usize>> {
        if start == end {
            let has_round = self.most != Some(0) && self.one.is_greedy && self.one.fills(text, start, end);
            return Ok(has_round.then_some(start));
        }
        for _ in 0..self.most.unwrap_or(u32::MAX) {
            let next = self.one.split(&self.others, text, start..end, start + 1)?;
            if next == end {
                return Ok(Some(start));
            }
            start = next;
        }
        Err(ambiguous())
    }
}

/// Whether the crate finds the same groups: it does when the only choice is how many single characters to take.
pub fn is_unambiguous(tree: &Ast) -> bool {
    match tree {
        Ast::Alternation(_) => false,
        Ast::Repetition(repetition) => repetition.greedy && !matches!(*repetition.ast, Ast::Group(_)),
        Ast::Group(group) => is_unambiguous(&group.ast),
        Ast::Concat(parts) => parts.asts.iter().all(is_unambiguous),
        _ => true,
    }
}

/// How many parts at the start count as one: those with no groups that agree on being greedy or lazy.
fn plain_run(parts: &[Ast]) -> usize {
    let mut agreed = None;
    let mut agrees = |part: &Ast| greediness(part).is_none_or(|own| *agreed.get_or_insert(own) == own);
    parts.iter().take_while(|part| !has_groups(part) && agrees(part)).count()
}

fn has_groups(tree: &Ast) -> bool {
    match tree {
        Ast::Group(group) => group.is_capturing() || has_groups(&group.ast),
        Ast::Repetition(repetition) => has_groups(&repetition.ast),
        Ast::Alternation(choice) => choice.asts.iter().any(has_groups),
        Ast::Concat(parts) => parts.asts.iter().any(has_groups),
        _ => false,
    }
}

/// The first part of a pattern that has a choice of lengths decides for the whole.
fn greediness(tree: &Ast) -> Option<bool> {
    match tree {
        Ast::Alternation(_) => Some(true),
        Ast::Repetition(repetition) => match repetition.op.kind {
            RepetitionKind::Range(RepetitionRange::Exactly(_)) => greediness(&repetition.ast),
            _ => Some(repetition.greedy),
        },
        Ast::Group(group) => greediness(&group.ast),
        Ast::Concat(parts) => parts.asts.iter().find_map(greediness),
        _ => None,
    }
}

fn bounds(kind: &RepetitionKind) -> (u32, Option<u32>) {
    match *kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(RepetitionRange::AtLeast(least)) => (least, None),
        RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => (least, Some(most)),
    }
}

fn ambiguous() -> Error {
    Error::unsupported("a regular expression whose groups can repeat in this many ways")
}
