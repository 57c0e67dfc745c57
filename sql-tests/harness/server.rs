//! A server for one test: its own process, folders and loopback ports, all gone when it is dropped.

use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, fs};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};
use walkdir::WalkDir;

use crate::Result;

pub const HOST: &str = "127.0.0.1";
pub const PASSWORD: &str = "for-tests-only";
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub struct Server {
    // Declared first, so that it is killed before its folders are removed.
    pub process: Process,
    pub home: Home,
}

/// A temporary folder with room for a warehouse, and a copy of `fixtures/`.
pub struct Home(TempDir);

/// A running `lakewire serve`.
pub struct Process {
    child: Child,
    pub port: u16,
    pub http_port: u16,
    /// What it printed on its way to being ready.
    pub greeting: String,
}

impl Server {
    pub async fn start() -> Result<Self> {
        let home = Home::new()?;
        let process = Process::start(&mut home.serve()).await?;
        Ok(Self { process, home })
    }

    /// `kill -9`, then a new start on the same warehouse.
    pub async fn restart(&mut self) -> Result {
        self.process.kill().await?;
        self.process = Process::start(&mut self.home.serve()).await?;
        Ok(())
    }

    pub async fn connect(&self) -> Result<Client> {
        Ok(connect(&self.process.config()).await?)
    }
}

impl Home {
    pub fn new() -> Result<Self> {
        let home = Self(tempfile::tempdir()?);
        fs::create_dir(home.files())?;
        let fixtures = Path::new(REPOSITORY).join("fixtures");
        for entry in WalkDir::new(&fixtures).min_depth(1) {
            let entry = entry?;
            let copy = home.files().join(entry.path().strip_prefix(&fixtures)?);
            if entry.file_type().is_dir() {
                fs::create_dir(copy)?;
            } else {
                fs::copy(entry.path(), copy)?;
            }
        }
        Ok(home)
    }

    pub fn files(&self) -> PathBuf {
        self.0.path().join("files")
    }

    pub fn warehouse(&self) -> PathBuf {
        self.0.path().join("warehouse")
    }

    /// The executable, working in these folders and deaf to the settings of whoever runs the tests.
    pub fn lakewire(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakewire"));
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("LAKEWIRE_") || name == "PGPASSWORD") {
                command.env_remove(name);
            }
        }
        command.env("LAKEWIRE_WAREHOUSE", self.warehouse()).env("LAKEWIRE_LOG", "warn");
        command.arg(subcommand).current_dir(self.files()).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub fn serve(&self) -> Command {
        let mut command = self.lakewire("serve");
        command.envs([("LAKEWIRE_PASSWORD", PASSWORD), ("LAKEWIRE_PORT", "0"), ("LAKEWIRE_HTTP_PORT", "0")]);
        command.args(["--host", HOST, "--files"]).arg(self.files());
        command
    }
}

impl Process {
    pub async fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut stdout = BufReader::new(child.stdout.take().ok_or("the server has no stdout")?);
        let mut greeting = String::new();
        while stdout.read_line(&mut greeting).await? > 0 {
            let port_after = |start: &str| -> Option<u16> {
                greeting.split_once(&format!("{start}{HOST}:"))?.1.split('/').next()?.parse().ok()
            };
            if let (Some(port), Some(http_port)) = (port_after("psql postgresql://admin@"), port_after("http://")) {
                return Ok(Self { child, port, http_port, greeting });
            }
        }
        Err(format!("the server ended before it was ready, with {}", child.wait().await?).into())
    }

    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host(HOST).port(self.port).user("admin").password(PASSWORD).dbname("lakehouse");
        config
    }

    pub async fn kill(&mut self) -> Result {
        if self.child.try_wait()?.is_none() {
            self.child.kill().await?;
        }
        Ok(())
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        signal(&self.child, "TERM").await?;
        Ok(self.child.wait().await?)
    }
}

pub async fn signal(child: &Child, name: &str) -> Result {
    let id = child.id().ok_or("the process has already ended")?;
    let status = Command::new("sh").arg("-c").arg(format!("kill -s {name} {id}")).status().await?;
    assert!(status.success(), "could not send SIG{name}");
    Ok(())
}

pub async fn connect(config: &Config) -> std::result::Result<Client, tokio_postgres::Error> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// A query's rows, each as its values with spaces between.
pub async fn rows(client: &Client, sql: &str) -> Result<Vec<String>> {
    let messages = client.simple_query(sql).await?;
    Ok(values(&messages).iter().map(|row| row.join(" ")).collect())
}

/// The rows among `messages`, in the server's text, with `NULL` and `(empty)` for what would not show.
pub fn values(messages: &[SimpleQueryMessage]) -> Vec<Vec<String>> {
    let show = |value: Option<&str>| match value {
        None => "NULL".to_owned(),
        Some("") => "(empty)".to_owned(),
        Some(text) => text.to_owned(),
    };
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|index| show(row.get(index))).collect()),
        _ => None,
    });
    rows.collect()
}

#[track_caller]
pub fn assert_fails<T>(result: std::result::Result<T, tokio_postgres::Error>, expected: SqlState) {
    match result {
        Ok(_) => panic!("expected error {}, but it succeeded", expected.code()),
        Err(error) => assert_eq!(error.code(), Some(&expected), "{error:?}"),
    }
}
