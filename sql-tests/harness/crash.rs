//! `kill -9` in the middle of transactions: each is there whole or not at all, and every acknowledged one is there.

use std::time::Duration;

use libtest_mimic::Trial;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio_postgres::Client;

use crate::Result;
use crate::server::{Server, rows};

const SEED: u64 = 20;
const CRASHES: usize = 12;

pub fn trials() -> Vec<Trial> {
    trials![transactions_are_atomic_and_durable]
}

async fn transactions_are_atomic_and_durable() -> Result {
    let mut random = StdRng::seed_from_u64(SEED);
    let mut server = Server::start().await?;
    let tables = "CREATE TABLE a (n bigint); CREATE TABLE b (n bigint); CREATE TABLE latest AS SELECT 0::bigint AS n";
    server.connect().await?.batch_execute(tables).await?;

    let mut stored = 0_i64;
    for crash in 1..=CRASHES {
        let client = server.connect().await?;
        let lifetime = Duration::from_micros(random.random_range(0..600_000));
        let kill = async {
            tokio::time::sleep(lifetime).await;
            server.process.kill().await
        };
        let (acknowledged, killed) = tokio::join!(write_until_killed(&client, stored), kill);
        let acknowledged = acknowledged?;
        killed?;

        server.restart().await?;
        let client = server.connect().await?;
        stored = client.query_one("SELECT n FROM latest", &[]).await?.get(0);
        // The transaction in flight may have committed with no time left to say so.
        assert!((acknowledged..=acknowledged + 1).contains(&stored), "crash {crash}: {stored} of {acknowledged} kept");
        let expected: Vec<String> = (1..=stored).map(|n| n.to_string()).collect();
        for table in ["a", "b"] {
            let found = rows(&client, &format!("SELECT n FROM {table} ORDER BY n")).await?;
            assert_eq!(found, expected, "crash {crash}, table {table}");
        }
    }
    assert!(stored > 0, "no transaction had time to commit");
    Ok(())
}

/// Commits transactions numbered from `last + 1`, and gives the number of the last that was acknowledged.
async fn write_until_killed(client: &Client, mut last: i64) -> Result<i64> {
    loop {
        let n = last + 1;
        let sql =
            format!("BEGIN; INSERT INTO a VALUES ({n}); UPDATE latest SET n = {n}; INSERT INTO b VALUES ({n}); COMMIT");
        match client.batch_execute(&sql).await {
            Ok(()) => last = n,
            Err(error) if error.as_db_error().is_some() => return Err(error.into()),
            Err(_) => return Ok(last),
        }
    }
}
