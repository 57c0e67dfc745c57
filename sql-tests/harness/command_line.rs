//! `serve`, `run` and `reset-password`, as someone at a terminal meets them.

use std::fs;
use std::process::Stdio;

use libtest_mimic::Trial;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio_postgres::error::SqlState;

use crate::Result;
use crate::cancel::ENDLESS;
use crate::server::{HOST, Home, PASSWORD, Process, Server, assert_fails, connect, rows, signal};

pub fn trials() -> Vec<Trial> {
    trials![
        health_answers,
        a_port_or_warehouse_in_use_is_named,
        the_demo_can_be_repeated,
        passwords_are_generated_once_and_can_be_reset,
        run_prints_each_format,
        run_keeps_order_and_stops_at_the_first_error,
        run_reaches_a_server,
        run_survives_ctrl_c_and_a_closed_stdout,
    ]
}

async fn health_answers() -> Result {
    let server = Server::start().await?;
    let mut socket = TcpStream::connect((HOST, server.process.http_port)).await?;
    socket.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await?;
    let mut response = String::new();
    socket.read_to_string(&mut response).await?;
    assert!(response.starts_with("HTTP/1.1 200") && response.contains(r#""status":"ok""#), "{response}");
    Ok(())
}

async fn a_port_or_warehouse_in_use_is_named() -> Result {
    let server = Server::start().await?;
    let other = Home::new()?;
    let port = server.process.port.to_string();
    for flag in ["--port", "--http-port"] {
        let message = failure(other.serve().args([flag, port.as_str()])).await?;
        assert!(message.contains(&format!("port {port}")) && message.contains(flag), "{message}");
        assert!(!other.warehouse().exists());
    }
    let message = failure(&mut server.home.serve()).await?;
    assert!(message.contains(&server.home.warehouse().display().to_string()), "{message}");
    Ok(())
}

async fn the_demo_can_be_repeated() -> Result {
    let home = Home::new()?;
    for _ in 0..2 {
        let mut process = Process::start(home.serve().arg("--demo")).await?;
        let client = connect(&process.config()).await?;
        let gold = rows(&client, "SELECT * FROM gold.demo_sales_by_region ORDER BY revenue DESC").await?;
        assert_eq!(gold, ["South 74900", "West 68600", "North 68200", "East 43200"]);
        assert_eq!(rows(&client, "SELECT count(*) FROM silver.demo_sales").await?, ["31"]);
        assert!(process.terminate().await?.success());
    }
    Ok(())
}

async fn passwords_are_generated_once_and_can_be_reset() -> Result {
    let home = Home::new()?;
    let shown = |text: &str| text.lines().find_map(|line| line.strip_prefix("Password for admin: ")).map(str::to_owned);

    let mut process = Process::start(home.serve().env_remove("LAKEWIRE_PASSWORD")).await?;
    let first = shown(&process.greeting).ok_or("the first start showed no password")?;
    connect(process.config().password(&first)).await?;
    process.kill().await?;

    let second = shown(&success(&mut home.lakewire("reset-password")).await?).ok_or("the reset showed no password")?;
    let mut process = Process::start(home.serve().env_remove("LAKEWIRE_PASSWORD")).await?;
    assert_eq!(shown(&process.greeting), None);
    assert_fails(connect(process.config().password(&first)).await, SqlState::INVALID_PASSWORD);
    connect(process.config().password(&second)).await?;
    process.kill().await?;

    let process = Process::start(&mut home.serve()).await?;
    connect(&process.config()).await?;
    Ok(())
}

const SAMPLE: &str = "SELECT 1.5 AS n, 'a,b' AS t, '' AS e, NULL AS z, true AS b";
const SAMPLE_AS_JSON: &str = "[\n{\"n\":1.5,\"t\":\"a,b\",\"e\":\"\",\"z\":null,\"b\":true}\n]\n";

async fn run_prints_each_format() -> Result {
    let home = Home::new()?;
    let csv = success(home.lakewire("run").args(["--format", "csv", "-c", SAMPLE])).await?;
    assert_eq!(csv, "n,t,e,z,b\n1.5,\"a,b\",\"\",,t\n");
    assert_eq!(success(home.lakewire("run").args(["--format", "json", "-c", SAMPLE])).await?, SAMPLE_AS_JSON);
    let table = success(home.lakewire("run").args(["-c", "CREATE SCHEMA s; SELECT 10 AS n, 'x' AS t"])).await?;
    assert_eq!(table, "  n | t\n----+---\n 10 | x\n(1 row)\n\n");
    Ok(())
}

async fn run_keeps_order_and_stops_at_the_first_error() -> Result {
    let home = Home::new()?;
    let script = "INSERT INTO t VALUES (1);\nSELECT missing FROM t;\nINSERT INTO t VALUES (2);\n";
    fs::write(home.files().join("load.sql"), script)?;
    let arguments = ["-c", "CREATE TABLE t (n integer)", "load.sql", "-c", "INSERT INTO t VALUES (3)"];
    let message = failure(home.lakewire("run").args(arguments)).await?;
    assert!(message.contains("load.sql:2: ") && message.contains("missing"), "{message}");
    assert!(failure(home.lakewire("run").arg("absent.sql")).await?.contains("absent.sql"));

    let input = home.files().join("input");
    fs::write(&input, "4\n")?;
    success(home.lakewire("run").args(["-c", "COPY t FROM STDIN"]).stdin(fs::File::open(&input)?)).await?;
    fs::write(&input, "SELECT n FROM t ORDER BY n")?;
    let found = success(home.lakewire("run").args(["--format", "csv"]).stdin(fs::File::open(&input)?)).await?;
    assert_eq!(found, "n\n1\n4\n");
    Ok(())
}

async fn run_reaches_a_server() -> Result {
    let server = Server::start().await?;
    let url = format!("postgresql://admin@{HOST}:{}/lakehouse", server.process.port);
    let run = |password: &str, sql: &str| {
        let mut command = server.home.lakewire("run");
        command.env("PGPASSWORD", password).args(["--url", url.as_str(), "--format", "json", "-c", sql]);
        command
    };
    assert_eq!(success(&mut run(PASSWORD, SAMPLE)).await?, SAMPLE_AS_JSON);
    assert!(failure(&mut run(PASSWORD, "SELECT 1 / 0")).await?.contains("division by zero"));
    assert!(failure(&mut run("wrong", SAMPLE)).await?.contains("password authentication failed"));
    Ok(())
}

async fn run_survives_ctrl_c_and_a_closed_stdout() -> Result {
    let home = Home::new()?;
    for (sql, expected) in [(ENDLESS, "canceling"), ("SELECT * FROM generate_series(1, 10000000)", "stdout")] {
        let mut command = home.lakewire("run");
        command.args(["--format", "csv", "-c", "SELECT 1", "-c", sql]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let mut stdout = BufReader::new(child.stdout.take().ok_or("no stdout")?);
        stdout.read_line(&mut String::new()).await?;
        if sql == ENDLESS {
            signal(&child, "INT").await?;
        } else {
            drop(stdout);
        }
        let output = child.wait_with_output().await?;
        let message = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(1) && message.contains(expected), "{}: {message}", output.status);
    }
    Ok(())
}

/// The stdout of a command that must succeed.
async fn success(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The stderr of a command that must end with status 1.
async fn failure(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    let message = String::from_utf8(output.stderr)?;
    assert_eq!(output.status.code(), Some(1), "{message}");
    Ok(message)
}
