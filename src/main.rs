//! Lakewire: Delta Lake tables and SQL dataflows behind the Postgres wire protocol.
//!
//! Each module imports only those that follow it in this order: `cli`, `console`, `wire`, `session`, `dataflow`,
//! `tables`, `system`, `query`, `source`, `lake`, `storage`, `sql`, `types`, `error`.

// The futures of a statement nest from the socket down to the Delta log.
#![recursion_limit = "256"]

mod cli;
mod console;
mod dataflow;
mod error;
mod lake;
mod query;
mod session;
mod source;
mod sql;
mod storage;
mod system;
mod tables;
mod types;
mod wire;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
