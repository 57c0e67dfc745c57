//! Runs one statement against the warehouse, in a copy of the transaction that is kept only if it succeeds.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use futures::{StreamExt, TryStreamExt};

use super::cancel::Interrupt;
use super::describe::{bind_changes, explained_plan};
use super::results::{Question, Results};
use super::{Event, Outcome, Rows, Session, Tag, copy, export};
use crate::dataflow::{self, Attempt, Run};
use crate::error::{Error, Result, SqlState};
use crate::lake::Transaction;
use crate::query::{Parameters, Query};
use crate::source::Inference;
use crate::source::postgres::Endpoint;
use crate::sql::{Statement, TableName};
use crate::system::{dataflows, reports};
use crate::tables::{Tables, noun};

struct Running<'a> {
    tables: Tables<'a>,
    interrupt: &'a Interrupt,
    events: &'a tokio::sync::mpsc::UnboundedSender<Event>,
    /// Unless the session has turned the cache off.
    results: Option<&'a Arc<Results>>,
    attempt: Option<&'a Arc<Attempt>>,
    refreshes: Vec<Run>,
}

impl Session {
    pub(super) async fn run(
        &mut self,
        statement: &Statement,
        parameters: &Arc<Parameters>,
        interrupt: &Interrupt,
        attempt: Option<&Arc<Attempt>>,
    ) -> Result<Outcome> {
        let reads_only = matches!(
            statement,
            Statement::Query(_)
                | Statement::CopyTo { .. }
                | Statement::Summarize(_)
                | Statement::Explain { .. }
                | Statement::DescribeHistory(_)
                | Statement::ShowDataflows
                | Statement::ShowCreateDataflow(_)
        );
        if !reads_only && self.settings.is_read_only() {
            return Err(Error::new(SqlState::READ_ONLY_SQL_TRANSACTION, "cannot write in a read-only transaction"));
        }
        let mut transaction = self.hold_transaction();
        self.act_in(&mut transaction)?;
        // Rows that have gone to a client cannot be taken back, so their types must be known beforehand.
        let inference = if reads_only { Inference::Whole } else { Inference::Sample };
        // Stored SQL outlives the values of any parameters.
        let stores_sql =
            matches!(statement, Statement::CreateView(_) | Statement::AlterTable { .. } | Statement::CreateDataflow(_));
        let parameters = if stores_sql { Arc::new(Parameters::Values(Vec::new())) } else { parameters.clone() };
        let environment = self.environment(&transaction, parameters, inference, interrupt.token.clone());

        let tables = Tables { environment: &environment, transaction: &mut transaction };
        tables.authorize(statement)?;
        let results = self.settings.uses_result_cache().then_some(&self.warehouse.results);
        let mut running = Running { results, tables, interrupt, events: &self.events, attempt, refreshes: Vec::new() };
        let outcome = match reads_only {
            true => environment.cancelable(running.read(statement)).await?,
            false => environment
                .cancelable(Box::pin(running.write(statement)))
                .await
                .map_err(|error| environment.doubt(error))?,
        };
        let refreshes = running.refreshes;
        let block = self.block();
        block.transaction = Some(transaction);
        for mut refresh in refreshes {
            block.deliveries.append(&mut refresh.outcome.deliveries);
            block.refreshes.push(refresh);
        }
        Ok(outcome)
    }
}

impl Running<'_> {
    async fn read(&self, statement: &Statement) -> Result<Outcome> {
        let tables = &self.tables;
        Ok(match statement {
            Statement::Query(query) => Outcome::Rows(self.query(query).await?),
            Statement::CopyTo { query, options } => {
                let query = tables.binder().bind(query)?;
                Outcome::CopyOut(self.rows(query).await?, options.clone())
            }
            Statement::Summarize(query) => {
                let query = tables.binder().summarize(query)?;
                Outcome::Rows(self.rows(query).await?)
            }
            Statement::Explain { analyze, statement } if let Statement::Refresh(refresh) = &**statement => {
                let outcome = Box::pin(dataflow::explain(tables, refresh, *analyze)).await?;
                Outcome::rows(reports::explained_refresh(&outcome.steps, *analyze)?, "EXPLAIN")
            }
            Statement::Explain { analyze, statement } => {
                if *analyze && !matches!(**statement, Statement::Query(_)) {
                    return Err(Error::unsupported("EXPLAIN ANALYZE of anything but a query or a refresh"));
                }
                self.explain(&explained_plan(tables, statement).await?, *analyze).await?
            }
            Statement::DescribeHistory(table) => {
                let entries = tables.transaction.history(tables.table(table)?.id).await?;
                Outcome::rows(reports::history(&entries)?, "DESCRIBE")
            }
            Statement::ShowDataflows => {
                let visible = tables.transaction.rights().visible();
                Outcome::rows(dataflows::dataflows(&visible, tables.environment.engine.lake.store())?, "SHOW")
            }
            Statement::ShowCreateDataflow(name) => {
                Outcome::rows(reports::lines("definition", &[dataflows::template(&*tables.dataflow(name)?)])?, "SHOW")
            }
            _ => return Err(Error::internal("expected a statement that only reads")),
        })
    }

    async fn query(&self, query: &sqlparser::ast::Query) -> Result<Rows> {
        let tables = &self.tables;
        let cached = self.results.and_then(|results| Some((results, Question::new(query, tables.environment)?)));
        if let Some((results, question)) = &cached
            && let Some(rows) = results.find(question, tables.transaction).await
        {
            return Ok(rows);
        }
        let (bound, reads) = {
            let mut binder = tables.binder();
            (binder.bind(query)?, binder.reads)
        };
        let rows = self.rows(bound).await?;
        Ok(match cached {
            Some((results, question)) => results.keeping(question, reads, tables.catalog(), rows),
            None => rows,
        })
    }

    async fn rows(&self, query: Query) -> Result<Rows> {
        let engine = &self.tables.environment.engine;
        let rows = engine.stream(engine.compile(&query.plan).await?)?;
        // The stream holds the transaction, which keeps vacuum away from the files that it reads.
        let transaction = Transaction::clone(self.tables.transaction);
        let batches = rows.map(move |batch| {
            let _held = &transaction;
            batch.map_err(Error::from)
        });
        Ok(Rows { schema: query.schema, batches: self.interrupt.guard(batches.boxed()), tag: Tag::Counted("SELECT") })
    }

    async fn explain(&self, plan: &LogicalPlan, analyze: bool) -> Result<Outcome> {
        let engine = &self.tables.environment.engine;
        let plan = engine.compile(plan).await?;
        let text = if analyze {
            engine.stream(plan.clone())?.try_for_each(|_| async { Ok(()) }).await?;
            DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false).to_string()
        } else {
            DisplayableExecutionPlan::new(plan.as_ref()).indent(false).to_string()
        };
        Ok(Outcome::rows(reports::lines("QUERY PLAN", &text.lines().collect::<Vec<_>>())?, "EXPLAIN"))
    }

    async fn write(&mut self, statement: &Statement) -> Result<Outcome> {
        let tables = &mut self.tables;
        if let Some((target, changes)) = bind_changes(tables, statement).await? {
            let (operation, tag) = match statement {
                Statement::Insert(_) => ("WRITE", "INSERT 0"),
                Statement::Update(_) => ("UPDATE", "UPDATE"),
                Statement::Delete(_) => ("DELETE", "DELETE"),
                _ => ("MERGE", "MERGE"),
            };
            return Ok(Outcome::Done(format!("{tag} {}", tables.change_rows(&target, changes, operation).await?)));
        }
        let done = |tag: &str, outcome: Result<()>| outcome.map(|()| Outcome::done(tag));
        match statement {
            Statement::Truncate(names) => {
                for name in names {
                    tables.truncate(name).await?;
                }
                Ok(Outcome::done("TRUNCATE TABLE"))
            }
            Statement::CopyFrom { table, columns, options } => {
                let rows = copy::receive(tables, table, columns, options, self.events).await?;
                Ok(Outcome::Done(format!("COPY {rows}")))
            }
            Statement::CopyToFile { query, path, format } => {
                let query = tables.binder().bind(query)?;
                Ok(Outcome::Done(format!("COPY {}", export::write(tables, &query, path, format).await?)))
            }
            Statement::CreateConnection { name, url, options, or_replace } => {
                Endpoint::check_options(url, options.keys())?;
                done("CREATE CONNECTION", tables.create_connection(name, url, options.clone(), *or_replace))
            }
            Statement::DropConnection { names, if_exists } => {
                for name in names {
                    if let Err(error) = tables.drop_connection(name) {
                        tables.skip_if(*if_exists && *error.code() == SqlState::UNDEFINED_OBJECT, error)?;
                    }
                }
                Ok(Outcome::done("DROP CONNECTION"))
            }
            Statement::Roles(change) => done(change.tag(), tables.manage_roles(change)),
            Statement::CreateSchema { name, if_not_exists, owner } => {
                done("CREATE SCHEMA", tables.create_schema(name, *if_not_exists, owner.as_ref()))
            }
            Statement::CreateTable(create) => Ok(Outcome::Done(
                tables.create_table(create).await?.map_or("CREATE TABLE".into(), |rows| format!("SELECT {rows}")),
            )),
            Statement::AttachTable { name, existing, location } => {
                done("CREATE TABLE", tables.attach_table(name, *existing, location).await)
            }
            Statement::CreateView(create) => done("CREATE VIEW", tables.create_view(create).await),
            Statement::CreateIndex(index) => done("CREATE INDEX", tables.create_index(index).await),
            Statement::DiscardTemporary => done("DISCARD TEMP", tables.drop_temporary()),
            Statement::Drop { kind, names, if_exists, cascade } => done(
                &format!("DROP {}", noun(*kind).to_uppercase()),
                tables.drop_objects(*kind, names, *if_exists, *cascade),
            ),
            Statement::AlterTable { kind, name, if_exists, actions } => done(
                &format!("ALTER {}", noun(*kind).to_uppercase()),
                tables.alter(*kind, name, *if_exists, actions).await,
            ),
            Statement::Comment { on, text } => done("COMMENT", tables.comment(on, text.clone()).await),
            Statement::Restore { table, to } => done("RESTORE", tables.restore(table, to).await),
            Statement::Optimize { table, zorder } => {
                let target = tables.target(tables.table(table)?.id).await?;
                let zorder = if zorder.is_empty() { Vec::new() } else { target.listed_columns(zorder)? };
                let context = tables.environment.engine.task_context();
                let counts = tables.transaction.optimize(target.relation.id, &zorder, context).await?;
                Ok(Outcome::rows(reports::optimized(&[counts])?, "OPTIMIZE"))
            }
            Statement::Vacuum { table, retain, dry_run } => self.vacuum(table.as_ref(), *retain, *dry_run).await,
            Statement::CreateDataflow(create) => {
                self.refreshes.extend(dataflow::create(tables, create).await?);
                Ok(Outcome::done(if create.materialized_view { "CREATE MATERIALIZED VIEW" } else { "CREATE DATAFLOW" }))
            }
            Statement::AlterDataflow(name, change) => done("ALTER DATAFLOW", dataflow::alter(tables, name, change)),
            Statement::Refresh(refresh) if let Some(attempt) = self.attempt => {
                self.refreshes = dataflow::refresh(tables, refresh, attempt).await?;
                let steps: Vec<_> = self.refreshes.iter().flat_map(|run| run.outcome.steps.clone()).collect();
                match refresh.materialized_view {
                    true => Ok(Outcome::done("REFRESH MATERIALIZED VIEW")),
                    false => Ok(Outcome::rows(reports::refresh(&steps)?, "REFRESH DATAFLOW")),
                }
            }
            _ => Err(Error::internal("expected a statement that writes")),
        }
    }

    /// With no name, only the tables that Lakewire owns are touched.
    async fn vacuum(
        &self,
        name: Option<&TableName>,
        retain: Option<std::time::Duration>,
        dry_run: bool,
    ) -> Result<Outcome> {
        let is_owned =
            |table: &lakewire_catalog::Table| matches!(table.storage, lakewire_catalog::Storage::Owned { .. });
        let tables = match name {
            Some(name) => vec![self.tables.table(name)?],
            None => self
                .tables
                .catalog()
                .relations()
                .filter(|table| table.as_table().is_some_and(is_owned))
                .cloned()
                .collect(),
        };
        let mut files = Vec::new();
        for table in tables {
            files.extend(self.tables.transaction.vacuum(table.id, retain, dry_run).await?);
        }
        if dry_run {
            return Ok(Outcome::rows(reports::lines("path", &files)?, "VACUUM"));
        }
        self.tables.notify(format!("removed {} files", files.len()));
        Ok(Outcome::done("VACUUM"))
    }
}
