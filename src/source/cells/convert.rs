//! Turns the cells of a block into Arrow arrays, with one specialized loop for each column.
//!
//! Text is not copied: its views point into the block.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, PrimitiveArray, StringViewArray, make_view};
use arrow::buffer::Buffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int8Type, Int64Type,
    TimestampMicrosecondType,
};

use super::block::Block;
use super::columns::Column;
use super::date::{Moment, iso_date, starts_with_day_and_month};
use super::evidence::{Doubt, Reading, boolean, is_nested};
use super::input::Fault;
use super::number::Marks;
use super::settings::Settings;
use crate::error::{Error, Result, SqlState};
use crate::types::{self, Zone};

/// A view holds so many bytes itself.
const INLINE_BYTES: usize = 12;

/// A column that is to be read from a position in a file.
pub struct Wanted<'a> {
    pub column: &'a Column,
    pub reading: Reading,
    pub position: usize,
}

pub fn convert(block: &Block, wanted: &[Wanted], settings: &Settings) -> Result<Vec<ArrayRef>, Fault> {
    let mut builders: Vec<_> = wanted.iter().map(|wanted| builder(wanted.reading, block, settings)).collect();
    for rows in block.tiles() {
        for (builder, wanted) in builders.iter_mut().zip(wanted) {
            builder.append(wanted.position, rows.clone()).map_err(|row| wanted.unreadable(block, row))?;
        }
    }
    let built = builders.into_iter().zip(wanted);
    built.map(|(builder, wanted)| wanted.finish(builder.finish(), block, settings.zone)).collect()
}

impl Wanted<'_> {
    /// Gives the values the column's type, if it was declared.
    fn finish(&self, array: ArrayRef, block: &Block, zone: Zone) -> Result<ArrayRef, Fault> {
        let to = &self.column.data_type;
        if matches!(self.reading, Reading::Boolean) {
            return Ok(arrow::compute::cast(&array, to).map_err(Error::from)?);
        }
        if let Some(limit) = self.column.max_length
            && let Some(text) = array.as_string_view_opt()
            && let Some(row) = text.iter().position(|text| text.is_some_and(|t| t.chars().count() > limit as usize))
        {
            let message = format!("value too long for type character varying({limit})");
            return Err(self.fault(block, row, Error::new(SqlState::STRING_DATA_RIGHT_TRUNCATION, message)));
        }
        // The cast would put the month first, whatever the file means.
        if matches!(to, DataType::Date32 | DataType::Timestamp(..))
            && let Some(text) = array.as_string_view_opt()
            && let Some(row) = text.iter().position(|text| text.is_some_and(starts_with_day_and_month))
        {
            // A cell that is no date is the likelier cause, as it kept the others from settling the order.
            let is_no_date = |text: &str| Moment::parse(text.as_bytes(), None).is_none();
            if let Some(row) = text.iter().position(|text| text.is_some_and(is_no_date)) {
                return Err(self.unreadable(block, row));
            }
            let fault = self.unreadable(block, row);
            return Err(Fault { error: fault.error.detail(Doubt::DateOrder.sentence()), ..fault });
        }
        types::cast(&array, to, zone).map_err(|error| {
            let fails = |&row: &usize| types::cast(&array.slice(row, 1), to, zone).is_err();
            self.fault(block, (0..array.len()).find(fails).unwrap_or(0), error)
        })
    }

    fn unreadable(&self, block: &Block, row: usize) -> Fault {
        let raw = block.cells(self.position, row..row + 1).next().unwrap_or_default();
        let cell = String::from_utf8_lossy(block.dialect.unquote(raw).0);
        let message = format!("invalid input syntax for type {}: \"{cell}\"", types::name(&self.column.data_type));
        let code = match &self.column.data_type {
            DataType::Date32 | DataType::Timestamp(..) => SqlState::INVALID_DATETIME_FORMAT,
            _ => SqlState::INVALID_TEXT_REPRESENTATION,
        };
        let mut error = Error::new(code, message);
        if let Some(doubt) = self.column.doubt {
            error = error.detail(doubt.sentence());
        }
        self.fault(block, row, error)
    }

    fn fault(&self, block: &Block, row: usize, error: Error) -> Fault {
        let hint = match &self.column.data_type {
            DataType::Date32 | DataType::Timestamp(..) => "Set dateformat or nullstr, or change the column in types.",
            other if other.is_numeric() && !block.dialect.is_typed => {
                "Set nullstr, decimal_separator or thousands, or change the column in types."
            }
            _ => "Set nullstr, or change the column in types.",
        };
        let error = error.within(format_args!("column \"{}\"", self.column.name)).hint(hint);
        Fault { place: Some(block.place_of(row)), column: Some(self.position), error }
    }
}

trait Builder {
    /// Fails with the first row that does not fit.
    fn append(&mut self, position: usize, rows: Range<usize>) -> Result<(), usize>;

    fn finish(self: Box<Self>) -> ArrayRef;
}

fn builder<'a>(reading: Reading, block: &'a Block, settings: &'a Settings) -> Box<dyn Builder + 'a> {
    let format = settings.date_format.as_ref();
    let target = Target { block, settings, nulls: NullBufferBuilder::new_with_len(block.rows) };
    let data_type = reading.data_type();
    match reading {
        Reading::Text => target.text(Cleaning::None),
        Reading::Json => target.text(Cleaning::Nested),
        Reading::Literal(marks) => target.text(marks.map_or(Cleaning::Trim, Cleaning::Respell)),
        Reading::Boolean => target.values::<Int8Type>(DataType::Int8, never, |cell| boolean(cell).map(i8::from)),
        Reading::Integer(marks) => {
            target.values::<Int64Type>(data_type, Marks::quick_integer, move |cell| marks.integer(cell))
        }
        Reading::Double(marks) => {
            let quick = move |head, length| marks.quick_double(head, length);
            target.values::<Float64Type>(data_type, quick, move |cell| marks.double(cell))
        }
        Reading::Decimal(marks, scale) => {
            target.values::<Decimal128Type>(data_type, never, move |cell| marks.decimal(cell, scale))
        }
        Reading::Date(order) => {
            let quick = move |head: u128, length: usize| {
                if length == 10 && format.is_none() { iso_date(&head.to_le_bytes()[..10]) } else { None }
            };
            target.values::<Date32Type>(data_type, quick, move |cell| Moment::parse(cell, format)?.date(order))
        }
        Reading::Timestamp { order, zoned } => {
            target.values::<TimestampMicrosecondType>(data_type, never, move |cell| {
                Moment::parse(cell, format)?.timestamp(order, zoned)
            })
        }
    }
}

fn never<T>(_: u128, _: usize) -> Option<T> {
    None
}

/// What every builder has.
struct Target<'a> {
    block: &'a Block,
    settings: &'a Settings,
    nulls: NullBufferBuilder,
}

impl<'a> Target<'a> {
    /// `quick` reads the commonest cells from their [`head`] and length, and leaves the rest to `parse`.
    fn values<T: ArrowPrimitiveType>(
        self,
        data_type: DataType,
        quick: impl Fn(u128, usize) -> Option<T::Native> + 'a,
        parse: impl Fn(&[u8]) -> Option<T::Native> + 'a,
    ) -> Box<dyn Builder + 'a> {
        let values = vec![T::Native::default(); self.block.rows];
        let refuses_strings = self.block.dialect.is_typed && !data_type.is_temporal();
        Box::new(Values::<T, _, _> { target: self, values, data_type, refuses_strings, quick, parse })
    }

    fn text(self, cleaning: Cleaning) -> Box<dyn Builder + 'a> {
        let views = vec![0; self.block.rows];
        Box::new(Texts { target: self, views, rewritten: Vec::new(), cleaning })
    }
}

struct Values<'a, T: ArrowPrimitiveType, Q, F> {
    target: Target<'a>,
    values: Vec<T::Native>,
    data_type: DataType,
    refuses_strings: bool,
    quick: Q,
    parse: F,
}

impl<T, Q, F> Builder for Values<'_, T, Q, F>
where
    T: ArrowPrimitiveType,
    Q: Fn(u128, usize) -> Option<T::Native>,
    F: Fn(&[u8]) -> Option<T::Native>,
{
    fn append(&mut self, position: usize, rows: Range<usize>) -> Result<(), usize> {
        let (block, settings) = (self.target.block, self.target.settings);
        // `nullstr` may look like a value.
        let is_quick = settings.null.as_ref().is_none_or(|null| null.last().is_none_or(|last| !last.is_ascii_digit()));
        let text = block.text.as_slice();
        let slots = self.values[rows.clone()].iter_mut().zip(rows.clone());
        for ((slot, row), raw) in slots.zip(block.cells(position, rows)) {
            if is_quick && let Some(value) = head(text, raw).and_then(|head| (self.quick)(head, raw.len())) {
                *slot = value;
                continue;
            }
            let (cell, is_quoted) = block.dialect.unquote(raw);
            match settings.value(cell) {
                Some(_) if is_quoted && self.refuses_strings => return Err(row),
                Some(cell) => *slot = (self.parse)(cell).ok_or(row)?,
                None => self.target.nulls.set_bit(row, false),
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        let array = PrimitiveArray::<T>::new(self.values.into(), self.target.nulls.build());
        Arc::new(array.with_data_type(self.data_type))
    }
}

#[derive(Clone, Copy)]
enum Cleaning {
    None,
    Trim,
    /// Only objects and arrays pass.
    Nested,
    Respell(Marks),
}

struct Texts<'a> {
    target: Target<'a>,
    views: Vec<u128>,
    /// The values that differ from what the block holds.
    rewritten: Vec<u8>,
    cleaning: Cleaning,
}

impl Builder for Texts<'_> {
    fn append(&mut self, position: usize, rows: Range<usize>) -> Result<(), usize> {
        let (block, settings) = (self.target.block, self.target.settings);
        let (text, dialect) = (block.text.as_slice(), block.dialect);
        let is_quick = matches!(self.cleaning, Cleaning::None) && !dialect.is_padded && settings.null.is_none();
        let slots = self.views[rows.clone()].iter_mut().zip(rows.clone());
        for ((slot, row), raw) in slots.zip(block.cells(position, rows)) {
            // Unlike the tests below, these do not branch on a length that varies from cell to cell.
            let is_bare = |head: u128| Some(head as u8) != dialect.quote && (head as u32).to_le_bytes() != *b"NULL";
            if is_quick && !raw.is_empty() && head(text, raw).is_some_and(is_bare) {
                *slot = view_into(text, raw);
                continue;
            }
            let (cell, is_quoted) = dialect.unquote(raw);
            let value = match self.cleaning {
                // Where strings are marked as such, an empty one is a value.
                Cleaning::None if cell.is_empty() => (is_quoted && dialect.is_typed).then_some(cell),
                Cleaning::None => settings.text(cell, is_quoted),
                Cleaning::Nested if !is_nested(raw) && settings.value(cell).is_some() => return Err(row),
                _ => settings.value(cell),
            };
            let Some(cell) = value else {
                self.target.nulls.set_bit(row, false);
                continue;
            };
            let start = self.rewritten.len();
            if let Cleaning::Respell(marks) = self.cleaning {
                marks.respell(cell, &mut self.rewritten).ok_or(row)?;
            } else if is_quoted && block.has_escapes && dialect.quote.is_some_and(|q| cell.contains(&q)) {
                dialect.unescape(cell, &mut self.rewritten);
            } else {
                *slot = view_into(text, cell);
                continue;
            }
            *slot = make_view(&self.rewritten[start..], 1, start as u32);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        // A column of short values does not keep the block alive.
        let mut buffers = Vec::new();
        if self.views.iter().any(|&view| view as u32 as usize > INLINE_BYTES) {
            buffers.push(self.target.block.text.clone());
            if !self.rewritten.is_empty() {
                buffers.push(Buffer::from_vec(self.rewritten));
            }
        }
        // SAFETY: each view lies within the buffer it names. The block was checked to be UTF-8, and its
        // cells are cut only at ASCII bytes. Rewriting copies a cell less some ASCII quotes, or writes ASCII.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), buffers, self.target.nulls.build()) })
    }
}

/// The sixteen bytes from the start of `cell`, a part of the padded `text`.
#[inline(always)]
fn head(text: &[u8], cell: &[u8]) -> Option<u128> {
    text[cell.as_ptr().addr() - text.as_ptr().addr()..].first_chunk().copied().map(u128::from_le_bytes)
}

/// The view of `cell`, a part of the padded `text` that is buffer 0. One wide load stands in for a copy.
#[inline(always)]
fn view_into(text: &[u8], cell: &[u8]) -> u128 {
    let start = cell.as_ptr().addr() - text.as_ptr().addr();
    let Some(head) = head(text, cell) else { return make_view(cell, 0, start as u32) };
    let inline = head & ((1_u128 << (8 * cell.len().min(INLINE_BYTES))) - 1);
    let referring = u128::from(head as u32) | ((start as u128) << 64);
    let content = select_unpredictable(cell.len() <= INLINE_BYTES, inline, referring);
    (content << 32) | cell.len() as u128
}
