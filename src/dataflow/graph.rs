//! Which dataflows feed which. They may not do so in a circle, though one may read a table that it writes itself.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use lakewire_catalog::{Catalog, Dataflow};

use crate::error::{Error, Result, SqlState};

fn feeds(from: &Dataflow, to: &Dataflow) -> bool {
    from.id != to.id && from.writes.iter().any(|table| to.reads.contains(table))
}

/// Each comes after all of them that feed it.
pub fn downstream(catalog: &Catalog, start: &Arc<Dataflow>) -> Vec<Arc<Dataflow>> {
    let (mut reached, mut next) = (vec![start], 0);
    while let Some(&from) = reached.get(next) {
        let is_new = |to: &&Arc<Dataflow>| feeds(from, to) && reached.iter().all(|other| other.id != to.id);
        reached.extend(catalog.dataflows().filter(is_new).collect_vec());
        next += 1;
    }
    let mut waiting = reached.split_off(1);
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let ready = waiting.iter().position(|to| !waiting.iter().any(|from| feeds(from, to)));
        ordered.push(waiting.remove(ready.unwrap_or(0)).clone());
    }
    ordered
}

pub fn check_no_cycle(catalog: &Catalog, start: &Dataflow) -> Result<()> {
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
