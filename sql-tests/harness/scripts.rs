//! Runs each `.slt` file as a test, over the simple query protocol.
//!
//! Beyond sqllogictest's own records:
//! - `statement ok` with the text `-- restart` kills the server with SIGKILL, starts it again and reconnects.
//! - `system ok` runs in the server's `--files` folder, with `$FILES`, `$WAREHOUSE` and `$LAKEWIRE` (the executable).
//! - An error's pattern is matched against its message followed by its `DETAIL:`, `HINT:` and `CONTEXT:` lines.

use std::fmt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use libtest_mimic::Trial;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, MakeConnection, Record, Runner};
use tokio_postgres::{Client, SimpleQueryMessage};
use walkdir::WalkDir;

use crate::server::{self, Home, REPOSITORY, Server};
use crate::{Result, explain, trial};

const RESTART: &str = "-- restart";

pub fn trials() -> Vec<Trial> {
    let root = Path::new(REPOSITORY).join("sql-tests");
    let mut trials = Vec::new();
    for entry in WalkDir::new(&root).sort_by_file_name() {
        let path = entry.expect("sql-tests is readable").into_path();
        if path.extension().is_some_and(|extension| extension == "slt") {
            let name = path.strip_prefix(&root).unwrap_or(&path).display().to_string();
            trials.push(trial(&name, move || run_script(path)));
        }
    }
    trials
}

async fn run_script(path: PathBuf) -> Result {
    let records = sqllogictest::parse_file::<DefaultColumnType>(&path)?;
    let mut server = Server::start().await?;
    let mut runner = runner_for(&server);
    for mut record in records {
        match &mut record {
            Record::Halt { .. } => break,
            Record::Statement { sql, .. } if sql.trim() == RESTART => {
                server.restart().await?;
                runner = runner_for(&server);
                continue;
            }
            Record::System { command, .. } => command.insert_str(0, &shell_preamble(&server.home)),
            _ => {}
        }
        runner.run_async(record).await.map_err(|error| error.display(false).to_string())?;
    }
    Ok(())
}

fn runner_for(server: &Server) -> Runner<Connection, impl MakeConnection<Conn = Connection> + use<>> {
    let config = server.process.config();
    Runner::new(move || {
        let config = config.clone();
        async move { server::connect(&config).await.map(Connection).map_err(Failure) }
    })
}

fn shell_preamble(home: &Home) -> String {
    let quote = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let (files, warehouse) = (quote(&home.files()), quote(&home.warehouse()));
    let lakewire = quote(Path::new(env!("CARGO_BIN_EXE_lakewire")));
    format!("set -e; export FILES={files} WAREHOUSE={warehouse} LAKEWIRE={lakewire}; cd {files}\n")
}

struct Connection(Client);

#[async_trait]
impl AsyncDB for Connection {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> std::result::Result<DBOutput<DefaultColumnType>, Failure> {
        let messages = self.0.simple_query(sql).await.map_err(Failure)?;
        let (mut columns, mut count) = (None, 0);
        for message in &messages {
            match message {
                SimpleQueryMessage::RowDescription(description) => columns = Some(description.len()),
                SimpleQueryMessage::CommandComplete(rows) => count = *rows,
                _ => {}
            }
        }
        Ok(match columns {
            Some(columns) => {
                DBOutput::Rows { types: vec![DefaultColumnType::Any; columns], rows: server::values(&messages) }
            }
            None => DBOutput::StatementComplete(count),
        })
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(failure: &Failure) -> Option<String> {
        failure.0.code().map(|code| code.code().to_owned())
    }
}

#[derive(Debug)]
struct Failure(tokio_postgres::Error);

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(error) = self.0.as_db_error() else { return f.write_str(&explain(&self.0)) };
        f.write_str(error.message())?;
        for (label, line) in [("DETAIL", error.detail()), ("HINT", error.hint()), ("CONTEXT", error.where_())] {
            if let Some(line) = line {
                write!(f, "\n{label}: {line}")?;
            }
        }
        Ok(())
    }
}
