//! The ways in which handling a message fails, and what each does to the connection.

use std::any::Any;
use std::io;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use pgwire::error::PgWireError;

use crate::error::{Error, SqlState};

pub type Flow<T> = Result<T, Fault>;

pub enum Fault {
    /// The client is told, and the connection goes on.
    Statement(Error),
    /// The client is told, and the connection ends.
    Fatal(Error),
    /// Nobody is left to tell.
    Gone,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

impl From<io::Error> for Fault {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

impl From<PgWireError> for Fault {
    fn from(error: PgWireError) -> Self {
        Self::Fatal(violation("invalid message format").detail(format!("{error}.")))
    }
}

pub fn violation(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

/// Makes a panic cost one statement, and not the connection.
pub async fn contain_panic<T>(work: impl Future<Output = Flow<T>>) -> Flow<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(panicked(panic).into()))
}

pub fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Error::internal(format!("internal error: {}", cause.unwrap_or("unknown cause")))
        .hint("This is a bug in Lakewire. Please report it, with the statement.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_one_statements_error() {
        let Err(Fault::Statement(error)) = contain_panic::<()>(async { panic!("out of step") }).await else {
            panic!("the panic was not made an error");
        };
        assert_eq!((error.code().code(), error.to_string().as_str()), ("XX000", "internal error: out of step"));
    }
}
