//! How many rows a plan gives, and from how many values its columns draw.

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, Operator};

/// For conditions that no sample can answer.
const EQUAL_SHARE: f64 = 0.1;
const OTHER_SHARE: f64 = 0.3;

#[derive(Clone)]
pub struct Estimate {
    pub rows: f64,
    pub domains: HashMap<Column, Domain>,
}

/// A column as its table has it. Filters and joins leave this alone: they thin out rows, not the values that may match.
#[derive(Clone, Copy)]
pub struct Domain {
    pub distinct: f64,
    pub table_rows: f64,
}

impl Domain {
    pub const CONSTANT: Self = Self { distinct: 1.0, table_rows: 1.0 };
}

impl Default for Estimate {
    fn default() -> Self {
        Self::rows(1.0)
    }
}

impl Estimate {
    pub fn rows(rows: f64) -> Self {
        Self { rows: rows.max(1.0), domains: HashMap::new() }
    }

    /// For any node but a scan, given the estimates of its inputs.
    pub fn of(node: &LogicalPlan, mut inputs: Vec<Self>) -> Self {
        if inputs.len() > 1 {
            return Self::rows(inputs.iter().map(|input| input.rows).sum());
        }
        let input = inputs.pop().unwrap_or_default();
        let domains = |exprs: &[Expr]| -> HashMap<Column, Domain> {
            node.schema().columns().into_iter().zip(exprs.iter().map(|expr| input.domain(expr))).collect()
        };
        match node {
            LogicalPlan::Values(values) => Self::rows(values.values.len() as f64),
            LogicalPlan::Projection(projection) => Self { rows: input.rows, domains: domains(&projection.expr) },
            LogicalPlan::Aggregate(aggregate) => {
                let domains = domains(&aggregate.group_expr);
                let combinations: f64 = domains.values().map(|domain| domain.distinct).product();
                Self { rows: combinations.min(input.rows), domains }
            }
            LogicalPlan::Filter(filter) if !is_filtered_scan(&filter.input) => {
                Self { rows: (input.rows * guess_selectivity(&filter.predicate)).max(1.0), ..input }
            }
            LogicalPlan::Sort(sort) => input.at_most(sort.fetch),
            LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(fetch)) => input.at_most(fetch),
                _ => input,
            },
            _ => input,
        }
    }

    /// An expression is taken to be as varied as its most varied column, and an unknown column to be unique.
    pub fn domain(&self, expr: &Expr) -> Domain {
        let unique = Domain { distinct: self.rows, table_rows: self.rows };
        let domains = expr.column_refs().into_iter().map(|column| self.domains.get(column).copied().unwrap_or(unique));
        domains.max_by(|a, b| a.distinct.total_cmp(&b.distinct)).unwrap_or(Domain::CONSTANT)
    }

    fn at_most(self, rows: Option<usize>) -> Self {
        Self { rows: rows.map_or(self.rows, |rows| self.rows.min(rows.max(1) as f64)), ..self }
    }
}

/// The estimate of such a scan already allows for the filter above it.
fn is_filtered_scan(mut plan: &LogicalPlan) -> bool {
    while let LogicalPlan::Projection(projection) = plan {
        plan = &projection.input;
    }
    matches!(plan, LogicalPlan::TableScan(scan) if !scan.filters.is_empty())
}

#[recursive::recursive]
pub fn guess_selectivity(test: &Expr) -> f64 {
    match test {
        Expr::BinaryExpr(binary) => match binary.op {
            Operator::And => guess_selectivity(&binary.left) * guess_selectivity(&binary.right),
            Operator::Or => (guess_selectivity(&binary.left) + guess_selectivity(&binary.right)).min(1.0),
            Operator::Eq | Operator::IsNotDistinctFrom => EQUAL_SHARE,
            Operator::NotEq | Operator::IsDistinctFrom => 1.0 - EQUAL_SHARE,
            _ => OTHER_SHARE,
        },
        Expr::IsNotNull(_) | Expr::Literal(..) => 1.0,
        _ => OTHER_SHARE,
    }
}
