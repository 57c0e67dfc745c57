//! Settles the columns of a table from the surveys of its files and the `types` option.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::Folder;
use super::date::Order;
use super::evidence::{Doubt, Evidence, Habits, Reading};
use super::layout::distinct_names;
use super::number::Marks;
use super::settings::Settings;
use super::survey::Survey;
use crate::error::{Error, Result, SqlState};
use crate::source::folder::{Matched, PathColumn, match_names, path_columns};
use crate::source::options::ROW_NUMBER;
use crate::sql::Found;
use crate::types::{self, Declared};

pub struct Columns {
    pub columns: Vec<Column>,
    pub notices: Vec<String>,
    /// More rows might settle a type that the rows so far leave open.
    pub is_unsettled: bool,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub max_length: Option<u32>,
    pub origin: Origin,
    /// Why its cells cannot be read as more than text without an option.
    pub doubt: Option<Doubt>,
}

#[derive(Clone)]
pub enum Origin {
    /// A field, at its position in each file.
    Field(Reading, Vec<Option<usize>>),
    /// A value for each file.
    Constant(ArrayRef),
    RowNumber,
}

impl Columns {
    /// `surveys` are those of the `chosen` files of the folder, and `earlier` the columns of files read before them.
    pub fn settle(
        folder: &Folder,
        chosen: &[usize],
        surveys: &[Arc<Survey>],
        earlier: &[(String, DataType)],
    ) -> Result<Self> {
        let (settings, extras) = (folder.settings.as_ref(), folder.extras);
        let names: Vec<Vec<&str>> = surveys.iter().map(|survey| kept_names(survey)).collect();
        let mut fields = match_names(&names);
        if fields.is_empty() {
            let name = surveys.first().map_or("", |survey| survey.file.input.name.as_str());
            return Err(folder.format.no_columns(name));
        }
        let labels: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
        fields.iter_mut().zip(distinct_names(&labels)).for_each(|(field, name)| field.name = name);
        let constants = path_columns(&folder.listing.files, &fields, extras)?;
        let all_names = fields.iter().map(|field| field.name.as_str());
        let all_names: Vec<&str> = all_names.chain(constants.iter().map(|column| column.name.as_str())).collect();
        let declared = declared_types(&all_names, settings)?;

        let evidence: Vec<Evidence> = fields.iter().map(|field| gather(field, surveys, settings)).collect();
        let habits = Habits {
            decimal_marks: [0, 1].map(|mark| evidence.iter().any(|column| column.proves_decimal_mark(mark))),
            has_semicolons: surveys.iter().any(|survey| survey.file.outline.has_semicolons),
        };
        let is_unsettled = surveys.iter().zip(&names).any(|(survey, kept)| kept.len() < survey.tally.names.len());
        let mut settled = Self { columns: Vec::new(), notices: Vec::new(), is_unsettled };
        let (for_fields, for_constants) = declared.split_at(fields.len());
        for ((field, evidence), &declared) in fields.into_iter().zip(evidence).zip(for_fields) {
            let inherited = inherited_type(&field.name, evidence.has_value, earlier);
            settled.add_field(field, evidence, declared.or(inherited.as_ref()), settings, habits);
        }
        if settings.date_format.is_some() && !settled.columns.iter().any(|column| column.data_type.is_temporal()) {
            let notice = "dateformat fits no column; declare one in types to see which of its values does not fit";
            settled.notices.push(notice.to_owned());
        }
        for (constant, &declared) in constants.into_iter().zip(for_constants) {
            let inherited = inherited_type(&constant.name, true, earlier);
            let values = path_values(&constant, chosen.iter().copied(), declared.or(inherited.as_ref()), settings)?;
            let (data_type, origin) = (values.data_type().clone(), Origin::Constant(values));
            settled.columns.push(Column { name: constant.name, data_type, max_length: None, origin, doubt: None });
        }
        if extras.row_number {
            let (name, data_type) = (ROW_NUMBER.to_owned(), DataType::Int64);
            settled.columns.push(Column { name, data_type, max_length: None, origin: Origin::RowNumber, doubt: None });
        }
        Ok(settled)
    }

    pub fn is_from_paths(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name && matches!(column.origin, Origin::Constant(_)))
    }

    fn add_field(
        &mut self,
        field: Matched,
        evidence: Evidence,
        declared: Option<&Declared>,
        settings: &Settings,
        habits: Habits,
    ) {
        let is_text = declared.map_or(settings.all_varchar, |declared| declared.data_type == types::TEXT);
        let inferred = if is_text { Ok(Reading::Text) } else { evidence.reading(settings, habits) };
        self.is_unsettled |= !is_text && (!evidence.has_value || inferred.is_err());
        let reading = match (declared, inferred) {
            (Some(declared), _) if !is_text => reading_for(&declared.data_type, &evidence, settings, habits),
            (_, Ok(reading)) => reading,
            (_, Err(doubt)) => {
                self.notices.push(format!("column \"{}\" is read as text: {}", field.name, doubt.explain()));
                Reading::Text
            }
        };
        self.columns.push(Column {
            name: field.name,
            data_type: declared.map_or_else(|| reading.data_type(), |declared| declared.data_type.clone()),
            max_length: declared.and_then(|declared| declared.max_length),
            origin: Origin::Field(reading, field.positions),
            doubt: inferred.err(),
        });
    }
}

/// A column that was text stays text though today's codes are all digits, and an empty one stays what it was.
fn inherited_type(name: &str, has_value: bool, earlier: &[(String, DataType)]) -> Option<Declared> {
    let (_, data_type) = earlier.iter().find(|(other, _)| other.to_lowercase() == name.to_lowercase())?;
    (!has_value || *data_type == types::TEXT).then(|| Declared { data_type: data_type.clone(), max_length: None })
}

/// The columns that the files' paths give, as far as can be told without opening the files.
pub fn of_paths(folder: &Folder) -> Option<RecordBatch> {
    let (files, settings) = (&folder.listing.files, folder.settings.as_ref());
    let constants = path_columns(files, &[], folder.extras).ok()?;
    let columns = constants.iter().filter_map(|constant| {
        let declared = settings.types.iter().find(|(name, _)| name.find([constant.name.as_str()]) != Found::None);
        let values = path_values(constant, 0..files.len(), declared.map(|(_, declared)| declared), settings);
        Some((constant.name.as_str(), values.ok()?))
    });
    RecordBatch::try_from_iter(columns).ok()
}

fn path_values(
    column: &PathColumn,
    files: impl Iterator<Item = usize>,
    declared: Option<&Declared>,
    settings: &Settings,
) -> Result<ArrayRef> {
    let inferred = if settings.all_varchar { types::TEXT } else { column.data_type.clone() };
    let text: ArrayRef = Arc::new(files.map(|file| column.values[file].as_deref()).collect::<StringViewArray>());
    types::cast(&text, declared.map_or(&inferred, |declared| &declared.data_type), settings.zone)
        .map_err(|error| error.within(format_args!("column \"{}\", from the files' paths", column.name)))
}

/// A file's names, less those of the empty columns that delimiters at the ends of its lines make.
fn kept_names(survey: &Survey) -> Vec<&str> {
    let filled = survey.tally.columns.iter().rposition(|evidence| evidence.has_value).map_or(0, |last| last + 1);
    survey.tally.names.iter().take(survey.file.outline.named.max(filled)).map(String::as_str).collect()
}

fn gather(field: &Matched, surveys: &[Arc<Survey>], settings: &Settings) -> Evidence {
    let found = surveys.iter().zip(&field.positions);
    found
        .filter_map(|(survey, &position)| Some(survey.tally.columns[position?]))
        .fold(Evidence::new(settings), Evidence::merge)
}

/// What the `types` option says of each of `names`.
fn declared_types<'a>(names: &[&str], settings: &'a Settings) -> Result<Vec<Option<&'a Declared>>> {
    let mut found = vec![None; names.len()];
    for (name, declared) in &settings.types {
        let Found::One(index) = name.find(names.iter().copied()) else {
            let names = names.iter().map(|name| format!("\"{name}\"")).join(", ");
            let message = format!("column \"{name}\" of option \"types\" does not exist");
            return Err(Error::new(SqlState::UNDEFINED_COLUMN, message).detail(format!("The columns are {names}.")));
        };
        if found[index].replace(declared).is_some() {
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once")));
        }
    }
    Ok(found)
}

/// How to read cells that will be cast to `to`: as SQL literals, unless the file spells them its own way.
fn reading_for(to: &DataType, evidence: &Evidence, settings: &Settings, habits: Habits) -> Reading {
    let inferred = evidence.reading(settings, habits);
    if matches!(to, DataType::Date32 | DataType::Timestamp(..)) {
        let order = Order::Either;
        let strictly =
            if *to == DataType::Date32 { Reading::Date(order) } else { Reading::Timestamp { order, zoned: false } };
        let drops_zone = *to != types::timestamptz() && settings.date_format.is_none();
        return match inferred {
            // As in a literal, the time stays as it is written.
            Ok(Reading::Timestamp { zoned: true, .. }) if drops_zone => Reading::Literal(None),
            Ok(reading @ (Reading::Date(_) | Reading::Timestamp { .. })) => reading,
            // A cast would guess where this fails.
            Err(Doubt::DateOrder | Doubt::Century) => strictly,
            _ if settings.date_format.is_some() => strictly,
            _ => Reading::Literal(None),
        };
    }
    match inferred {
        _ if !to.is_numeric() => Reading::Literal(None),
        // A cast would take 1.234 for a fraction, so only plain digits pass.
        Err(Doubt::DecimalMark) => Reading::Integer(Marks { decimal: b'.', thousands: None }),
        Ok(reading @ Reading::Integer(_)) => reading,
        Ok(reading) if reading.data_type() == *to => reading,
        _ => {
            let found = evidence.numbers(settings, habits).ok().flatten().map(|(marks, _)| marks);
            let marks = found.or(settings.stated_marks());
            Reading::Literal(marks.filter(|marks| marks.decimal != b'.' || marks.thousands.is_some()))
        }
    }
}
