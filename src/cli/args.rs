//! Commands and flags. Each flag has a `LAKEWIRE_*` variable, and the comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::FalseyValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::lake::StorageChoice;
use crate::session::Config;
use crate::wire::Limits;

#[derive(Parser)]
#[command(name = "lakewire", version, about)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// How logs are written to stderr. LAKEWIRE_LOG sets their level, as in lakewire=debug
    #[arg(long, global = true, env = "LAKEWIRE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve a warehouse to Postgres clients
    #[command(after_help = "LAKEWIRE_PASSWORD sets the password of the role admin. Without it, the first start \
                            generates one and prints it.")]
    Serve(ServeArgs),
    /// Run SQL, on a warehouse or on a running server, and stop at the first error
    Run(RunArgs),
    /// Give the role admin a new password, and print it
    ResetPassword(ResetPasswordArgs),
}

#[derive(Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub engine: EngineArgs,

    #[command(flatten)]
    pub limits: LimitArgs,

    /// The address to listen on
    #[arg(long, env = "LAKEWIRE_HOST", default_value = "127.0.0.1")]
    pub host: String,

    /// The port for Postgres clients; 0 picks a free one
    #[arg(long, env = "LAKEWIRE_PORT", default_value_t = DEFAULT_PORT)]
    pub port: u16,

    /// The port for HTTP; 0 picks a free one
    #[arg(long, env = "LAKEWIRE_HTTP_PORT", value_name = "PORT", default_value_t = 5440)]
    pub http_port: u16,

    /// A host name that the HTTP port answers to, besides localhost, addresses and the certificate's names
    #[arg(long, env = "LAKEWIRE_HTTP_NAME", value_name = "NAME", value_delimiter = ',')]
    pub http_name: Vec<String>,

    /// The server's TLS certificate, and any that it is signed by, in a PEM file
    #[arg(long, env = "LAKEWIRE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's private key, in a PEM file
    #[arg(long, env = "LAKEWIRE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Refuse clients without TLS on loopback too, as on any other address. Without --tls-cert, a self-signed
    /// certificate is made and kept in the warehouse
    #[arg(long, env = "LAKEWIRE_REQUIRE_TLS", value_parser = FalseyValueParser::new())]
    pub require_tls: bool,

    /// Load a small bronze, silver and gold example; safe to repeat
    #[arg(long, env = "LAKEWIRE_DEMO", value_parser = FalseyValueParser::new())]
    pub demo: bool,
}

#[derive(Args)]
pub struct LimitArgs {
    /// How many clients may be connected at once
    #[arg(long, env = "LAKEWIRE_MAX_CONNECTIONS", value_name = "COUNT", default_value_t = 500)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,

    /// How long a client has to log in
    #[arg(long, env = "LAKEWIRE_LOGIN_TIMEOUT", value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = humantime::parse_duration)]
    login_timeout: Duration,

    /// How long transactions may go on after SIGTERM or SIGINT, before they are cancelled
    #[arg(long, env = "LAKEWIRE_DRAIN_TIMEOUT", value_name = "TIME", default_value = "5s")]
    #[arg(value_parser = humantime::parse_duration)]
    drain_timeout: Duration,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub engine: EngineArgs,

    /// Run on this server, as in postgresql://admin@127.0.0.1:5439/lakehouse. The password comes from the URL,
    /// LAKEWIRE_PASSWORD or PGPASSWORD. sslmode and sslrootcert mean what they do to psql
    #[arg(long, env = "LAKEWIRE_URL", hide_env_values = true)]
    pub url: Option<String>,

    /// How results are printed
    #[arg(long, env = "LAKEWIRE_FORMAT", default_value = "table")]
    pub format: Format,

    /// SQL to run; may be repeated, and mixed with files
    #[arg(short = 'c', long = "command", env = "LAKEWIRE_COMMAND", value_name = "SQL", allow_hyphen_values = true)]
    pub commands: Vec<String>,

    /// Files of SQL to run. With no file and no -c, SQL is read from stdin
    #[arg(value_name = "FILE.sql")]
    pub scripts: Vec<PathBuf>,
}

#[derive(Args)]
pub struct ResetPasswordArgs {
    /// The folder that holds the catalog and the tables
    #[arg(long, env = "LAKEWIRE_WAREHOUSE", value_name = "DIR", default_value = DEFAULT_WAREHOUSE)]
    pub warehouse: PathBuf,
}

#[derive(Args)]
pub struct EngineArgs {
    /// The folder that holds the catalog and the tables; made if it is missing
    #[arg(long, env = "LAKEWIRE_WAREHOUSE", value_name = "DIR", default_value = DEFAULT_WAREHOUSE)]
    warehouse: PathBuf,

    /// Keep the tables in this az://, abfss://, s3:// or gs:// folder, which the warehouse then remembers.
    /// Credentials come from the AZURE_*, AWS_*, GOOGLE_* or LAKEWIRE_STORAGE_* variables
    #[arg(long, env = "LAKEWIRE_STORAGE", value_name = "URL", hide_env_values = true)]
    storage: Option<String>,

    /// Reach the storage as this machine: through its managed identity, role or service account
    #[arg(long, env = "LAKEWIRE_USE_MACHINE_IDENTITY", value_parser = FalseyValueParser::new())]
    use_machine_identity: bool,

    /// The one folder whose files SQL may read
    #[arg(long, env = "LAKEWIRE_FILES", value_name = "DIR", default_value = ".")]
    files: PathBuf,

    /// Memory for queries and caches together, as in 4GiB [default: a share of the machine's]
    #[arg(long, env = "LAKEWIRE_MEMORY_LIMIT", value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub const DEFAULT_PORT: u16 = 5439;
const DEFAULT_WAREHOUSE: &str = "./warehouse";

impl From<LimitArgs> for Limits {
    fn from(LimitArgs { max_connections, login_timeout, drain_timeout }: LimitArgs) -> Self {
        Self { connections: max_connections.into(), login: login_timeout, drain: drain_timeout }
    }
}

impl From<EngineArgs> for Config {
    fn from(EngineArgs { warehouse, storage, use_machine_identity, files, memory_limit }: EngineArgs) -> Self {
        let storage = StorageChoice { url: storage.filter(|url| !url.is_empty()), use_machine_identity };
        Self { warehouse, storage, files, memory_limit: memory_limit.map(|size| size.as_u64()) }
    }
}
