//! Stopping a statement: by a cancel request, by leaving, and by stopping the server.

use std::pin::pin;
use std::time::Duration;

use libtest_mimic::Trial;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls};

use crate::Result;
use crate::raw::Raw;
use crate::server::{Server, assert_fails, rows};

/// Takes hours, in little memory.
pub const ENDLESS: &str = "SELECT count(*) AS n FROM generate_series(1, 100000) AS a (x), \
                           generate_series(1, 100000000) AS b (y) WHERE (x + y) % 7 = 3";

const PAUSE: Duration = Duration::from_millis(200);

pub fn trials() -> Vec<Trial> {
    trials![a_query_stops, a_refresh_changes_no_table, leaving_cancels, sigterm_cancels_and_exits_cleanly]
}

async fn a_query_stops() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    cancel(&client, ENDLESS).await?;
    // With nothing running, a cancel request does nothing.
    client.cancel_token().cancel_query(NoTls).await?;
    sleep(PAUSE).await;
    assert_eq!(rows(&client, "SELECT 1").await?, ["1"]);
    Ok(())
}

async fn a_refresh_changes_no_table() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    create_dataflow(&client).await?;
    cancel(&client, ENDLESS_REFRESH).await?;
    assert_eq!(rows(&client, "SELECT size FROM gold.quick").await?, ["1"]);
    assert_eq!(rows(&client, "SELECT n FROM gold.slow").await?, ["0"]);
    Ok(())
}

async fn leaving_cancels() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    create_dataflow(&client).await?;
    let mut raw = Raw::log_in(&server).await?;
    tokio::select! {
        replies = raw.query(ENDLESS_REFRESH).replies() => panic!("the refresh ended: {replies:?}"),
        seen = wait_for_status(&client, "running") => seen?,
    }
    drop(raw);
    wait_for_status(&client, "canceled").await
}

async fn sigterm_cancels_and_exits_cleanly() -> Result {
    let mut server = Server::start().await?;
    let client = server.connect().await?;
    let stop = async {
        sleep(PAUSE).await;
        server.process.terminate().await
    };
    let (result, status) = tokio::join!(client.batch_execute(ENDLESS), stop);
    assert_fails(result, SqlState::ADMIN_SHUTDOWN);
    assert!(status?.success());
    Ok(())
}

const ENDLESS_REFRESH: &str = "REFRESH DATAFLOW flow (size => 100000000)";

async fn create_dataflow(client: &Client) -> Result {
    let sql = "CREATE DATAFLOW flow (size bigint DEFAULT 1) AS
        quick AS (SELECT $size AS size) INTO gold.quick,
        slow AS (
          SELECT count(*) AS n FROM generate_series(1, 100000) AS a (x), generate_series(1, $size) AS b (y)
          WHERE (x + y) % 7 = x % 7
        ) INTO gold.slow";
    Ok(client.batch_execute(sql).await?)
}

/// Runs `sql`, and asks for it to be cancelled until it is: the first request may come before it starts.
async fn cancel(client: &Client, sql: &str) -> Result {
    let mut running = pin!(client.batch_execute(sql));
    loop {
        if let Ok(result) = timeout(5 * PAUSE, &mut running).await {
            assert_fails(result, SqlState::QUERY_CANCELED);
            return Ok(());
        }
        client.cancel_token().cancel_query(NoTls).await?;
    }
}

async fn wait_for_status(client: &Client, status: &str) -> Result {
    while rows(client, "SELECT status FROM sys.refreshes ORDER BY id DESC LIMIT 1").await? != [status] {
        sleep(PAUSE).await;
    }
    Ok(())
}
