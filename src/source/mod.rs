//! The functions that read from outside the warehouse: `read_csv`, `list_files` and their kin.
//!
//! Opening a source lists its files anew, settles its columns and returns a plan. The plan reads
//! exactly the files that were listed, and the fingerprint changes whenever they do.

mod arrivals;
mod cells;
mod columnar;
mod csv;
mod excel;
mod folder;
mod json;
mod lists;
mod options;
pub mod postgres;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use lakewire_catalog::{Catalog, Node};

pub use self::arrivals::{Arrivals, Had};
use self::cells::Settings;
use self::cells::format::Format;
pub use self::cells::{Choice, Folder};
use self::csv::Csv;
use self::excel::Excel;
use self::json::Json;
use self::options::Options;
use crate::error::{Error, Result, SqlState};
use crate::lake::Lake;
use crate::storage::{Files, Listed, Listing, redact};
use crate::types::Zone;

pub struct Call {
    pub function: String,
    /// For `read_postgres`, the connection.
    pub path: String,
    /// For `read_postgres`, the table or query.
    pub query: Option<String>,
    /// Names are in lower case.
    pub options: Vec<(String, ScalarValue)>,
    /// The session's, for times that have none in a column that is declared `timestamptz`.
    pub zone: Zone,
    /// What [`Sources::list`] gave, if the caller has chosen among the files.
    pub folder: Option<Folder>,
    /// The files to read, in place of all that the path means.
    listing: Option<Listing>,
    /// The columns that earlier files had. They settle types that these files leave open.
    earlier_columns: Vec<(String, DataType)>,
}

/// How much of a file that declares no types is read to settle them.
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
    /// The call, and the names, sizes and revisions of its files.
    pub fingerprint: String,
    /// Set if the path is a folder or a glob.
    pub parts: Option<Arc<Parts>>,
    /// No fingerprint can tell whether it has changed.
    pub volatile: bool,
    pub notices: Vec<String>,
    /// Set if its types come from a sample only.
    pub guess: Option<Guess>,
}

impl Source {
    fn new(plan: LogicalPlan, fingerprint: String) -> Self {
        Self { plan, fingerprint, parts: None, volatile: false, notices: Vec::new(), guess: None }
    }
}

/// The name of the last column of [`Parts::rows`]. No file or folder gives a column this name.
const PART: &str = "/file";

/// The files of a folder, for reading some without the others.
pub struct Parts {
    /// The name and revision of each.
    pub files: Vec<(String, i64)>,
    pub bytes: u64,
    /// How cells become values. While it stays the same, so do the rows of an unchanged file.
    pub reading: String,
    /// The source's columns and then the file's name, from the files at these places.
    pub rows: Box<SomeFiles>,
}

type SomeFiles = dyn Fn(&[usize]) -> Result<LogicalPlan> + Send + Sync;

impl Parts {
    fn new<'a>(
        files: impl Iterator<Item = &'a Listed> + Clone,
        reading: String,
        rows: impl Fn(&[usize]) -> Result<LogicalPlan> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let bytes = files.clone().map(|file| file.meta.size).sum();
        let files = files.map(|file| (file.name.clone(), file.revision)).collect();
        Arc::new(Self { files, bytes, reading, rows: Box::new(rows) })
    }
}

pub struct Guess {
    cache: Arc<cells::Cache>,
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
    cache: Arc<cells::Cache>,
}

impl Sources {
    pub const FUNCTIONS: [&str; 8] = [
        "read_csv",
        "read_xlsx",
        "read_json",
        "read_parquet",
        "read_delta",
        "read_postgres",
        "list_files",
        "list_sheets",
    ];

    /// Lists the files, if the reader would have to read them to learn their columns.
    pub async fn list(lake: &Lake, catalog: &Catalog, call: &mut Call) -> Result<Option<Folder>> {
        let options = match call.function.as_str() {
            "read_csv" => Options::new(call, Csv::OPTIONS)?,
            "read_xlsx" => Options::new(call, Excel::OPTIONS)?,
            "read_json" => Options::new(call, Json::OPTIONS)?,
            _ => return Ok(None),
        };
        let (settings, extras) = (Arc::new(Settings::new(&options, call.zone)?), options.extras()?);
        let format: Arc<dyn Format> = match call.function.as_str() {
            "read_csv" => Arc::new(Csv::new(&options)?),
            "read_xlsx" => Arc::new(Excel::new(&options, &settings)?),
            _ => Arc::new(Json::new(&options)?),
        };
        let listing = call.list(&lake.files(catalog)).await?;
        Ok(Some(Folder { format, settings, extras, listing, choice: None }))
    }

    pub async fn open(&self, lake: &Lake, catalog: &Catalog, mut call: Call, inference: Inference) -> Result<Source> {
        let folder = match call.folder.take() {
            None => Self::list(lake, catalog, &mut call).await?,
            listed => listed,
        };
        if let Some(folder) = folder {
            return folder.open(&call, inference, &self.cache).await;
        }
        match (call.function.as_str(), &call.query) {
            ("read_parquet", _) => columnar::open_parquet(&lake.files(catalog), call).await,
            ("read_delta", _) => columnar::open_delta(lake, catalog, &call).await,
            (function, _) if !call.options.is_empty() => {
                Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("{function} has no options")))
            }
            ("read_postgres", Some(query)) => postgres::open(catalog, &call.path, query).await,
            ("list_files", _) => lists::files(&call, &lake.files(catalog).list(&call.path).await?),
            ("list_sheets", _) => lists::sheets(&call, &lake.files(catalog).list(&call.path).await?).await,
            (other, _) => Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {other} does not exist"))),
        }
    }
}

impl Call {
    pub fn new(
        function: String,
        path: String,
        query: Option<String>,
        options: Vec<(String, ScalarValue)>,
        zone: Zone,
    ) -> Self {
        Self { function, path, query, options, zone, folder: None, listing: None, earlier_columns: Vec::new() }
    }

    /// The same call, with no files chosen.
    fn alike(&self) -> Self {
        Self::new(self.function.clone(), self.path.clone(), self.query.clone(), self.options.clone(), self.zone)
    }

    pub fn wants_new_files_only(&self) -> Result<bool> {
        Ok(Options::unchecked(self).flag(options::NEW_FILES_ONLY)? == Some(true))
    }

    /// What lineage calls the source.
    pub fn node(&self) -> Node {
        match &self.query {
            Some(query) => Node::Database(format!("{query} at {}", self.path)),
            None => Node::File(redact(&self.path)),
        }
    }

    async fn list(&mut self, files: &Files) -> Result<Listing> {
        match self.listing.take() {
            Some(listing) => Ok(listing),
            None => files.list(&self.path).await,
        }
    }

    /// The function and its options, whatever their order.
    fn signature(&self) -> String {
        let options = self.options.iter().map(|(name, value)| format!("{name}={:?}", value.to_string()));
        format!("{}({})", self.function, options.sorted().join(","))
    }

    fn fingerprint(&self, listing: &Listing) -> String {
        let mut files =
            listing.files.iter().map(|file| format!("{:?} {} {}", file.name, file.meta.size, file.revision));
        format!("{} {}", self.signature(), files.join(" "))
    }

    fn scan(&self, table: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
        Ok(LogicalPlanBuilder::scan(TableReference::bare(self.function.as_str()), provider_as_source(table), None)?)
    }
}
