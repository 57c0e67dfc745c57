//! How much room things take: the data files of each table's current version. An index takes none.

use postgres_types::Type;

use super::Entry;
use super::names::{class, database};
use crate::error::Result;
use crate::system::datum::Datum;
use crate::system::inspector::Inspector;
use crate::system::objects::Class;

pub const FUNCTIONS: &[Entry] = &[
    ("pg_relation_size pg_table_size pg_total_relation_size", "o", Type::INT8, |inspector, args| {
        class(inspector, &args[0])?.map_or(Ok(Datum::Null), |class| size(inspector, [class]))
    }),
    ("pg_database_size", "o", Type::INT8, |inspector, args| {
        database(&args[0])?;
        size(inspector, inspector.objects.classes.values())
    }),
    ("pg_indexes_size pg_stat_get_numscans", "o", Type::INT8, |inspector, args| {
        Ok(class(inspector, &args[0])?.map(|_| 0_i64).into())
    }),
    ("pg_size_pretty", "i", Type::TEXT, |_, args| Ok(args[0].integer().map(pretty).into())),
];

fn size<'a>(inspector: &Inspector, classes: impl IntoIterator<Item = &'a Class>) -> Result<Datum> {
    let tables = classes.into_iter().filter_map(Class::relation).filter(|relation| relation.as_table().is_some());
    let details = inspector.fetch_now(tables.map(|table| table.id).collect())?;
    Ok(details.values().map(|details| details.bytes()).sum::<u64>().into())
}

/// Moves to the next unit when the count reaches 10,240.
fn pretty(bytes: i64) -> String {
    let (sign, size) = (if bytes < 0 { "-" } else { "" }, bytes.unsigned_abs());
    let count = |power: usize| (size + ((1_u64 << (10 * power)) >> 1)) >> (10 * power);
    let units = ["bytes", "kB", "MB", "GB", "TB", "PB"];
    let power = (0..units.len()).find(|&power| count(power) < 10_240).unwrap_or(units.len() - 1);
    format!("{sign}{} {}", count(power), units[power])
}
