//! Refuses dataflows that feed one another in a circle. One dataflow may read a table that it writes itself.

use std::collections::HashSet;

use itertools::Itertools;
use lakewire_catalog::{Catalog, Dataflow};

use crate::error::{Error, Result, SqlState};

pub fn check(catalog: &Catalog, start: &Dataflow) -> Result<()> {
    let feeds =
        |from: &Dataflow, to: &Dataflow| from.id != to.id && from.writes.iter().any(|table| to.reads.contains(table));
    let mut seen = HashSet::from([start.id]);
    let mut paths = vec![vec![start]];
    while let Some(path) = paths.pop() {
        let last = path[path.len() - 1];
        if feeds(last, start) {
            let circle = path.iter().chain([&start]).map(|dataflow| format!("\"{}\"", dataflow.name)).join(" feeds ");
            let message = format!("dataflow \"{}\" would be part of a cycle", start.name);
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message).detail(format!("Dataflow {circle}.")));
        }
        for next in catalog.dataflows().filter(|next| feeds(last, next) && seen.insert(next.id)) {
            paths.push([path.as_slice(), &[next.as_ref()]].concat());
        }
    }
    Ok(())
}
