//! Measures the scans that feed joins, by running their filters on samples of their rows.

use std::collections::{HashMap, HashSet};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and, prep_null_mask_filter};
use datafusion::catalog::Session;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use futures::future::try_join_all;
use itertools::Itertools;

use super::estimate::{Domain, Estimate, guess_selectivity};
use crate::lake::Table;
use crate::query::optimizer::size::row_count;

pub struct Tables(Vec<(TableScan, Estimate)>);

impl Tables {
    pub fn get(&self, scan: &TableScan) -> Option<&Estimate> {
        self.0.iter().find(|(other, _)| other == scan).map(|(_, estimate)| estimate)
    }
}

/// `None` if no scan feeds a join, or the size of one is unknown.
pub async fn measure(plan: &LogicalPlan, session: &dyn Session) -> Result<Option<Tables>> {
    let mut joined = Joined::default();
    joined.collect(plan, false)?;
    let estimates = try_join_all(joined.scans.iter().map(|scan| estimate(scan, &joined.keys, session))).await?;
    let estimates: Option<Vec<_>> = estimates.into_iter().collect();
    Ok(estimates.filter(|all| !all.is_empty()).map(|all| Tables(joined.scans.into_iter().zip(all).collect())))
}

/// The scans below joins, and the columns by which their rows are matched or grouped.
#[derive(Default)]
struct Joined {
    scans: Vec<TableScan>,
    keys: HashSet<Column>,
}

impl Joined {
    #[recursive::recursive]
    fn collect(&mut self, plan: &LogicalPlan, feeds_join: bool) -> Result<()> {
        let keys: Vec<&Expr> = match plan {
            LogicalPlan::Join(join) => join.on.iter().flat_map(|(left, right)| [left, right]).collect(),
            LogicalPlan::Aggregate(aggregate) if feeds_join => aggregate.group_expr.iter().collect(),
            LogicalPlan::Projection(projection) if feeds_join => {
                let named = projection.expr.iter().zip(projection.schema.columns());
                named.filter(|(_, name)| self.keys.contains(name)).map(|(expr, _)| expr).collect()
            }
            LogicalPlan::TableScan(scan) if feeds_join => {
                self.scans.push(scan.clone());
                Vec::new()
            }
            _ => Vec::new(),
        };
        self.keys.extend(keys.into_iter().flat_map(Expr::column_refs).cloned());
        plan.apply_subqueries(|subquery| self.collect(subquery, false).map(|()| TreeNodeRecursion::Continue))?;
        let feeds_join = feeds_join || matches!(plan, LogicalPlan::Join(_));
        plan.inputs().into_iter().try_for_each(|input| self.collect(input, feeds_join))
    }
}

async fn estimate(scan: &TableScan, keys: &HashSet<Column>, session: &dyn Session) -> Result<Option<Estimate>> {
    let provider = source_as_provider(&scan.source)?;
    let Some(table) = provider.downcast_ref::<Table>() else {
        let share: f64 = scan.filters.iter().map(guess_selectivity).product();
        return Ok(row_count(provider.as_ref()).map(|rows| Estimate::rows(rows as f64 * share)));
    };
    let keys: Vec<Column> = scan.projected_schema.columns().into_iter().filter(|name| keys.contains(name)).collect();
    let schema = provider.schema();
    let filters = unnormalize_cols(scan.filters.iter().cloned());
    let read = keys.iter().chain(filters.iter().flat_map(Expr::column_refs));
    let columns: Vec<usize> = read.filter_map(|column| schema.index_of(&column.name).ok()).sorted().dedup().collect();
    let sample = table.sample(session, columns, &filters).await?;

    let table_rows = (sample.table_rows as f64).max(1.0);
    let mut estimate = Estimate::rows(table_rows * selectivity(&filters, &sample.rows, session));
    for key in keys {
        let Ok(position) = sample.rows.schema().index_of(&key.name) else { continue };
        let possible = sample.span(position).map_or(table_rows, |span| table_rows.min(span));
        let distinct = distinct_values(sample.rows.column(position), table_rows)?.min(possible).max(1.0);
        estimate.domains.insert(key, Domain { distinct, table_rows });
    }
    Ok(Some(estimate))
}

/// The share of rows that pass all filters. One that no row of the sample passes is taken to pass half a row.
fn selectivity(filters: &[Expr], rows: &RecordBatch, session: &dyn Session) -> f64 {
    let evaluate = |filter: &Expr| -> Option<BooleanArray> {
        let schema = DFSchema::try_from(rows.schema()).ok().filter(|_| !filter.is_volatile())?;
        let passes = session.create_physical_expr(filter.clone(), &schema).ok()?.evaluate(rows).ok()?;
        let passes = passes.into_array(rows.num_rows()).ok()?.as_boolean_opt()?.clone();
        Some(if passes.null_count() > 0 { prep_null_mask_filter(&passes) } else { passes })
    };
    let (mut passing, mut guessed) = (BooleanArray::from(vec![true; rows.num_rows()]), 1.0);
    for filter in filters {
        match evaluate(filter).and_then(|passes| and(&passing, &passes).ok()) {
            Some(passes) => passing = passes,
            None => guessed *= guess_selectivity(filter),
        }
    }
    guessed * (passing.true_count() as f64).max(0.5) / rows.num_rows().max(1) as f64
}

/// Chao's estimator, which infers the values not seen from those seen once and twice.
///
/// Equal neighbours count as one sighting, or the keys of a sorted table would all seem to have been seen.
fn distinct_values(sample: &ArrayRef, table_rows: f64) -> Result<f64> {
    let mut hashes = vec![0; sample.len()];
    create_hashes([sample], &RandomState::default(), &mut hashes)?;
    hashes.dedup();
    let mut sightings = HashMap::with_capacity_and_hasher(hashes.len(), RandomState::default());
    for hash in &hashes {
        *sightings.entry(*hash).or_insert(0_usize) += 1;
    }
    let runs = table_rows * hashes.len() as f64 / sample.len().max(1) as f64;
    if sightings.len() == hashes.len() {
        return Ok(runs);
    }
    let seen = |times: usize| sightings.values().filter(|count| **count == times).count() as f64;
    Ok(runs.min(sightings.len() as f64 + seen(1) * (seen(1) - 1.0) / (2.0 * (seen(2) + 1.0))))
}
