//! Decides whether a step must run, by comparing what it depends on with the record of its last load.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakewire_catalog::{Id, Load};
use sha2::{Digest, Sha256};

use super::history::Mode;
use crate::error::{Error, Result, SqlState};
use crate::query::Reads;
use crate::source::Arrivals;
use crate::sql::{Method, Parameter, Step};

/// Why a refresh is running.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Deploy,
    DeployWithNoData,
    Routine,
    Full,
    /// The dataflow has forgotten its loads.
    Reset,
}

impl Occasion {
    pub fn is_deploy(self) -> bool {
        matches!(self, Self::Deploy | Self::DeployWithNoData)
    }
}

/// Each with the reason that the history gives.
#[derive(Clone, Copy)]
pub enum Decision {
    Run(Mode, &'static str),
    /// Only its inputs' rows have changed, so the result's changes will do if they can be worked out.
    Advance,
    Skip(&'static str),
}

/// A dataflow's parameters, and their values in one refresh.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub declared: &'a [Parameter],
    pub values: &'a HashMap<String, ScalarValue>,
}

/// Digests of all that a step's result depends on, through earlier steps too.
#[derive(Clone)]
pub struct Inputs {
    definition: String,
    arguments: String,
    sources: String,
    /// Like `sources`, without the dataflow's own tables.
    outside: String,
    pub volatile: bool,
    /// A digest of its filters and whether they are volatile.
    filters: (String, bool),
    pub folder: bool,
    /// What its `new_files_only` readers found, by the step that has each.
    pub arrivals: Vec<(String, Arrivals)>,
}

/// The dataflow's own tables.
#[derive(Default)]
pub struct OwnTables {
    pub all: BTreeSet<Id>,
    /// Those that earlier steps replace. Such a table is as new as its step's inputs, however often it is written.
    pub replaced: BTreeMap<Id, Inputs>,
    /// Those that a refresh which is only foreseen would have written by now, and whether each in full.
    pub foreseen: BTreeMap<Id, bool>,
}

impl Inputs {
    /// `steps` are the earlier steps that this one reads.
    pub fn new(step: &Step, arguments: Arguments<'_>, reads: &Reads, steps: &[&Self], own: &OwnTables) -> Self {
        let (mut upstream, mut sources, mut outside) = (steps.to_vec(), Vec::new(), Vec::new());
        for (table, state) in &reads.fingerprints {
            match table {
                Some(id) if let Some(inputs) = own.replaced.get(id) => upstream.push(inputs),
                Some(id) if own.foreseen.contains_key(id) => sources.push((table, "")),
                _ => sources.push((table, state.as_str())),
            }
            if table.is_none_or(|table| !own.all.contains(&table)) {
                outside.push((table, state));
            }
        }
        let own_arrivals = reads.arrivals.iter().map(|arrivals| (step.name.text.clone(), arrivals.clone()));
        let arrivals = own_arrivals.chain(steps.iter().flat_map(|inputs| inputs.arrivals.clone()));
        let (mut declarations, mut values) = (Vec::new(), Vec::new());
        for parameter in arguments.declared.iter().filter(|parameter| uses(step, parameter)) {
            declarations.push((&parameter.name.text, &parameter.declared.data_type, parameter.default.to_string()));
            values.push(arguments.values.get(&parameter.name.text));
        }
        let inherited = |part: fn(&Self) -> &String| upstream.iter().map(|&inputs| part(inputs)).collect_vec();
        Self {
            definition: digest((step.query.tree.to_string(), declarations, inherited(|inputs| &inputs.definition))),
            arguments: digest((values, inherited(|inputs| &inputs.arguments))),
            sources: digest((sources, inherited(|inputs| &inputs.sources))),
            outside: digest((outside, inherited(|inputs| &inputs.outside))),
            arrivals: arrivals.unique_by(|(step, arrivals)| (step.clone(), arrivals.reader.clone())).collect(),
            filters: Default::default(),
            volatile: reads.volatile || upstream.iter().any(|inputs| inputs.volatile),
            folder: reads.folder || steps.iter().any(|inputs| inputs.folder),
        }
    }

    /// Takes in how the step's rows are let into its table. That alone must not make them be appended again.
    pub fn with_filters(mut self, step: &Step, are_volatile: bool) -> Self {
        let Some(written) = &step.destination else { return self };
        let conditions = written.filters().map(|condition| condition.tree.to_string()).collect_vec();
        let merge = written.merge.as_ref().map(|merge| (&merge.keys, &merge.sequence, merge.keeps_history));
        self.filters = (digest((conditions, merge)), are_volatile);
        self.volatile |= are_volatile && written.method != Method::Append;
        self
    }

    /// For the steps that read this one, which do not see the rows that it drops.
    pub fn note_filters(&mut self) {
        self.definition = digest((&self.definition, &self.filters.0));
        self.volatile |= self.filters.1;
    }

    fn has_new_files(&self) -> bool {
        self.arrivals.iter().any(|(_, arrivals)| !arrivals.files.is_empty())
    }

    /// `contents` is what [`Load::contents`] would be if it were recorded now.
    pub fn decide(&self, occasion: Occasion, method: Method, last: Option<&Load>, contents: Option<&str>) -> Decision {
        use Decision::{Advance, Run, Skip};
        let full = |reason| Run(Mode::Full, reason);
        let (replaces, takes_files) = (method == Method::Replace, !self.arrivals.is_empty());
        let last = match last {
            _ if occasion == Occasion::DeployWithNoData => return Skip("WITH NO DATA"),
            _ if takes_files && !self.has_new_files() => return Skip("there is no new file"),
            None if occasion == Occasion::Reset => return full("RESET was asked for"),
            None => return full("it has not run before"),
            Some(last) => last,
        };
        let (is_as_left, has_changed) = (last.contents.as_deref() == contents, last.sources != self.sources);
        match occasion {
            _ if takes_files => Run(Mode::Incremental, "there are new files"),
            _ if last.definition != self.definition => full("its definition changed"),
            _ if method != Method::Append && last.filters != self.filters.0 => full("its definition changed"),
            // The record stays as it is, so the next refresh still sees any change of inputs.
            Occasion::Deploy if !replaces => Skip("deploying it again appends nothing"),
            _ if last.arguments != self.arguments => full("its parameters changed"),
            Occasion::Full if replaces => full("FULL was asked for"),
            Occasion::Full if !has_changed => Skip("FULL does not append again"),
            _ if replaces && !is_as_left => full("its table, its owner or the time zone changed"),
            _ if self.volatile => full("it has a volatile function"),
            _ if !has_changed => Skip("nothing has changed"),
            _ if method == Method::Append || !is_as_left => full("its inputs changed"),
            _ => Advance,
        }
    }

    /// For APPEND, which cannot take back what a file held before.
    pub fn check_no_file_changed(&self) -> Result<()> {
        let Some(file) = self.arrivals.iter().find_map(|(_, arrivals)| arrivals.changed.as_ref()) else {
            return Ok(());
        };
        let message = format!("file \"{file}\" has changed since it was appended");
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(
            "Remove the file, use MERGE ON to take corrections, or load everything again with REFRESH ... RESET.",
        ))
    }

    /// Whether the step may give an event that it gave before with other values, and mean them.
    pub fn corrects(&self, last: Option<&Load>, columns: &[String]) -> bool {
        let is_as_before = |last: &Load| {
            last.definition == self.definition
                && last.filters == self.filters.0
                && last.arguments == self.arguments
                && last.columns == columns
        };
        !last.is_some_and(is_as_before) || self.arrivals.iter().any(|(_, arrivals)| arrivals.changed.is_some())
    }

    /// A digest of what others have changed among the step's sources since `last`, if anything.
    pub fn update_since(&self, last: Option<&Load>) -> Option<String> {
        if self.arrivals.is_empty() {
            return last.is_none_or(|last| last.outside != self.outside).then(|| self.outside.clone());
        }
        self.has_new_files().then(|| digest(self.arrivals.iter().map(|(_, arrivals)| &arrivals.files).collect_vec()))
    }

    pub fn record(&self, table: Id, columns: Vec<String>, contents: Option<String>) -> Load {
        let Self { definition, arguments, sources, outside, .. } = self;
        let [definition, arguments, sources, outside] = [definition, arguments, sources, outside].map(String::clone);
        Load {
            table,
            filters: self.filters.0.clone(),
            definition,
            arguments,
            sources,
            outside,
            columns,
            contents,
            progress: None,
        }
    }
}

/// It goes by the text, so a mention in a comment or a string counts too. That can only make a step run.
fn uses(step: &Step, parameter: &Parameter) -> bool {
    let filters = step.destination.iter().flat_map(|written| written.filters()).map(|condition| &condition.text);
    let (text, name) = (filters.chain([&step.query.text]).join(" ").to_lowercase(), parameter.name.text.to_lowercase());
    let goes_on = |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
    text.split(&format!("${name}")).skip(1).any(|rest| !goes_on(rest))
}

pub fn digest(value: impl Debug) -> String {
    hex::encode(Sha256::digest(format!("{value:?}")))
}
