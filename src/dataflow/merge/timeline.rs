//! Settles one key of a merge. Rows are named by their place in a batch that is sorted by key, sequence and origin.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::row::Rows;
use itertools::Itertools;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Stored,
    /// A mark of a row that said the same as the stored row before it.
    Unchanged,
    /// A mark of a delete.
    Deleted,
    Upsert,
    Delete,
}

impl Origin {
    pub const ALL: [Self; 5] = [Self::Stored, Self::Unchanged, Self::Deleted, Self::Upsert, Self::Delete];

    fn is_incoming(self) -> bool {
        matches!(self, Self::Upsert | Self::Delete)
    }
}

/// Who wins when a row of the step has the sequence of an earlier event, and other values.
#[derive(Clone, Copy)]
pub enum Ties {
    Refused,
    /// The step or its file has changed, so the row is a correction.
    Incoming,
    /// A volatile function makes the same event look different each time.
    Stored,
}

/// A row to write, put together from the rows at these places.
pub struct Written {
    pub values: usize,
    /// For the columns that the step does not fill.
    pub rest: usize,
    /// For the keys, the sequence and `valid_from`.
    pub event: usize,
    /// The event that ends it.
    pub until: Option<usize>,
}

#[derive(Default)]
pub struct Changes {
    pub removed: Vec<usize>,
    pub written: Vec<Written>,
    pub unmarked: Vec<usize>,
    /// Each with whether it deletes.
    pub marked: Vec<(usize, bool)>,
}

/// The place of a row that ties with another and differs from it.
pub struct Tie(pub usize);

pub struct Timelines {
    pub origins: Vec<Origin>,
    /// `None` where there are no such columns.
    pub sequence: Option<Rows>,
    pub values: Option<Rows>,
    /// `valid_from` and `valid_to`, and a NULL to compare them with.
    pub period: Option<[Rows; 3]>,
    pub ties: Ties,
    pub changes: Changes,
}

#[derive(Clone, Copy)]
struct Event {
    row: usize,
    /// The row that has its values, unless it deletes.
    values: Option<usize>,
}

impl Timelines {
    pub fn settle(&mut self, key: Range<usize>) -> Result<(), Tie> {
        if self.period.is_some() && self.sequence.is_some() { self.history(key) } else { self.latest(key) }
    }

    fn order(&self, one: usize, other: usize) -> Ordering {
        self.sequence.as_ref().map_or(Ordering::Equal, |rows| rows.row(one).cmp(&rows.row(other)))
    }

    fn same_values(&self, one: usize, other: usize) -> bool {
        self.values.as_ref().is_none_or(|rows| rows.row(one) == rows.row(other))
    }

    fn agree(&self, one: Event, other: Event) -> bool {
        match (one.values, other.values) {
            (Some(one), Some(other)) => self.same_values(one, other),
            (one, other) => one == other,
        }
    }

    fn event(&self, row: usize) -> Event {
        Event { row, values: matches!(self.origins[row], Origin::Stored | Origin::Upsert).then_some(row) }
    }

    /// The last of the step's rows among `rows`.
    fn winner(&self, rows: Range<usize>) -> Result<Option<Event>, Tie> {
        let mut incoming = rows.rev().filter(|&row| self.origins[row].is_incoming());
        let Some(last) = incoming.next() else { return Ok(None) };
        let mut tied = incoming.take_while(|&row| self.order(row, last).is_eq());
        if tied.any(|row| !self.same_values(row, last)) { Err(Tie(last)) } else { Ok(Some(self.event(last))) }
    }

    fn overrules(&self, incoming: Event, earlier: Event) -> Result<bool, Tie> {
        match (self.order(incoming.row, earlier.row), self.ties) {
            (order @ (Ordering::Less | Ordering::Greater), _) => Ok(order.is_gt()),
            _ if self.agree(incoming, earlier) => Ok(false),
            _ if self.sequence.is_none() => Ok(true),
            (_, Ties::Refused) => Err(Tie(incoming.row)),
            (_, ties) => Ok(matches!(ties, Ties::Incoming)),
        }
    }

    fn forget(&mut self, row: usize) {
        match self.origins[row] {
            Origin::Stored => self.changes.removed.push(row),
            Origin::Unchanged | Origin::Deleted => self.changes.unmarked.push(row),
            Origin::Upsert | Origin::Delete => {}
        }
    }

    /// Only the last event counts. A user's table may hold a key more than once.
    fn latest(&mut self, key: Range<usize>) -> Result<(), Tie> {
        let Some(winner) = self.winner(key.clone())? else { return Ok(()) };
        if let Some(mark) = key.clone().find(|&row| self.origins[row] == Origin::Deleted) {
            if !self.overrules(winner, self.event(mark))? {
                return Ok(());
            }
            self.forget(mark);
        }
        let (mut is_new, mut is_last) = (true, true);
        for stored in key {
            if self.origins[stored] != Origin::Stored {
                continue;
            }
            is_new = false;
            if !self.overrules(winner, self.event(stored))? {
                is_last = false;
                continue;
            }
            self.forget(stored);
            let closed = Written { values: stored, rest: stored, event: stored, until: Some(winner.row) };
            let written = winner.values.map(|values| Written { values, rest: stored, event: winner.row, until: None });
            self.changes.written.extend(self.period.is_some().then_some(closed).into_iter().chain(written));
        }
        match winner.values {
            Some(values) if is_new => {
                self.changes.written.push(Written { values, rest: values, event: values, until: None })
            }
            None if is_last && self.sequence.is_some() => self.changes.marked.push((winner.row, true)),
            _ => {}
        }
        Ok(())
    }

    /// Every event counts, and each version lasts until the next that differs.
    fn history(&mut self, key: Range<usize>) -> Result<(), Tie> {
        let mut open: Option<Event> = None;
        for event in self.events(key)? {
            let continues = open.is_some_and(|open| self.agree(open, event));
            if let Some(ended) = open.take_if(|_| !continues) {
                self.version(ended, Some(event.row));
            }
            if !continues && event.values.is_some() {
                open = Some(event);
            } else if !matches!(self.origins[event.row], Origin::Unchanged | Origin::Deleted) {
                self.forget(event.row);
                self.changes.marked.push((event.row, !continues));
            }
        }
        open.into_iter().for_each(|current| self.version(current, None));
        Ok(())
    }

    /// One for each value of the sequence.
    fn events(&mut self, key: Range<usize>) -> Result<Vec<Event>, Tie> {
        let starts = key.clone().filter(|&row| row == key.start || self.order(row - 1, row).is_ne());
        let moments = starts.chain([key.end]).tuple_windows().map(|(start, end)| start..end).collect_vec();
        let (mut events, mut in_effect) = (Vec::new(), None);
        for moment in moments {
            let first = moment.start;
            let earlier = match self.origins[first] {
                Origin::Stored => Some(self.event(*in_effect.insert(first))),
                Origin::Unchanged => in_effect.map(|values| Event { row: first, values: Some(values) }),
                Origin::Deleted => Some(self.event(first)),
                Origin::Upsert | Origin::Delete => None,
            };
            events.extend(match (earlier, self.winner(moment)?) {
                (Some(earlier), Some(incoming)) if self.overrules(incoming, earlier)? => {
                    self.forget(earlier.row);
                    Some(incoming)
                }
                (earlier, incoming) => earlier.or(incoming),
            });
        }
        Ok(events)
    }

    fn version(&mut self, event: Event, until: Option<usize>) {
        let ends_there =
            |[from, to, null]: &[Rows; 3]| to.row(event.row) == until.map_or(null.row(0), |row| from.row(row));
        if self.origins[event.row] == Origin::Stored && self.period.as_ref().is_some_and(ends_there) {
            return;
        }
        self.forget(event.row);
        self.changes.written.extend(event.values.map(|values| Written {
            values,
            rest: values,
            event: event.row,
            until,
        }));
    }
}
