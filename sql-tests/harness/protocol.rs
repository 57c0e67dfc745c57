//! The wire protocol, as drivers use it and as broken clients abuse it.

use std::pin::pin;

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use libtest_mimic::Trial;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::Result;
use crate::raw::Raw;
use crate::server::{HOST, Server, assert_fails, connect, rows};

pub fn trials() -> Vec<Trial> {
    trials![
        bad_logins_are_refused,
        parameters_are_inferred_and_results_are_binary,
        a_changed_result_type_is_an_error,
        statements_and_portals_have_names,
        portals_honour_row_limits,
        an_error_skips_to_sync,
        large_results_arrive_whole,
        copy_works_in_both_protocols,
        garbage_harms_no_one_else,
    ]
}

async fn bad_logins_are_refused() -> Result {
    let server = Server::start().await?;
    let config = || server.process.config();
    assert_fails(connect(config().password("wrong")).await, SqlState::INVALID_PASSWORD);
    assert_fails(connect(config().user("nobody")).await, SqlState::INVALID_PASSWORD);
    assert_fails(connect(config().dbname("postgres")).await, SqlState::INVALID_CATALOG_NAME);
    Ok(())
}

async fn parameters_are_inferred_and_results_are_binary() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    client.batch_execute("CREATE TABLE t (id integer, name text, price double precision, sold boolean)").await?;
    let insert = client.prepare("INSERT INTO t VALUES ($1, $2, $3, $4)").await?;
    assert_eq!(insert.params(), [Type::INT4, Type::TEXT, Type::FLOAT8, Type::BOOL]);
    assert_eq!(client.execute(&insert, &[&7_i32, &"café", &2.5_f64, &None::<bool>]).await?, 1);

    let row = client.query_one("SELECT * FROM t WHERE id = $1", &[&7_i32]).await?;
    let values: (i32, &str, f64, Option<bool>) = (row.get(0), row.get(1), row.get(2), row.get(3));
    assert_eq!(values, (7, "café", 2.5, None));

    let declared = client.prepare_typed("SELECT id FROM t WHERE name = $1", &[Type::VARCHAR]).await?;
    assert_eq!(declared.params(), [Type::VARCHAR]);
    assert_eq!(client.query(&declared, &[&"café"]).await?.len(), 1);
    assert_fails(client.prepare("SELECT missing FROM t").await, SqlState::UNDEFINED_COLUMN);
    assert_fails(client.prepare("SELECT 1; SELECT 2").await, SqlState::SYNTAX_ERROR);
    Ok(())
}

async fn a_changed_result_type_is_an_error() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    client.batch_execute("CREATE TABLE t AS SELECT 1 AS a").await?;
    let select = client.prepare("SELECT * FROM t").await?;
    client.batch_execute("DROP TABLE t; CREATE TABLE t AS SELECT 'x' AS a").await?;
    assert_fails(client.query(&select, &[]).await, SqlState::FEATURE_NOT_SUPPORTED);
    Ok(())
}

async fn statements_and_portals_have_names() -> Result {
    let server = Server::start().await?;
    let mut raw = Raw::log_in(&server).await?;
    assert_eq!(raw.statement("SELECT 1").sync().replies().await?, "1 2 T D(1) C(SELECT 1) Z(I)");
    assert_eq!(raw.statement("").sync().replies().await?, "1 2 n I Z(I)");
    assert_eq!(raw.query(" ; ").replies().await?, "I Z(I)");

    raw.parse("s", "SELECT $1::integer + 1").message(b'D', b"Ss\0").message(b'H', b"");
    assert_eq!(raw.replies_until(b'T').await?, "1 t T");
    assert_eq!(raw.bind("p", "s", &["41"]).execute("p", 0).sync().replies().await?, "2 D(42) C(SELECT 1) Z(I)");
    assert_eq!(raw.execute("p", 0).sync().replies().await?, "E(34000) Z(I)");
    assert_eq!(raw.bind("", "s", &[]).sync().replies().await?, "E(08P01) Z(I)");
    assert_eq!(raw.bind("", "s", &["many"]).sync().replies().await?, "E(22P02) Z(I)");
    assert_eq!(raw.parse("s", "SELECT 2").sync().replies().await?, "E(42P05) Z(I)");
    assert_eq!(raw.message(b'C', b"Ss\0").parse("s", "SELECT 2").sync().replies().await?, "3 1 Z(I)");
    assert_eq!(raw.query("DEALLOCATE s").replies().await?, "C(DEALLOCATE) Z(I)");
    assert_eq!(raw.bind("", "s", &[]).sync().replies().await?, "E(26000) Z(I)");
    Ok(())
}

async fn portals_honour_row_limits() -> Result {
    let server = Server::start().await?;
    let mut raw = Raw::log_in(&server).await?;
    assert_eq!(raw.query("BEGIN").replies().await?, "C(BEGIN) Z(T)");
    raw.parse("", "SELECT n FROM generate_series(1, 3) AS g (n) ORDER BY n").bind("a", "", &[]).bind("b", "", &[]);
    assert_eq!(raw.execute("a", 2).execute("b", 1).sync().replies().await?, "1 2 2 D(1) D(2) s D(1) s Z(T)");
    assert_eq!(raw.execute("a", 2).execute("a", 2).sync().replies().await?, "D(3) C(SELECT 1) C(SELECT 0) Z(T)");
    assert_eq!(raw.query("COMMIT").replies().await?, "C(COMMIT) Z(I)");
    assert_eq!(raw.execute("b", 1).sync().replies().await?, "E(34000) Z(I)");
    Ok(())
}

async fn an_error_skips_to_sync() -> Result {
    let server = Server::start().await?;
    let mut raw = Raw::log_in(&server).await?;
    raw.query("CREATE TABLE t (n integer)").replies().await?;
    raw.statement("INSERT INTO t VALUES (1)").statement("SELEC").statement("INSERT INTO t VALUES (2)").sync();
    raw.statement("INSERT INTO t VALUES (3)").sync();
    assert_eq!(raw.replies().await?, "1 2 n C(INSERT 0 1) E(42601) Z(I)");
    assert_eq!(raw.replies().await?, "1 2 n C(INSERT 0 1) Z(I)");
    assert_eq!(raw.query("SELECT n FROM t").replies().await?, "T D(3) C(SELECT 1) Z(I)");

    // A client that waits on a Flush hears of the error too.
    assert_eq!(raw.parse("", "SELECT * FROM missing").message(b'H', b"").replies_until(b'E').await?, "E(42P01)");
    assert_eq!(raw.sync().replies().await?, "Z(I)");
    Ok(())
}

async fn large_results_arrive_whole() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    let found = client.query("SELECT n::bigint FROM generate_series(1, 100000) AS g (n) ORDER BY n", &[]).await?;
    assert!(found.iter().map(|row| row.get::<_, i64>(0)).eq(1..=100_000_i64));
    let failing = client.query("SELECT 1 / (90000 - n) FROM generate_series(1, 100000) AS g (n)", &[]).await;
    assert_fails(failing, SqlState::DIVISION_BY_ZERO);
    assert_eq!(rows(&client, "SELECT 1").await?, ["1"]);
    Ok(())
}

async fn copy_works_in_both_protocols() -> Result {
    let server = Server::start().await?;
    let client = server.connect().await?;
    client.batch_execute("CREATE TABLE t (n integer, name text)").await?;
    let mut sink = pin!(client.copy_in::<_, Bytes>("COPY t FROM STDIN (FORMAT csv)").await?);
    sink.send(Bytes::from("1,one\n2,t")).await?;
    sink.send(Bytes::from("wo\n")).await?;
    assert_eq!(sink.finish().await?, 2);

    let mut raw = Raw::log_in(&server).await?;
    assert_eq!(raw.query("COPY t FROM STDIN").replies_until(b'G').await?, "G");
    assert_eq!(raw.message(b'd', b"3\t\\N\n").message(b'c', b"").replies().await?, "C(COPY 1) Z(I)");
    assert_eq!(raw.statement("COPY t FROM STDIN").sync().replies_until(b'G').await?, "1 2 n G");
    assert_eq!(raw.message(b'd', b"4\tlost\n").message(b'f', b"no\0").sync().replies().await?, "E(57014) Z(I)");
    assert_eq!(raw.query("COPY t TO STDOUT").replies().await?, "H d d d c C(COPY 3) Z(I)");

    let output = client.copy_out("COPY (SELECT * FROM t ORDER BY n) TO STDOUT").await?;
    assert_eq!(output.try_collect::<Vec<Bytes>>().await?.concat(), b"1\tone\n2\ttwo\n3\t\\N\n");
    Ok(())
}

async fn garbage_harms_no_one_else() -> Result {
    let server = Server::start().await?;
    let bystander = server.connect().await?;

    let mut random = StdRng::seed_from_u64(1);
    for size in [0, 3, 8, 9, 64, 20_000] {
        let noise: Vec<u8> = (0..size).map(|_| random.random::<u8>()).collect();
        let mut socket = TcpStream::connect((HOST, server.process.port)).await?;
        // The server may hang up at any point, so only the end of the connection matters.
        let _ = socket.write_all(&noise).await;
        let _ = socket.shutdown().await;
        let _ = socket.read_to_end(&mut Vec::new()).await;
    }

    let broken: [&[u8]; 5] = [b"?\0\0\0\x04", b"Q\0\0\0\x01", b"Q\x7f\xff\xff\xff", b"B\0\0\0\x05\0", b"E\0\0\0\x04"];
    for message in broken {
        assert_eq!(Raw::log_in(&server).await?.bytes(message).replies().await?, "E(08P01)");
    }
    let mut raw = Raw::log_in(&server).await?;
    assert_eq!(raw.message(b'Q', b"SELECT '\xff'\0").replies().await?, "E(22021) Z(I)");
    assert_eq!(rows(&bystander, "SELECT 1").await?, ["1"]);
    Ok(())
}
