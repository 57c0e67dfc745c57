//! The readers: `read_csv`, `read_parquet` and `read_delta`.
//!
//! Opening a source lists its files anew, settles its columns and returns a plan. The plan reads
//! exactly the files that were listed, and the fingerprint changes whenever they do.

mod columnar;
mod csv;
mod folder;
mod options;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use self::options::Options;
use crate::error::{Error, Result, SqlState};
use crate::lake::Lake;
use crate::storage::Listing;
use crate::types::Zone;

pub struct Call {
    pub function: String,
    pub path: String,
    /// Names are in lower case.
    pub options: Vec<(String, ScalarValue)>,
    /// The session's, for times that have none in a column that is declared `timestamptz`.
    pub zone: Zone,
}

/// How much of a text file is read to settle its types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inference {
    /// Its start, which suits a write. If a later row does not fit, the scan fails with
    /// [`Error::replan`], and the next time the source is opened all of it is read.
    Sample,
    /// All of it, for rows that go to a client and cannot be taken back.
    Whole,
}

pub struct Source {
    /// Its types are canonical and its field names distinct.
    pub plan: LogicalPlan,
    /// The call, and the names, sizes and times of its files.
    pub fingerprint: String,
    /// The path is a folder or a glob.
    pub is_folder: bool,
    pub notices: Vec<String>,
    /// Set if its types come from a sample only.
    pub guess: Option<Guess>,
}

pub struct Guess {
    cache: Arc<csv::Cache>,
    fingerprint: String,
}

impl Guess {
    /// Has the source read whole the next time that it is opened.
    pub fn give_up(self) {
        self.cache.note_failure(&self.fingerprint);
    }
}

/// Opens sources, and remembers what it has learnt of files that have not changed since.
#[derive(Default)]
pub struct Sources {
    csv: Arc<csv::Cache>,
}

impl Sources {
    pub fn is_reader(function: &str) -> bool {
        matches!(function, "read_csv" | "read_parquet" | "read_delta")
    }

    pub async fn open(&self, lake: &Lake, call: Call, inference: Inference) -> Result<Source> {
        match call.function.as_str() {
            "read_csv" => csv::open(lake.files(), &call, inference, &self.csv).await,
            "read_parquet" => columnar::open_parquet(lake.files(), &call).await,
            "read_delta" => columnar::open_delta(lake, &call).await,
            other => Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {other} does not exist"))),
        }
    }
}

impl Call {
    /// The function and its options, whatever their order.
    fn signature(&self) -> String {
        let options = self.options.iter().map(|(name, value)| format!("{name}={:?}", value.to_string()));
        format!("{}({})", self.function, options.sorted().join(","))
    }

    fn fingerprint(&self, listing: &Listing) -> String {
        let mut files = listing
            .files
            .iter()
            .map(|file| format!("{:?} {} {}", file.name, file.meta.size, file.meta.last_modified.timestamp_micros()));
        format!("{} {}", self.signature(), files.join(" "))
    }

    fn scan(&self, table: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
        Ok(LogicalPlanBuilder::scan(TableReference::bare(self.function.as_str()), provider_as_source(table), None)?)
    }
}
