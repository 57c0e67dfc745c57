//! COPY FROM STDIN: decodes the client's data as it arrives, and streams it into the one write path.

use std::sync::Arc;

use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};
use tokio::sync::mpsc;

use super::Event;
use crate::error::{Error, Result, SqlState};
use crate::query::Query;
use crate::sql::{Name, TableName};
use crate::tables::Tables;
use crate::types::copy::{CopyDecoder, CopyFormat, CopyOptions};

/// How many of the client's messages may wait to be decoded.
const MESSAGES_AHEAD: usize = 64;

pub async fn receive(
    tables: &mut Tables<'_>,
    table: &TableName,
    columns: &[Name],
    options: &CopyOptions,
    events: &mpsc::UnboundedSender<Event>,
) -> Result<u64> {
    let target = tables.writable(table).await?;
    let columns = target.listed_columns(columns)?;
    let schema = Arc::new(target.snapshot.layout().schema().project(&columns)?);
    let decoder =
        CopyDecoder::new(options.clone(), &target.relation.name, schema.clone(), tables.environment.semantics.zone);
    let (data, messages) = mpsc::channel(MESSAGES_AHEAD);
    let request = Event::CopyIn { binary: options.format == CopyFormat::Binary, columns: columns.len(), data };
    events.send(request).map_err(|_| client_gone())?;

    let batches = stream::try_unfold((Some(decoder), messages), |(decoder, mut messages)| async move {
        let Some(mut decoder) = decoder else { return Ok::<_, Error>(None) };
        Ok(Some(match messages.recv().await.ok_or_else(client_gone)?? {
            Some(bytes) => (decoder.push(&bytes)?, (Some(decoder), messages)),
            None => (decoder.finish()?, (None, messages)),
        }))
    });
    let rows = batches.map_ok(|batches| stream::iter(batches.into_iter().map(Ok::<_, Error>))).try_flatten().err_into();
    let rows = Query::streamed(schema.clone(), vec![Box::pin(RecordBatchStreamAdapter::new(schema, rows))])?;
    Ok(tables.load(&target, &rows, &columns).await?.rows_written)
}

fn client_gone() -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, "the client left during COPY")
}
