//! Decides whether a step must run, by comparing what it depends on with the record of its last load.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakewire_catalog::{Id, Load};
use sha2::{Digest, Sha256};

use crate::query::Reads;
use crate::sql::{Method, Parameter, Step};

/// Why a refresh is running.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Deploy,
    DeployWithNoData,
    Routine,
    Full,
}

impl Occasion {
    pub fn is_deploy(self) -> bool {
        matches!(self, Self::Deploy | Self::DeployWithNoData)
    }
}

/// Each with the reason that the history gives.
#[derive(Clone, Copy)]
pub enum Decision {
    Run(&'static str),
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
    volatile: bool,
    pub folder: bool,
}

impl Inputs {
    /// `steps` are the earlier steps that this one reads, and `replaced` the tables that earlier steps replace.
    /// Such a table is as new as its step's inputs are, however often it is written again.
    pub fn new(
        step: &Step,
        arguments: Arguments<'_>,
        reads: &Reads,
        steps: &[&Self],
        replaced: &BTreeMap<Id, Self>,
    ) -> Self {
        let (mut upstream, mut sources) = (steps.to_vec(), Vec::new());
        for (table, state) in &reads.fingerprints {
            match table.and_then(|table| replaced.get(&table)) {
                Some(inputs) => upstream.push(inputs),
                None => sources.push((table, state)),
            }
        }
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
            volatile: reads.volatile || upstream.iter().any(|inputs| inputs.volatile),
            folder: reads.folder || steps.iter().any(|inputs| inputs.folder),
        }
    }

    /// `contents` is what [`Load::contents`] would be if it were recorded now.
    pub fn decide(&self, occasion: Occasion, method: Method, last: Option<&Load>, contents: Option<&str>) -> Decision {
        use Decision::{Run, Skip};
        let appends = method == Method::Append;
        match last {
            _ if occasion == Occasion::DeployWithNoData => Skip("WITH NO DATA"),
            None => Run("it has not run before"),
            Some(last) if last.definition != self.definition => Run("its definition changed"),
            // The record stays as it is, so the next refresh still sees any change of inputs.
            _ if appends && occasion == Occasion::Deploy => Skip("deploying it again appends nothing"),
            Some(last) if last.arguments != self.arguments => Run("its parameters changed"),
            Some(last) if last.sources != self.sources => Run("its inputs changed"),
            _ if appends && occasion == Occasion::Full => Skip("FULL does not append again"),
            Some(last) if !appends && last.contents.as_deref() != contents => Run("its table or the time zone changed"),
            _ if occasion == Occasion::Full => Run("FULL was asked for"),
            _ if self.volatile => Run("it has a volatile function"),
            _ => Skip("nothing has changed"),
        }
    }

    pub fn record(&self, table: Id, columns: Vec<String>, contents: Option<String>) -> Load {
        let Self { definition, arguments, sources, .. } = self.clone();
        Load { table, definition, arguments, sources, columns, contents }
    }
}

/// It goes by the text, so a mention in a comment or a string counts too. That can only make a step run.
fn uses(step: &Step, parameter: &Parameter) -> bool {
    let (text, name) = (step.query.text.to_lowercase(), parameter.name.text.to_lowercase());
    let goes_on = |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
    text.split(&format!("${name}")).skip(1).any(|rest| !goes_on(rest))
}

pub fn digest(value: impl Debug) -> String {
    Sha256::digest(format!("{value:?}")).iter().map(|byte| format!("{byte:02x}")).collect()
}
