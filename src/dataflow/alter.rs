//! ALTER DATAFLOW. The saved text follows each change, so that it always creates the dataflow as it is.

use lakewire_catalog::Dataflow;

use super::already_exists;
use crate::error::{Error, Result};
use crate::sql::{self, DataflowChange, Name};
use crate::tables::Tables;

pub fn alter(tables: &mut Tables<'_>, name: &Name, change: &DataflowChange) -> Result<()> {
    let before = tables.dataflow(name)?;
    let (mut after, mut text) = (Dataflow::clone(&before), sql::parse_dataflow(&before)?.text);
    let now_us = tables.environment.semantics.now_us;
    match change {
        DataflowChange::Schedule(schedule) => {
            text.schedule = schedule.as_ref().map(|schedule| format!(" SCHEDULE {schedule}")).unwrap_or_default();
            (after.schedule, after.scheduled_at_us) = (schedule.clone(), now_us);
        }
        DataflowChange::Suspend => after.suspended = true,
        DataflowChange::Resume if before.suspended => (after.suspended, after.scheduled_at_us) = (false, now_us),
        DataflowChange::Resume => {}
        DataflowChange::Rename(_) if before.materialized_view => {
            return Err(Error::unsupported("renaming a materialized view's dataflow"));
        }
        DataflowChange::Rename(new) => {
            if tables.catalog().dataflow(&new.text).is_some() {
                return Err(already_exists(&new.text));
            }
            (after.name, text.name) = (new.text.clone(), sql::quote(&new.text).to_string());
            for &table in &before.writes {
                tables.change_table(table, |table| {
                    let owner = table.origin.as_mut().and_then(|origin| origin.dataflow.as_mut());
                    owner
                        .into_iter()
                        .filter(|owner| **owner == before.name)
                        .for_each(|owner| *owner = new.text.clone());
                });
            }
        }
    }
    tables.transaction.put(Dataflow { definition: text.whole(), ..after });
    Ok(())
}
