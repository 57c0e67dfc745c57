//! The one error type: a SQLSTATE with a message, and an optional detail, hint and context.
//!
//! Messages are lowercase and name the object. Details give facts and hints give actions.

use std::fmt;
use std::io;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;
pub use tokio_postgres::error::SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What gives away a library's message as written for programmers: debug text, and its names for columns and types.
const LIBRARY_JARGON: [&str; 18] = [
    "#",
    "@",
    "{",
    "`",
    "\n",
    "Some(",
    "DataFusion",
    "Arrow",
    "Exec",
    "Int16",
    "Int32",
    "Int64",
    "Float32",
    "Float64",
    "Utf8",
    "Decimal128",
    "Date32",
    "Timestamp(",
];

#[derive(Clone, Debug)]
pub struct Error(Box<Report>);

/// What a client is told, in an error or a notice.
#[derive(Clone, Debug)]
pub struct Report {
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub context: Option<String>,
    /// The character of the statement's text at fault, counted from 1.
    pub position: Option<usize>,
    /// A library's own words, for the log and not for the client.
    pub cause: Option<String>,
    /// A file outgrew the types guessed from its first rows, so planning again may succeed.
    pub replan: bool,
}

impl Error {
    pub fn new(code: SqlState, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            code,
            message: message.into(),
            detail: None,
            hint: None,
            context: None,
            position: None,
            cause: None,
            replan: false,
        }))
    }

    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{what} is not supported"))
    }

    pub fn syntax(message: impl Into<String>) -> Self {
        Self::new(SqlState::SYNTAX_ERROR, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(SqlState::INTERNAL_ERROR, message.to_string())
    }

    pub fn canceled() -> Self {
        Self::new(SqlState::QUERY_CANCELED, "canceling statement due to user request")
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn context(mut self, context: impl Into<String>) -> Self {
        self.0.context = Some(context.into());
        self
    }

    pub fn position(mut self, position: usize) -> Self {
        self.0.position = Some(position);
        self
    }

    /// For an error in text that is not the statement's own, where a position would point at the wrong place.
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }

    pub fn replan(mut self) -> Self {
        self.0.replan = true;
        self
    }

    /// Puts what was being done in front of the message, as in `step "a": division by zero`.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub fn report(&self) -> &Report {
        &self.0
    }

    pub fn code(&self) -> &SqlState {
        &self.0.code
    }

    /// Our own error, if a library has only wrapped it.
    fn wrapped_in(outer: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(outer), |error| error.source())
            .find_map(|error| error.downcast_ref::<Self>())
            .cloned()
    }

    fn from_io(error: &io::Error) -> Self {
        let code = match error.kind() {
            io::ErrorKind::NotFound => SqlState::UNDEFINED_FILE,
            io::ErrorKind::PermissionDenied => SqlState::INSUFFICIENT_PRIVILEGE,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            _ => SqlState::IO_ERROR,
        };
        Self::new(code, error.to_string())
    }

    /// A library's message if a user can read it. Otherwise that goes to the log, and the user gets `summary`.
    fn from_library(code: SqlState, message: &str, summary: &str) -> Self {
        if LIBRARY_JARGON.iter().any(|jargon| message.contains(jargon)) {
            return Self::logged(code, message, summary);
        }
        let mut characters = message.chars();
        let first = characters.next().map(|first| first.to_ascii_lowercase());
        Self::new(code, first.into_iter().chain(characters).collect::<String>())
    }

    fn logged(code: SqlState, cause: &str, summary: &str) -> Self {
        let mut error = Self::new(code, summary).hint("The server's log has the cause.");
        error.0.cause = Some(cause.into());
        error
    }

    fn engine_fault(cause: &str) -> Self {
        Self::logged(SqlState::INTERNAL_ERROR, cause, "the query engine failed")
    }

    fn not_implemented(cause: &str) -> Self {
        let summary = if cause.contains("sliding accumulator") {
            "this aggregate is not supported over a window frame whose start moves"
        } else {
            "this form of query is not supported"
        };
        Self::from_library(SqlState::FEATURE_NOT_SUPPORTED, cause, summary)
    }

    fn from_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => Self::new(SqlState::DIVISION_BY_ZERO, "division by zero"),
            ArrowError::ArithmeticOverflow(_) => Self::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value out of range"),
            ArrowError::CastError(message) | ArrowError::ParseError(message) => {
                Self::from_library(SqlState::INVALID_TEXT_REPRESENTATION, message, "a value does not fit its new type")
            }
            ArrowError::InvalidArgumentError(message) | ArrowError::ComputeError(message) => {
                Self::from_library(SqlState::DATA_EXCEPTION, message, "a value could not be computed")
            }
            ArrowError::NotYetImplemented(message) => Self::not_implemented(message),
            ArrowError::ParquetError(message) => Self::new(SqlState::DATA_CORRUPTED, message),
            ArrowError::IoError(_, error) => Self::from_io(error),
            other => Self::engine_fault(&other.to_string()),
        }
    }

    fn from_engine(error: &DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::ArrowError(error, _) => Self::from_arrow(error),
            DataFusionError::IoError(error) => Self::from_io(error),
            DataFusionError::ParquetError(error) => Self::new(SqlState::DATA_CORRUPTED, error.to_string()),
            DataFusionError::ObjectStore(error) => Self::new(SqlState::IO_ERROR, error.to_string()),
            DataFusionError::NotImplemented(message) => Self::not_implemented(message),
            DataFusionError::Plan(message) => Self::from_library(
                SqlState::SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
                message,
                "the query could not be planned",
            ),
            DataFusionError::Execution(message) if message.contains("more than one row") => Self::new(
                SqlState::CARDINALITY_VIOLATION,
                "more than one row returned by a subquery used as an expression",
            ),
            DataFusionError::Execution(message) => {
                Self::from_library(SqlState::DATA_EXCEPTION, message, "a value could not be computed")
            }
            DataFusionError::ResourcesExhausted(_) => Self::new(SqlState::OUT_OF_MEMORY, "out of memory")
                .hint("Raise --memory-limit, or make the query read less."),
            other => Self::engine_fault(&other.message()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::wrapped_in(&error).unwrap_or_else(|| Self::from_engine(&error))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::wrapped_in(&error).unwrap_or_else(|| Self::from_arrow(&error))
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::wrapped_in(&error).unwrap_or_else(|| Self::new(SqlState::DATA_CORRUPTED, error.to_string()))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::wrapped_in(&error).unwrap_or_else(|| Self::from_io(&error))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::wrapped_in(&error).unwrap_or_else(|| match error {
            object_store::Error::NotFound { path, .. } => {
                Self::new(SqlState::UNDEFINED_FILE, format!("file \"{path}\" does not exist"))
            }
            other => Self::new(SqlState::IO_ERROR, other.to_string()),
        })
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_cancelled() { Self::canceled() } else { Self::engine_fault(&error.to_string()) }
    }
}

impl From<lakewire_catalog::Denied> for Error {
    fn from(denied: lakewire_catalog::Denied) -> Self {
        Self::new(SqlState::INSUFFICIENT_PRIVILEGE, denied.message).hint(denied.hint)
    }
}

impl From<lakewire_catalog::Error> for Error {
    fn from(error: lakewire_catalog::Error) -> Self {
        Self::new(if error.is_disk_full() { SqlState::DISK_FULL } else { SqlState::IO_ERROR }, error.to_string())
    }
}
