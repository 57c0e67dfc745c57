//! `MERGE ON`: upserts by key, in the order of `SEQUENCE BY`, with or without history.
//!
//! The step's rows, the stored rows that have their keys, and those keys' marks are sorted together. `timeline` settles
//! each key, and `fold` turns that into rows that go and rows that come. A mark remembers an event that left no row,
//! a delete or an unchanged row, so that a row which comes late still finds its place.

mod fold;
mod timeline;

use std::sync::Arc;

use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;
use lakewire_catalog::STATE_SCHEMA;

use self::fold::{Fold, Marks, Roles};
use self::timeline::Origin;
pub use self::timeline::Ties;
use super::skipping::digest;
use super::{columns, plans, state};
use crate::error::{Error, Result, SqlState};
use crate::query::{Edits, Query, RowChanges, Spool, Target, names, plan};
use crate::sql::MergeOn;
use crate::tables::{Tables, marks_prefix};
use crate::types;

const PERIOD: [&str; 2] = ["valid_from", "valid_to"];

/// Checks the clause against the step's rows, and gives them the columns that their history needs.
pub fn shaped(tables: &Tables<'_>, rows: &Query, merge: &MergeOn, table: &str) -> Result<Query> {
    let places =
        |names: &[_]| names.iter().map(|name| names::column(name, rows.column_names())).collect::<Result<Vec<_>>>();
    let (_, sequence) = (places(&merge.keys)?, places(&merge.sequence)?);
    if let Some(condition) = &merge.delete_when {
        tables.binder().row_test(&condition.tree, &rows.schema, table)?;
    }
    if !merge.keeps_history {
        return Ok(rows.clone());
    }
    if let Some(name) = rows.column_names().find(|name| PERIOD.contains(&name.to_lowercase().as_str())) {
        return Err(Error::new(
            SqlState::DUPLICATE_COLUMN,
            format!("KEEP HISTORY adds a column \"{name}\" of its own"),
        )
        .hint("Give the step's column another name."));
    }
    let (from, data_type) = match sequence.first() {
        Some(&first) => {
            (Expr::Column(plans::ids(&rows.plan).swap_remove(first)), rows.schema.field(first).data_type().clone())
        }
        None => {
            let now = ScalarValue::Int64(Some(tables.environment.semantics.now_us));
            (lit(now.cast_to(&types::timestamptz())?), types::timestamptz())
        }
    };
    let period = [from, lit(ScalarValue::try_new_null(&data_type)?)];
    let fields = rows.schema.fields().iter().cloned();
    let fields = fields.chain(PERIOD.map(|name| Arc::new(Field::new(name, data_type.clone(), true))));
    Ok(Query {
        plan: plans::select(rows.plan.clone(), plan::columns(&rows.plan).chain(period))?,
        schema: Arc::new(Schema::new(fields.collect_vec())),
    })
}

/// Gives the number of rows read and of rows written.
pub async fn apply(
    tables: &mut Tables<'_>,
    table: &Target,
    rows: &Query,
    merge: &MergeOn,
    ties: Ties,
) -> Result<(u64, u64)> {
    let (engine, name) = (&tables.environment.engine, &table.relation.name);
    let (mut rows, mut read) = (rows.clone(), 0);
    // Their keys find the stored rows, so they are read twice.
    if Spool::behind(&rows.plan).is_none() {
        let spool;
        (rows, spool) = rows.shared(engine)?;
        read = spool.fill().await?.unwrap_or(0);
    }
    let rows = shaped(tables, &rows, merge, name)?;
    let filled = columns::matching(&rows, table)?;
    let roles = roles(table, merge, &filled)?;
    let incoming = tables.binder().stored_as(&rows, table, &filled)?;
    let incoming = tables.binder().with_plain_keys(incoming, &roles.keys)?;
    let marks = MarksTable::find(tables, table, &roles).await?;

    let sorted = sorted(table, &incoming, marks.table.as_ref(), &roles)?;
    let schema = table.snapshot.layout().schema();
    let deletes = merge.delete_when.as_ref().map(|when| tables.binder().row_test(&when.tree, &schema, name));
    let fold = Arc::new(Fold::new(table.relation.qualified(), schema, roles, deletes.transpose()?, ties));
    let changes = fold.clone().changes(engine.stream(engine.compile(&sorted).await?)?);
    let plan = Query::streamed(changes.schema(), vec![changes])?.plan;
    let twice = Some("MERGE ON cannot change a row twice");
    let edits = Some(Edits { twice, inserted_keys: Vec::new(), changes_keys: true });
    tables.change_rows(table, RowChanges { plan, edits }, "MERGE").await?;

    let (written, changed_marks) = fold.finish();
    marks.change(tables, changed_marks).await?;
    Ok((read, written))
}

fn roles(table: &Target, merge: &MergeOn, filled: &[usize]) -> Result<Roles> {
    let places = |names: &[_]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
    let (keys, sequence) = (places(&merge.keys)?, places(&merge.sequence)?);
    let is_made_here = table.relation.as_table().is_some_and(|table| table.origin.is_some());
    let is_unfilled = |name: &str| {
        table.column_names().position(|column| column == name).is_some_and(|place| !filled.contains(&place))
    };
    if is_made_here && PERIOD.into_iter().all(is_unfilled) {
        let message = format!("table \"{}\" holds history, and the step keeps none", table.relation.qualified());
        return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message)
            .detail("The merge would overwrite each key's earlier versions.")
            .hint("Add KEEP HISTORY, or merge into another table."));
    }
    let (own, period) = match filled {
        [own @ .., from, to] if merge.keeps_history => (own, Some((*from, *to))),
        own => (own, None),
    };
    if period.is_some_and(|(from, to)| table.columns()[from].data_type != table.columns()[to].data_type) {
        let message = format!("valid_from and valid_to of table \"{}\" differ in type", table.relation.qualified());
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    }
    let values = own.iter().copied().filter(|place| !keys.contains(place) && !sequence.contains(place)).collect();
    Ok(Roles { keys, sequence, values, period })
}

/// The table's columns, a row id and an [`Origin`], in the order of the keys and then of the sequence.
fn sorted(table: &Target, incoming: &LogicalPlan, marks: Option<&Target>, roles: &Roles) -> Result<LogicalPlan> {
    let origin = |origin: Origin| lit(origin as i8);
    let wanted = plans::pick(incoming.clone(), roles.keys.iter().copied())?;
    let no_id = lit(ScalarValue::Int64(None));
    let mut branches =
        vec![plans::select(incoming.clone(), plan::columns(incoming).chain([no_id, origin(Origin::Upsert)]))?];

    if table.snapshot.row_count() != Some(0) {
        let mut stored = plans::with_row_ids(table)?;
        let ids = plans::ids(&stored);
        // Without a sequence no row can come late, and closed rows stay as they are.
        if let Some((_, to)) = roles.period.filter(|_| roles.sequence.is_empty()) {
            stored = plan::filter(stored, [Expr::Column(ids[to].clone()).is_null()])?;
        }
        let keys = roles.keys.iter().map(|&key| ids[key].clone()).collect_vec();
        let stored = plans::among(stored, &keys, wanted.clone(), |key| table.columns()[roles.keys[key]].nullable)?;
        branches.push(plans::select(stored, ids.into_iter().map(Expr::Column).chain([origin(Origin::Stored)]))?);
    }
    if let Some(marks) = marks {
        let rows = plans::with_row_ids(marks)?;
        let (ids, marked) = (plans::ids(&rows), roles.marked());
        let mut row = Vec::new();
        for (place, column) in table.columns().iter().enumerate() {
            row.push(match marked.iter().position(|&marked| marked == place) {
                Some(place) => Expr::Column(ids[place].clone()),
                None => lit(ScalarValue::try_new_null(&column.data_type)?),
            });
        }
        let deleted = Expr::Column(ids[marked.len()].clone());
        let kind =
            datafusion::logical_expr::when(deleted, origin(Origin::Deleted)).otherwise(origin(Origin::Unchanged))?;
        row.extend([Expr::Column(ids[marked.len() + 1].clone()), kind]);
        branches.push(plans::select(plans::among(rows, &ids[..roles.keys.len()], wanted, |_| true)?, row)?);
    }

    let ids = plans::fresh_columns(table.columns().len() + 2);
    let order = roles.keys.iter().chain(&roles.sequence).copied().chain([ids.len() - 1]);
    let order = order.map(|place| Expr::Column(ids[place].clone()).sort(true, true)).collect();
    Ok(plan::sort(plans::union(branches, &ids)?.ok_or_else(|| Error::internal("a merge has no rows"))?, order))
}

/// It is made when the first mark is.
struct MarksTable {
    name: String,
    types: Vec<DataType>,
    table: Option<Target>,
}

impl MarksTable {
    async fn find(tables: &mut Tables<'_>, merged: &Target, roles: &Roles) -> Result<Self> {
        let columns = roles.marked().into_iter().map(|place| &merged.columns()[place]).collect_vec();
        let meaning = digest((columns.iter().map(|column| &column.name).collect_vec(), roles.keys.len()));
        let name = format!("{}{}", marks_prefix(merged.relation.id), &meaning[..16]);
        let types = columns.iter().map(|column| column.data_type.clone()).chain([DataType::Boolean]).collect_vec();
        let Some(id) = tables.catalog().relation(STATE_SCHEMA, &name).map(|table| table.id) else {
            return Ok(Self { name, types, table: None });
        };
        let before = tables.target(id).await?;
        if !before.columns().iter().map(|column| &column.data_type).eq(&types) {
            let (widened, all) =
                (state::make(tables, Some(id), &name, types.clone()).await?, before.listed_columns(&[])?);
            tables.load(&widened, &Query::stored(before.snapshot.file_set(), &all)?, &all).await?;
        }
        Ok(Self { name, types, table: Some(tables.target(id).await?) })
    }

    async fn change(self, tables: &mut Tables<'_>, marks: Marks) -> Result<()> {
        let table = match &self.table {
            Some(table) => state::delete(tables, table, &marks.removed).await?,
            None if marks.added.is_empty() => return Ok(()),
            None => state::make(tables, None, &self.name, self.types).await?,
        };
        if let Some(first) = marks.added.first() {
            let rows = plan::in_memory(concat_batches(&first.schema(), &marks.added)?)?;
            tables.append(&table, &plan::scan("marks".into(), rows)?).await?;
        }
        Ok(())
    }
}
