//! Transaction blocks, explicit and implicit, with savepoints and the settings that roll back with them.

use lakewire_catalog::Catalog;

use super::cursors::Mark;
use super::settings::Settings;
use super::{Outcome, Session, Status};
use crate::dataflow::{self, Delivery, Run};
use crate::error::{Error, Result, SqlState};
use crate::lake::Transaction;
use crate::sql::{Name, Statement};
use crate::system::{Listing, reports};

pub struct Block {
    /// Begun at the first statement that needs one, which is when its snapshot is taken.
    pub transaction: Option<Transaction>,
    /// The catalog that the transaction began with.
    base: Option<Catalog>,
    pub refreshes: Vec<Run>,
    pub deliveries: Vec<Delivery>,
    explicit: bool,
    failed: bool,
    started_at_us: i64,
    savepoints: Vec<Savepoint>,
    cursors: Mark,
    settings_on_rollback: Settings,
    /// The session's settings less those that SET LOCAL made.
    settings_on_commit: Settings,
}

struct Savepoint {
    name: Name,
    transaction: Transaction,
    refreshes: usize,
    deliveries: usize,
    cursors: Mark,
    settings: Settings,
    settings_on_commit: Settings,
}

impl Block {
    pub fn started_at_us(&self) -> i64 {
        self.started_at_us
    }
}

impl Session {
    pub fn status(&self) -> Status {
        match &self.block {
            Some(block) if block.failed => Status::Failed,
            Some(block) if block.explicit => Status::InTransaction,
            _ => Status::Idle,
        }
    }

    /// Commits the implicit transaction, if one is open.
    pub async fn finish(&mut self) -> Result<()> {
        self.apply_requests()?;
        if self.status() == Status::Idle { self.commit().await } else { Ok(()) }
    }

    /// After an error: rolls an implicit transaction back, and fails an explicit one.
    pub fn fail(&mut self) {
        self.requests.lock().clear();
        match &mut self.block {
            Some(block) if block.explicit => block.failed = true,
            _ => self.rollback(),
        }
    }

    /// Comes before any work on a statement: catches up with the last one, and refuses it in a failed transaction.
    pub(super) fn admit(&mut self, statement: &Statement) -> Result<()> {
        self.apply_requests()?;
        let ends_failure = matches!(statement, Statement::Commit | Statement::Rollback | Statement::RollbackTo(_));
        if self.status() == Status::Failed && !ends_failure {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    pub(super) fn block(&mut self) -> &mut Block {
        self.block.get_or_insert_with(|| Block {
            transaction: None,
            base: None,
            refreshes: Vec::new(),
            deliveries: Vec::new(),
            explicit: false,
            failed: false,
            started_at_us: chrono::Utc::now().timestamp_micros(),
            savepoints: Vec::new(),
            cursors: self.cursors.mark(),
            settings_on_rollback: self.settings.clone(),
            settings_on_commit: self.settings.clone(),
        })
    }

    /// A copy of the open transaction, or a new one.
    pub(super) fn current_transaction(&self) -> Transaction {
        let open = self.block.as_ref().and_then(|block| block.transaction.clone());
        open.unwrap_or_else(|| self.warehouse.engine.lake.begin(&self.temporary))
    }

    /// The same, and the block keeps to it from here on.
    pub(super) fn hold_transaction(&mut self) -> Transaction {
        let transaction = self.current_transaction();
        let block = self.block();
        block.base.get_or_insert_with(|| transaction.catalog().clone());
        block.transaction = Some(transaction.clone());
        transaction
    }

    /// Runs the statement if it is about the session rather than the warehouse.
    pub(super) async fn control(&mut self, statement: &Statement) -> Result<Option<Outcome>> {
        let tag = match statement {
            Statement::Begin { read_only } => self.begin(*read_only)?,
            Statement::Commit | Statement::Rollback => self.end(matches!(statement, Statement::Commit)).await?,
            Statement::Savepoint(name) => self.savepoint(name)?,
            Statement::Release(name) => {
                let index = self.find_savepoint(name, "RELEASE SAVEPOINT")?;
                self.block().savepoints.truncate(index);
                "RELEASE"
            }
            Statement::RollbackTo(name) => self.rollback_to(name)?,
            Statement::SetTransaction { read_only } => {
                if let Some(read_only) = read_only {
                    self.change_settings(true, |settings| settings.set_read_only(*read_only))?;
                }
                "SET"
            }
            Statement::Set { name, values, local } => {
                if let ("role", [role]) = (name.as_str(), values.as_slice()) {
                    self.role_named(self.current_transaction().catalog(), role)?;
                }
                let local = *local || name == "transaction_read_only";
                self.change_settings(local, |settings| settings.set(name, values))?;
                "SET"
            }
            Statement::Reset(name) => {
                self.change_settings(false, |settings| settings.reset(name.as_deref()))?;
                "RESET"
            }
            Statement::Show(name) => return Ok(Some(Outcome::rows(self.show(name.as_deref())?, "SHOW"))),
            Statement::DiscardAll if self.status() != Status::Idle => {
                return Err(Error::new(
                    SqlState::ACTIVE_SQL_TRANSACTION,
                    "DISCARD ALL cannot run inside a transaction block",
                ));
            }
            Statement::DiscardAll => {
                self.commit().await?;
                self.settings.reset(None)?;
                self.temporary = Default::default();
                self.cursors.close_all();
                "DISCARD ALL"
            }
            Statement::DiscardNothing(tag) => *tag,
            Statement::Close(None) => {
                self.cursors.close_all();
                "CLOSE CURSOR ALL"
            }
            Statement::Close(Some(name)) => {
                self.cursor_columns(&name.text)?;
                self.close_cursor(&name.text);
                "CLOSE CURSOR"
            }
            // Prepared statements belong to the connection.
            Statement::Execute { .. } => return Err(Error::unsupported("EXECUTE of another EXECUTE")),
            Statement::Prepare(_) => "PREPARE",
            Statement::Deallocate(None) => "DEALLOCATE ALL",
            Statement::Deallocate(Some(_)) => "DEALLOCATE",
            _ => return Ok(None),
        };
        Ok(Some(Outcome::done(tag)))
    }

    pub(super) fn show(&self, name: Option<&str>) -> Result<arrow::array::RecordBatch> {
        match name {
            Some(name) => self.settings.get(name).and_then(|(name, value)| reports::lines(name, &[value])),
            None => Listing::of(&self.settings.all())
                .text("name", |(name, _)| Some(name))
                .text("setting", |(_, value)| Some(value))
                .finish(),
        }
    }

    pub(super) fn change_settings(&mut self, local: bool, change: impl Fn(&mut Settings) -> Result<()>) -> Result<()> {
        let block = self.block();
        if !local {
            change(&mut block.settings_on_commit)?;
        }
        change(&mut self.settings)
    }

    fn begin(&mut self, read_only: bool) -> Result<&'static str> {
        if std::mem::replace(&mut self.block().explicit, true) {
            self.warn(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress"));
        }
        if read_only {
            self.settings.set_read_only(true)?;
        }
        Ok("BEGIN")
    }

    async fn end(&mut self, commit: bool) -> Result<&'static str> {
        if self.status() == Status::Idle {
            self.warn(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress"));
        }
        if commit && self.status() != Status::Failed {
            return self.commit().await.map(|()| "COMMIT");
        }
        self.rollback();
        Ok("ROLLBACK")
    }

    async fn commit(&mut self) -> Result<()> {
        let Some(mut block) = self.block.take() else { return Ok(()) };
        block.savepoints.clear();
        let committed = match block.transaction.zip(block.base) {
            Some((transaction, _)) if block.deliveries.is_empty() => {
                transaction.commit().await.map(|temporary| self.temporary = temporary)
            }
            Some((transaction, base)) => {
                let (engine, interrupt) =
                    (self.warehouse.engine.clone(), self.canceller.watch(self.settings.statement_timeout()));
                let commit = dataflow::commit(&engine, transaction, &base, &block.deliveries, &interrupt.token);
                let committed = Box::pin(commit).await.map_err(|error| interrupt.explain(error));
                committed.map(|temporary| self.temporary = temporary)
            }
            None => Ok(()),
        };
        self.cursors.close_unheld();
        if committed.is_err() {
            self.cursors.close_since(block.cursors);
        }
        self.settings = if committed.is_ok() { block.settings_on_commit } else { block.settings_on_rollback };
        block.refreshes.iter_mut().for_each(|refresh| refresh.finish(committed.as_ref().copied()));
        committed
    }

    fn rollback(&mut self) {
        if let Some(block) = self.block.take() {
            self.settings = block.settings_on_rollback;
            self.cursors.close_since(block.cursors);
        }
    }

    fn savepoint(&mut self, name: &Name) -> Result<&'static str> {
        self.check_in_block("SAVEPOINT")?;
        let (transaction, settings, cursors) = (self.hold_transaction(), self.settings.clone(), self.cursors.mark());
        let block = self.block();
        let (refreshes, deliveries) = (block.refreshes.len(), block.deliveries.len());
        let (name, settings_on_commit) = (name.clone(), block.settings_on_commit.clone());
        block.savepoints.push(Savepoint {
            name,
            transaction,
            refreshes,
            deliveries,
            cursors,
            settings,
            settings_on_commit,
        });
        Ok("SAVEPOINT")
    }

    fn rollback_to(&mut self, name: &Name) -> Result<&'static str> {
        let index = self.find_savepoint(name, "ROLLBACK TO SAVEPOINT")?;
        let block = self.block();
        block.savepoints.truncate(index + 1);
        let savepoint = &block.savepoints[index];
        block.transaction = Some(savepoint.transaction.clone());
        block.refreshes.truncate(savepoint.refreshes);
        block.deliveries.truncate(savepoint.deliveries);
        block.settings_on_commit = savepoint.settings_on_commit.clone();
        block.failed = false;
        let cursors = savepoint.cursors;
        self.settings = savepoint.settings.clone();
        self.cursors.close_since(cursors);
        Ok("ROLLBACK")
    }

    fn find_savepoint(&mut self, name: &Name, command: &str) -> Result<usize> {
        self.check_in_block(command)?;
        let found = self.block().savepoints.iter().rposition(|savepoint| savepoint.name.text == name.text);
        found.ok_or_else(|| {
            Error::new(SqlState::S_E_INVALID_SPECIFICATION, format!("savepoint \"{name}\" does not exist"))
        })
    }

    fn check_in_block(&self, command: &str) -> Result<()> {
        if self.status() == Status::Idle {
            let message = format!("{command} can only be used in transaction blocks");
            return Err(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message));
        }
        Ok(())
    }
}
