//! Infers a column's type by ruling out every reading that one of its cells does not fit.
//!
//! Evidence from pieces and from files merges in any order. Where two readings remain that give
//! different values, neither is chosen.

use arrow::datatypes::DataType;

use super::block::Dialect;
use super::date::{Moment, Order};
use super::number::{MAX_DIGITS, Marks, Shape};
use super::settings::Settings;
use crate::types;

/// How a column's cells become values.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Text,
    Boolean,
    Integer(Marks),
    Double(Marks),
    Decimal(Marks, u8),
    Date(Order),
    Timestamp {
        order: Order,
        zoned: bool,
    },
    /// Objects and arrays.
    Json,
    /// Text on its way to a declared type, with numbers respelled if they have these marks.
    Literal(Option<Marks>),
}

/// Why cells that look like dates or numbers cannot be read without an option.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    DateOrder,
    Century,
    DecimalMark,
}

/// What the rest of a source says about a number such as 1.234 or 1,234.
#[derive(Clone, Copy)]
pub struct Habits {
    /// Some column can only be read with a decimal point; and with a decimal comma.
    pub decimal_marks: [bool; 2],
    /// Semicolons separate the fields, as is usual where the decimal mark is a comma.
    pub has_semicolons: bool,
}

#[derive(Clone, Copy)]
pub struct Evidence {
    pub has_value: bool,
    is_boolean: bool,
    is_nested: bool,
    /// Under each of [`Settings::marks`].
    numbers: [Option<Shape>; 2],
    dates: Option<Dates>,
}

/// What some dates have among them.
#[derive(Clone, Copy, Default)]
struct Dates {
    not_day_first: bool,
    not_month_first: bool,
    depend_on_order: bool,
    short_year: bool,
    time: bool,
    zone: bool,
    no_zone: bool,
}

impl Evidence {
    /// Before any cell, every reading that the options allow is possible.
    pub fn new(settings: &Settings) -> Self {
        let infers = !settings.all_varchar || !settings.types.is_empty();
        Self {
            has_value: false,
            is_boolean: infers,
            is_nested: infers,
            numbers: settings.marks.map(|marks| (infers && marks.is_some()).then(Shape::default)),
            dates: infers.then(Dates::default),
        }
    }

    /// Whether no further cell can change the verdict.
    pub fn is_text(&self) -> bool {
        self.has_value
            && !self.is_boolean
            && !self.is_nested
            && self.numbers.iter().all(Option::is_none)
            && self.dates.is_none()
    }

    /// Takes in a cell as it is written.
    #[inline]
    pub fn observe(&mut self, raw: &[u8], dialect: Dialect, settings: &Settings) {
        let (cell, is_quoted) = dialect.unquote(raw);
        let Some(cell) = settings.value(cell) else { return };
        self.has_value = true;
        self.is_nested = self.is_nested && dialect.is_typed && is_nested(raw);
        if dialect.is_typed && is_quoted {
            (self.is_boolean, self.numbers) = (false, [None; 2]);
        }
        self.is_boolean = self.is_boolean && boolean(cell).is_some();
        for (numbers, marks) in self.numbers.iter_mut().zip(settings.marks) {
            *numbers = numbers.and_then(|shape| Some(shape.merge(marks?.shape(cell)?)));
        }
        let date = || Moment::parse(cell, settings.date_format.as_ref());
        self.dates = self.dates.and_then(|dates| dates.merge(Dates::of(&date()?)));
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            has_value: self.has_value || other.has_value,
            is_boolean: self.is_boolean && other.is_boolean,
            is_nested: self.is_nested && other.is_nested,
            numbers: [0, 1].map(|marks| Some(self.numbers[marks]?.merge(other.numbers[marks]?))),
            dates: self.dates.zip(other.dates).and_then(|(one, other)| one.merge(other)),
        }
    }

    /// Whether the column has fractions that only one decimal mark explains: the point (0) or the comma (1).
    pub fn proves_decimal_mark(&self, mark: usize) -> bool {
        self.numbers[mark].is_some_and(|shape| shape.scale > 0) && self.numbers[1 - mark].is_none()
    }

    pub fn reading(&self, settings: &Settings, habits: Habits) -> Result<Reading, Doubt> {
        if !self.has_value {
            return Ok(Reading::Text);
        }
        if self.is_boolean {
            return Ok(Reading::Boolean);
        }
        if self.is_nested {
            return Ok(Reading::Json);
        }
        if let Some(dates) = self.dates {
            return dates.reading();
        }
        let Some((marks, shape)) = self.numbers(settings, habits)? else { return Ok(Reading::Text) };
        // Whole numbers too long for a bigint are identifiers.
        Ok(if shape.scale == 0 && !shape.needs_double {
            if shape.exceeds_bigint { Reading::Text } else { Reading::Integer(marks) }
        } else if !shape.exceeds_double {
            Reading::Double(marks)
        } else if !shape.needs_double && shape.whole_digits + shape.scale <= MAX_DIGITS {
            Reading::Decimal(marks, shape.scale)
        } else {
            Reading::Text
        })
    }

    /// How the cells are punctuated, if all are numbers.
    pub fn numbers(&self, settings: &Settings, habits: Habits) -> Result<Option<(Marks, Shape)>, Doubt> {
        let [points_elsewhere, commas_elsewhere] = habits.decimal_marks;
        let expects_commas = commas_elsewhere || (habits.has_semicolons && !points_elsewhere);
        let mark = match self.numbers {
            [Some(point), Some(comma)] => match (point.scale > 0, comma.scale > 0) {
                (false, false) => 0,
                (true, false) if !expects_commas => 0,
                (false, true) if points_elsewhere != commas_elsewhere => usize::from(commas_elsewhere),
                _ => return Err(Doubt::DecimalMark),
            },
            // Without other signs, 192.168.100.200 is no number.
            [None, Some(comma)] if comma.scale == 0 && !expects_commas && settings.stated_marks().is_none() => {
                return Err(Doubt::DecimalMark);
            }
            [point, _] => usize::from(point.is_none()),
        };
        // A scan must not accept a separator that the evidence has not ruled on.
        Ok(settings.marks[mark]
            .zip(self.numbers[mark])
            .map(|(marks, shape)| (Marks { thousands: marks.thousands.filter(|_| shape.is_grouped), ..marks }, shape)))
    }
}

impl Doubt {
    /// What is in doubt about a column, and the option that settles it.
    pub fn explain(self) -> &'static str {
        match self {
            Self::DateOrder => "its dates could have the day or the month first; set dateformat, as in '%d/%m/%Y'",
            Self::Century => "its dates have two-digit years; set dateformat, as in '%d/%m/%y'",
            Self::DecimalMark => {
                "its points or commas could mark thousands or fractions; set decimal_separator or thousands"
            }
        }
    }

    pub fn sentence(self) -> String {
        format!("The column is ambiguous: {}.", self.explain())
    }
}

impl Dates {
    #[inline]
    fn of(moment: &Moment) -> Self {
        Self {
            not_day_first: moment.day_first.is_none(),
            not_month_first: moment.month_first.is_none(),
            depend_on_order: moment.day_first != moment.month_first,
            short_year: moment.has_short_year,
            time: moment.time.is_some(),
            zone: moment.offset.is_some(),
            no_zone: moment.offset.is_none(),
        }
    }

    /// `None` if no one reading fits both.
    #[inline]
    fn merge(self, other: Self) -> Option<Self> {
        let both = Self {
            not_day_first: self.not_day_first | other.not_day_first,
            not_month_first: self.not_month_first | other.not_month_first,
            depend_on_order: self.depend_on_order | other.depend_on_order,
            short_year: self.short_year | other.short_year,
            time: self.time | other.time,
            zone: self.zone | other.zone,
            no_zone: self.no_zone | other.no_zone,
        };
        let conflicts = (both.not_day_first && both.not_month_first) || (both.zone && both.no_zone);
        (!conflicts).then_some(both)
    }

    fn reading(self) -> Result<Reading, Doubt> {
        let order = match self {
            Self { short_year: true, .. } => return Err(Doubt::Century),
            Self { not_month_first: true, .. } => Order::DayFirst,
            Self { not_day_first: true, .. } => Order::MonthFirst,
            Self { depend_on_order: true, .. } => return Err(Doubt::DateOrder),
            _ => Order::Either,
        };
        Ok(if self.time { Reading::Timestamp { order, zoned: self.zone } } else { Reading::Date(order) })
    }
}

impl Reading {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Text | Self::Literal(_) => types::TEXT,
            Self::Json => types::JSON,
            Self::Boolean => DataType::Boolean,
            Self::Integer(_) => DataType::Int64,
            Self::Double(_) => DataType::Float64,
            Self::Decimal(_, scale) => DataType::Decimal128(MAX_DIGITS, scale as i8),
            Self::Date(_) => DataType::Date32,
            Self::Timestamp { zoned: false, .. } => types::TIMESTAMP,
            Self::Timestamp { zoned: true, .. } => types::timestamptz(),
        }
    }
}

#[inline]
pub fn boolean(cell: &[u8]) -> Option<bool> {
    let is_true = cell.eq_ignore_ascii_case(b"true");
    (is_true || cell.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

#[inline]
pub fn is_nested(raw: &[u8]) -> bool {
    matches!(raw, [b'{' | b'[', ..])
}

/// Whether a cell looks like a value rather than a name.
pub fn is_number_or_date(cell: &[u8]) -> bool {
    let cell = cell.trim_ascii();
    let is_number = |decimal| Marks { decimal, thousands: None }.shape(cell).is_some();
    cell.iter().any(u8::is_ascii_digit) && (is_number(b'.') || is_number(b',') || Moment::parse(cell, None).is_some())
}
