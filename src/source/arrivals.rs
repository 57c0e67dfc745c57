//! `new_files_only`: a reader that leaves out the files that its step has taken before.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::MemTable;
use lakewire_catalog::{Catalog, Revisions};

use super::{Call, Inference, Source, Sources};
use crate::error::{Error, Result};
use crate::lake::Lake;
use crate::storage::{Listed, is_empty_match, redact};

/// What the readers of one step need not read again.
#[derive(Default)]
pub struct Had {
    pub by_reader: BTreeMap<String, Revisions>,
    /// For a reader with no record, which may be an earlier one in other words.
    pub otherwise: Revisions,
    /// As in [`lakewire_catalog::Taken`].
    pub columns: BTreeMap<String, Vec<(String, String)>>,
}

/// What a reader found that its step has not taken.
#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    pub files: Revisions,
    /// One of them that was taken before, with other content.
    pub changed: Option<String>,
    /// The files that it has had, or counts as having had.
    pub had: Revisions,
    /// Its options and its path.
    pub reader: String,
    pub columns: Vec<(String, String)>,
}

impl Sources {
    pub async fn open_new_files(
        &self,
        lake: &Lake,
        catalog: &Catalog,
        mut call: Call,
        inference: Inference,
        taken: &Had,
    ) -> Result<(Source, Arrivals)> {
        if !["read_csv", "read_xlsx", "read_json", "read_parquet"].contains(&call.function.as_str()) {
            return Err(Error::unsupported(format_args!("new_files_only on {}", call.function)));
        }
        let reader = format!("{} {}", call.signature(), redact(&call.path));
        let typed = |(name, data_type): &(String, String)| Some((name.clone(), data_type.parse().ok()?));
        let known: Option<Vec<(String, DataType)>> =
            taken.columns.get(&reader).and_then(|columns| columns.iter().map(typed).collect());
        let had = taken.by_reader.get(&reader).unwrap_or(&taken.otherwise);
        let mut arrivals = Arrivals { reader, had: had.clone(), ..Arrivals::default() };

        let listing = match lake.files(catalog).list(&call.path).await {
            // Whoever fills the folder may also clear it.
            Err(error) if known.is_some() && is_empty_match(&error) => None,
            listing => Some(listing?),
        };
        let is_new = |file: &Listed| had.get(&file.name) != Some(&file.revision);
        let new = listing.iter().flat_map(|listing| &listing.files).filter(|file| is_new(file));
        arrivals.files = new.map(|file| (file.name.clone(), file.revision)).collect();
        arrivals.changed = arrivals.files.keys().find(|name| had.contains_key(*name)).cloned();

        let source = match (listing, known) {
            (Some(mut listing), known) if !arrivals.files.is_empty() => {
                listing.files.retain(is_new);
                (call.listing, call.earlier_columns) = (Some(listing), known.unwrap_or_default());
                self.open(lake, catalog, call, inference).await?
            }
            (_, Some(known)) => {
                let fields = known.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
                no_rows(&call, Arc::new(Schema::new(fields.collect::<Vec<_>>())))?
            }
            // The reader's options have changed, and only a file can tell what its columns are now.
            (listing, None) => {
                let old = self.open(lake, catalog, Call { listing, ..call.alike() }, inference).await?;
                no_rows(&call, old.plan.schema().inner().clone())?
            }
        };
        let fields = source.plan.schema().fields().iter();
        arrivals.columns = fields.map(|field| (field.name().clone(), field.data_type().to_string())).collect();
        Ok((source, arrivals))
    }
}

fn no_rows(call: &Call, schema: Arc<Schema>) -> Result<Source> {
    let table = MemTable::try_new(schema.clone(), vec![vec![RecordBatch::new_empty(schema)]])?;
    Ok(Source::new(call.scan(Arc::new(table))?.build()?, call.signature()))
}
