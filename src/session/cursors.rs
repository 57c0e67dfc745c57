//! DECLARE, FETCH, MOVE and CLOSE. A cursor is a query's stream of rows, paused: it only goes forward.
//!
//! The stream holds the snapshot that it reads, so a cursor WITH HOLD outlives its transaction without being copied.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::cancel::Interrupt;
use super::{Batches, Outcome, Rows, Session, Status, Tag};
use crate::error::{Error, Result, SqlState};
use crate::query::Parameters;
use crate::sql::{Declare, Fetch, Statement};

#[derive(Default)]
pub struct Cursors {
    open: Vec<Cursor>,
    declared: Mark,
}

/// How many cursors had been declared at some moment.
pub type Mark = u64;

struct Cursor {
    name: String,
    declared_after: Mark,
    hold: bool,
    schema: SchemaRef,
    /// A fetch takes this and gives it back at its end. One that fails does not, since it has lost rows.
    unread: Arc<Mutex<Option<Unread>>>,
}

struct Unread {
    first: Option<RecordBatch>,
    rest: Batches,
}

impl Session {
    pub(super) async fn declare(
        &mut self,
        declare: &Declare,
        parameters: &Arc<Parameters>,
        interrupt: &Interrupt,
    ) -> Result<Outcome> {
        let name = declare.name.text.clone();
        if !declare.hold && self.status() == Status::Idle {
            let message = "DECLARE CURSOR can only be used in transaction blocks";
            return Err(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message)
                .hint("Run BEGIN first, or declare the cursor WITH HOLD."));
        }
        if self.cursors.find(&name).is_ok() {
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists")));
        }
        let (interrupt, _while_declaring) = interrupt.lend();
        let query = Statement::Query(declare.query.clone());
        let Outcome::Rows(Rows { schema, batches, .. }) =
            Box::pin(self.run(&query, parameters, &interrupt, None)).await?
        else {
            return Err(Error::internal("a cursor's query gave no rows"));
        };
        let unread = Arc::new(Mutex::new(Some(Unread { first: None, rest: batches })));
        let declared_after = self.cursors.mark();
        self.cursors.open.push(Cursor { name, declared_after, hold: declare.hold, schema, unread });
        self.cursors.declared += 1;
        Ok(Outcome::done("DECLARE CURSOR"))
    }

    pub(super) async fn fetch(&self, fetch: &Fetch, interrupt: &Interrupt) -> Result<Outcome> {
        let cursor = self.cursors.find(&fetch.cursor.text)?;
        let mut batches = interrupt.guard(cursor.next_rows(fetch.count)?);
        if !fetch.discards {
            return Ok(Outcome::Rows(Rows { schema: cursor.schema.clone(), batches, tag: Tag::Counted("FETCH") }));
        }
        let mut rows = 0;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
        }
        Ok(Outcome::Done(format!("MOVE {rows}")))
    }

    pub fn cursor_columns(&self, name: &str) -> Result<SchemaRef> {
        self.cursors.find(name).map(|cursor| cursor.schema.clone())
    }

    /// Closes the cursor, if there is one of this name.
    pub fn close_cursor(&mut self, name: &str) {
        self.cursors.open.retain(|cursor| cursor.name != name);
    }
}

impl Cursors {
    pub fn names(&self) -> Vec<String> {
        self.open.iter().map(|cursor| cursor.name.clone()).collect()
    }

    pub fn mark(&self) -> Mark {
        self.declared
    }

    pub fn close_since(&mut self, mark: Mark) {
        self.open.retain(|cursor| cursor.declared_after < mark);
    }

    pub fn close_unheld(&mut self) {
        self.open.retain(|cursor| cursor.hold);
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    fn find(&self, name: &str) -> Result<&Cursor> {
        let missing = || Error::new(SqlState::INVALID_CURSOR_NAME, format!("cursor \"{name}\" does not exist"));
        self.open.iter().find(|cursor| cursor.name == name).ok_or_else(missing)
    }
}

impl Cursor {
    fn next_rows(&self, count: usize) -> Result<Batches> {
        let home = self.unread.clone();
        let unread = home.lock().take().ok_or_else(|| {
            Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, format!("cursor \"{}\" cannot be read", self.name))
                .detail("An earlier fetch from it did not finish.")
        })?;
        let batches = stream::try_unfold(Some((unread, count, home)), |state| async move {
            let Some((mut unread, wanted, home)) = state else { return Ok::<_, Error>(None) };
            match unread.up_to(wanted).await? {
                Some(batch) if batch.num_rows() < wanted => {
                    let wanted = wanted - batch.num_rows();
                    Ok(Some((batch, Some((unread, wanted, home)))))
                }
                last => {
                    *home.lock() = Some(unread);
                    Ok(last.map(|batch| (batch, None)))
                }
            }
        });
        Ok(batches.boxed())
    }
}

impl Unread {
    async fn up_to(&mut self, rows: usize) -> Result<Option<RecordBatch>> {
        if self.first.is_none() {
            self.first = self.rest.try_next().await?;
        }
        let Some(batch) = self.first.take() else { return Ok(None) };
        let rows = rows.min(batch.num_rows());
        self.first = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        Ok(Some(batch.slice(0, rows)))
    }
}
