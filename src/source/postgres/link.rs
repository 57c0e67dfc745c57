//! One transaction in another database, on a connection of its own.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use postgres_types::Kind;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, NoTls};

use super::Endpoint;
use crate::error::{Error, Result, SqlState};
use crate::types::{self, CHAR, NUMERIC};

pub struct Link {
    pub client: Client,
    endpoint: Arc<Endpoint>,
    /// The task that owns the socket, until the transaction has ended.
    driver: Option<AbortHandle>,
}

#[derive(Debug)]
pub struct Column {
    pub name: String,
    /// `None` if no type here holds its values.
    pub data_type: Option<DataType>,
}

impl Link {
    /// `mode` is what follows BEGIN.
    pub async fn begin(endpoint: &Arc<Endpoint>, mode: &str) -> Result<Self> {
        let login = async {
            let socket = endpoint.dial().await?;
            endpoint.login.connect_raw(socket, NoTls).await.map_err(from_driver)
        };
        let login = timeout(endpoint.connect_timeout, login).await.unwrap_or_else(|_| {
            Err(Error::new(SqlState::CONNECTION_EXCEPTION, "timeout expired")
                .hint("Check the address, or raise connect_timeout."))
        });
        let (client, driver) = login.map_err(|error| {
            let message =
                format!("connection \"{}\": could not connect to {}: {error}", endpoint.name, endpoint.address());
            let failure = Error::new(SqlState::SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION, message);
            error.report().hint.iter().fold(failure, Error::hint)
        })?;
        let link = Self { client, endpoint: endpoint.clone(), driver: Some(tokio::spawn(driver).abort_handle()) };
        let lock_timeout = endpoint.lock_timeout.as_millis();
        link.run(&format!(
            "BEGIN {mode}; SET LOCAL lock_timeout = {lock_timeout}; \
             SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres"
        ))
        .await?;
        Ok(link)
    }

    /// `verb` is COMMIT or ROLLBACK.
    pub async fn end(mut self, verb: &str) -> Result<()> {
        self.run(verb).await?;
        // The task says goodbye once the client is dropped.
        self.driver = None;
        Ok(())
    }

    pub async fn run(&self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).await.map_err(|error| self.fault(error))
    }

    /// The columns of a table, or of a subquery with its alias. Nothing is run.
    pub async fn columns(&self, from: &str) -> Result<Vec<Column>> {
        let query = format!("SELECT * FROM {from}");
        let statement = self.client.prepare(&query).await.map_err(|error| self.fault(error))?;
        let columns = statement.columns().iter();
        Ok(columns.map(|column| Column { name: column.name().into(), data_type: data_type(column) }).collect())
    }

    pub fn fault(&self, error: tokio_postgres::Error) -> Error {
        from_driver(error).within(format!("connection \"{}\"", self.endpoint.name))
    }
}

impl Drop for Link {
    /// Closing the socket rolls the transaction back, but a server that is busy does not notice until it is told.
    fn drop(&mut self) {
        let Some(driver) = self.driver.take() else { return };
        driver.abort();
        let Ok(runtime) = Handle::try_current() else { return };
        let (endpoint, token) = (self.endpoint.clone(), self.client.cancel_token());
        runtime.spawn(async move {
            let request = async { token.cancel_query_raw(endpoint.dial().await?, NoTls).await.map_err(from_driver) };
            if !matches!(timeout(endpoint.connect_timeout, request).await, Ok(Ok(()))) {
                tracing::warn!(connection = %endpoint.name, "could not cancel a statement in another database");
            }
        });
    }
}

fn data_type(column: &tokio_postgres::Column) -> Option<DataType> {
    let (item, is_array) = match column.type_().kind() {
        Kind::Array(item) => (item, true),
        _ => (column.type_(), false),
    };
    // Identifiers mean nothing outside their own database, and no table can store them.
    let item = types::from_pg_type(item).filter(|item| !item.is_nested() && ![types::OID, CHAR].contains(item))?;
    let item = if item == NUMERIC { numeric(column.type_modifier())? } else { item };
    Some(if is_array { types::list_of(item) } else { item })
}

fn numeric(modifier: i32) -> Option<DataType> {
    if modifier < 4 {
        return Some(NUMERIC);
    }
    // A negative scale reads as one that is too large.
    let (precision, scale) = ((modifier - 4) >> 16, (modifier - 4) & 0xffff);
    let fits = precision <= i32::from(DECIMAL128_MAX_PRECISION) && scale <= precision;
    fits.then_some(DataType::Decimal128(precision as u8, scale as i8))
}

fn from_driver(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        return Error::new(SqlState::CONNECTION_FAILURE, cause);
    };
    let error = Error::new(refusal.code().clone(), refusal.message());
    let error = refusal.detail().into_iter().fold(error, Error::detail);
    let error = refusal.hint().into_iter().fold(error, Error::hint);
    refusal.where_().into_iter().fold(error, Error::context)
}
