//! A name in FROM: a WITH query, a table (now or as it was), a view or a system table.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use lakewire_catalog::{self as catalog, Id, Kind, Node, Privilege, Rule, View, ViewSource};
use sqlparser::ast;

use super::scope::Relation;
use super::{Binder, Feed, Input};
use crate::error::{Error, Result, SqlState};
use crate::lake::{AsOf, Table};
use crate::query::{names, plan};
use crate::sql::{self, PointInTime, TableName};
use crate::types;

const MAX_VIEW_DEPTH: usize = 100;

impl Binder<'_> {
    pub(super) fn table(&mut self, name: &ast::ObjectName, version: Option<&ast::TableVersion>) -> Result<Relation> {
        let start = name.0.first().and_then(ast::ObjectNamePart::as_ident);
        let name = TableName::try_from(name)?;
        if name.schema.is_none()
            && version.is_none()
            && let Some(rows) = self.common_table(&name.name)?
        {
            return Ok(rows);
        }
        if let (None, Some(rows)) = (version, self.stand_in(&name)?) {
            return Ok(rows);
        }
        let catalog = self.transaction.catalog();
        let written = name.to_string();
        let pinned =
            self.views.last().and_then(|sources| sources.iter().find(|source| source.written == written)).cloned();
        if pinned.is_none()
            && version.is_none()
            && let Some(rows) = self.catalog_table(&name)?
        {
            return Ok(rows);
        }
        let found = match &pinned {
            Some(source) => catalog.relation_by_id(source.relation).cloned(),
            None => names::find_relation(catalog, &self.environment.search_path, &name)?,
        };
        let Some(relation) = found else { return self.system_table(&name).map_err(|error| self.located(error, start)) };
        self.rights().require_on(Privilege::Select, &relation)?;
        self.reads.relations.insert(relation.id);
        let mut rows = match (&relation.kind, version) {
            (Kind::Table(_), _) => self.stored_table(&relation, version)?,
            (Kind::View(view), None) => {
                self.view(view, relation.access.owner).map_err(|e| e.context(format!("view \"{name}\"")))?
            }
            (Kind::View(_), Some(_)) => {
                return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("view \"{name}\" has no versions")));
            }
        };
        match pinned {
            Some(source) if version.is_none() => rows = as_the_view_saw(rows, &source),
            None if self.views.is_empty() && !self.reads.named.iter().any(|source| source.written == written) => {
                let columns = rows.columns.iter().map(|column| (column.name.clone(), column.name.clone())).collect();
                self.reads.named.push(ViewSource { written, relation: relation.id, columns });
            }
            _ => {}
        }
        // Inside a view the relation goes by the name that was written, even if it has been renamed since.
        Ok(match self.views.is_empty() {
            true => rows.labelled(Some(&relation.schema), &relation.name),
            false => rows.labelled(Some(name.schema.as_ref().map_or(&relation.schema, |s| &s.text)), &name.name.text),
        })
    }

    fn stored_table(&mut self, table: &catalog::Relation, version: Option<&ast::TableVersion>) -> Result<Relation> {
        let point = match version {
            None => None,
            Some(ast::TableVersion::VersionAsOf(version)) => Some(PointInTime::Version(Box::new(version.clone()))),
            Some(ast::TableVersion::TimestampAsOf(time) | ast::TableVersion::ForSystemTimeAsOf(time)) => {
                Some(PointInTime::Timestamp(Box::new(time.clone())))
            }
            Some(other) => return Err(Error::unsupported(other)),
        };
        let as_of = match point.map(|point| self.as_of(&point)).transpose() {
            Err(error) if self.environment.is_describing() && *error.code() == SqlState::NULL_VALUE_NOT_ALLOWED => None,
            as_of => as_of?,
        };
        let snapshot = match as_of {
            Some(as_of) => self.environment.wait(self.transaction.snapshot_as_of(table.id, as_of))?,
            None => self.environment.wait(self.transaction.snapshot(table.id))?,
        };
        self.reads.fingerprints.insert((Some(table.id), snapshot.fingerprint()));
        let mut rows = self.scan(&table.name, Arc::new(Table::new(snapshot.file_set())))?;
        for (column, stored) in rows.columns.iter().zip(&snapshot.layout().columns) {
            self.max_lengths.extend(stored.max_length.map(|length| (column.id.clone(), length)));
        }
        let feed = if version.is_none() {
            mark_primary_key(&mut rows, table);
            Feed::Table(table.id, snapshot, (0..rows.columns.len()).collect())
        } else {
            Feed::Whole(snapshot.fingerprint())
        };
        self.note_input(&rows, Some(Node::Table(table.id)), feed);
        Ok(rows)
    }

    pub(super) fn note_input(&mut self, rows: &Relation, node: Option<Node>, feed: Feed) {
        if self.taken.is_some() {
            let columns = rows.columns.iter().map(|column| column.name.clone()).collect();
            self.reads.inputs.push(Input::new(&rows.plan, node, columns, feed));
        }
    }

    pub fn as_of(&mut self, point: &PointInTime) -> Result<AsOf> {
        let value = match point {
            PointInTime::Version(version) => self.evaluate(version, Some(&DataType::Int64))?,
            PointInTime::Timestamp(time) => self.evaluate(time, Some(&types::timestamptz()))?,
        };
        match value {
            ScalarValue::Int64(Some(version)) => u64::try_from(version)
                .map(AsOf::Version)
                .map_err(|_| Error::new(SqlState::INVALID_PARAMETER_VALUE, "a version must not be negative")),
            ScalarValue::TimestampMicrosecond(Some(time), _) => Ok(AsOf::Timestamp(time)),
            _ => Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "AS OF must not be null")),
        }
    }

    pub(super) fn scan(&mut self, name: &str, provider: Arc<dyn TableProvider>) -> Result<Relation> {
        let rows = Relation::of(plan::scan(self.fresh_name(name), provider)?);
        // The engine moves filters through joins by bare column name, so no two scans may share one.
        let repeats = rows.columns.iter().filter(|column| !self.names_scanned.insert(column.name.clone())).count();
        if repeats > 0 { self.renamed(rows) } else { Ok(rows) }
    }

    /// Fails if the view no longer gives the columns that it was made with.
    pub fn check_view(&mut self, view: &View, owner: Id) -> Result<()> {
        self.view(view, owner).map(drop)
    }

    /// A view sees none of the names around the place where it is read, and has its owner's rights.
    fn view(&mut self, view: &View, owner: Id) -> Result<Relation> {
        if self.views.len() == MAX_VIEW_DEPTH {
            let message = format!("views are nested more than {MAX_VIEW_DEPTH} deep");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
        }
        self.reads.fingerprints.insert((None, format!("{:?} {}", view.columns, view.sql)));
        self.reads.views.push(view.sql.clone());
        let query = sql::parse_query(&view.sql)?;
        let around = (std::mem::take(&mut self.common_tables), std::mem::take(&mut self.outer));
        self.views.push(view.sources.clone());
        let reader = std::mem::replace(&mut self.role, owner);
        let rows = self.query(&query);
        self.role = reader;
        self.views.pop();
        (self.common_tables, self.outer) = around;
        let mut rows = rows?;
        if rows.columns.len() != view.columns.len() {
            let message = format!("the view's query gives {} columns, not {}", rows.columns.len(), view.columns.len());
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message).hint("Create the view again."));
        }
        rows.columns.iter_mut().zip(&view.columns).for_each(|(column, name)| column.name = name.clone());
        Ok(rows)
    }
}

/// Columns added since the view was made stay out of its `*`, and renamed ones keep their old names.
fn as_the_view_saw(rows: Relation, source: &ViewSource) -> Relation {
    let columns = source.columns.iter().filter_map(|(seen, today)| {
        let column = rows.columns.iter().find(|column| column.name == *today)?;
        Some(super::scope::Column { name: seen.clone(), ..column.clone() })
    });
    Relation { columns: columns.collect(), plan: rows.plan }
}

fn mark_primary_key(rows: &mut Relation, table: &catalog::Relation) {
    for constraint in table.as_table().into_iter().flat_map(|table| &table.constraints) {
        if let Rule::Key { columns, primary: true, enforced: true } = &constraint.rule {
            let id = |name: &String| Some(rows.columns.iter().find(|column| column.name == *name)?.id.clone());
            let key: Option<Arc<[_]>> = columns.iter().map(id).collect();
            rows.columns.iter_mut().for_each(|column| column.primary_key = key.clone());
        }
    }
}
