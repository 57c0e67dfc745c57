//! The command line. Results go to stdout, and everything else to stderr.
//!
//! The main thread is a small runtime of its own, for listening, logins and signals. Statements run on the query
//! runtime, so they never keep it waiting.

mod args;
mod certificate;
mod encryption;
mod link;
mod password;
mod print;
mod progress;
mod run;
mod serve;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use self::args::{Cli, Command, LogFormat};
use crate::error::Result;
use crate::session::{Config, Warehouse};

/// The role that the first start makes.
const ADMIN: &str = "admin";

/// Planning recurses as deeply as a query nests, and BI tools nest deeply.
const QUERY_STACK_BYTES: usize = 32 << 20;

pub fn main() -> ExitCode {
    match dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print::report("ERROR", error.report());
            ExitCode::FAILURE
        }
    }
}

fn dispatch() -> Result<()> {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    start_logging(cli.log_format, if matches!(cli.command, Command::Serve(_)) { "warn,lakewire=info" } else { "warn" });

    let front = Builder::new_current_thread().enable_all().build()?;
    let queries =
        Builder::new_multi_thread().enable_all().thread_name("query").thread_stack_size(QUERY_STACK_BYTES).build()?;
    let result = match cli.command {
        Command::Serve(args) => front.block_on(serve::serve(args, queries.handle())),
        Command::Run(args) => {
            let matches = matches.subcommand_matches("run").unwrap_or(&matches);
            front.block_on(run::run(args, matches, queries.handle()))
        }
        Command::ResetPassword(args) => password::reset(&args.warehouse),
    };
    // The warehouse is closed by now, so nothing that still runs is worth waiting for.
    queries.shutdown_background();
    front.shutdown_background();
    result
}

fn start_logging(format: LogFormat, default_filter: &str) {
    let filter = EnvFilter::try_from_env("LAKEWIRE_LOG").unwrap_or_else(|_| EnvFilter::new(default_filter));
    let logs = tracing_subscriber::fmt().log_internal_errors(false).with_env_filter(filter).with_writer(io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => logs.json().init(),
    }
}

async fn open_warehouse(config: Config, queries: &Handle) -> Result<Arc<Warehouse>> {
    queries.spawn(Warehouse::open(config)).await?
}

/// A future that ends at SIGINT or SIGTERM. From this call on, neither ends the process by itself.
fn interruption() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
