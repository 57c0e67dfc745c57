//! `lakewire run`: scripts for CI and cron.
//!
//! Every script is read before anything runs. Statements then go one at a time, each a transaction unless the script
//! opens one, and the first error stops the run.

use std::io;
use std::path::PathBuf;

use clap::ArgMatches;
use clap::parser::ValueSource;
use tokio::runtime::Handle;

use super::args::{Format, RunArgs};
use super::link::{Link, Reply};
use super::print::{self, Printer};
use super::progress::Progress;
use super::{interruption, open_warehouse};
use crate::error::{Error, Result, SqlState};
use crate::{sql, wire};

struct Script {
    origin: Origin,
    text: String,
}

enum Origin {
    Command,
    File(PathBuf),
    Stdin,
}

pub async fn run(args: RunArgs, matches: &ArgMatches, queries: &Handle) -> Result<()> {
    let url = server_url(args.url, matches)?;
    let scripts = read_scripts(args.commands, args.scripts, matches)?;
    let interrupted = interruption()?;
    let mut server = None;
    let running = async {
        let link = match url {
            Some(url) => Link::remote(&url).await?,
            None => {
                let warehouse = open_warehouse(args.engine.into(), queries).await?;
                Link::local(server.insert(wire::Server::new(warehouse, queries.clone()))).await?
            }
        };
        run_scripts(link, &scripts, args.format).await
    };
    let result = tokio::select! {
        result = running => result,
        () = interrupted => Err(Error::canceled()),
    };
    if let Some(server) = server {
        server.shut_down().await;
    }
    result
}

/// The server to run on, if any. A flag wins over a variable that contradicts it.
fn server_url(url: Option<String>, matches: &ArgMatches) -> Result<Option<String>> {
    let is_flag = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
    if url.is_none() || (is_flag("warehouse") && !is_flag("url")) {
        return Ok(None);
    }
    match ["warehouse", "storage", "use_machine_identity", "files", "memory_limit"].into_iter().find(|id| is_flag(id)) {
        None => Ok(url),
        Some(id) => Err(Error::new(
            SqlState::INVALID_PARAMETER_VALUE,
            format!("--{} cannot be used with --url", id.replace('_', "-")),
        )
        .detail("A running server has its own warehouse, files and memory limit.")),
    }
}

/// The scripts, in the order of the command line.
fn read_scripts(commands: Vec<String>, files: Vec<PathBuf>, matches: &ArgMatches) -> Result<Vec<Script>> {
    let places = |id: &str| matches.indices_of(id).into_iter().flatten();
    let mut scripts = Vec::new();
    for (place, text) in places("commands").zip(commands) {
        scripts.push((place, Script::new(Origin::Command, &text)));
    }
    for (place, path) in places("scripts").zip(files) {
        let text = std::fs::read_to_string(&path)
            .map_err(|error| Error::from(error).within(format!("could not read \"{}\"", path.display())))?;
        scripts.push((place, Script::new(Origin::File(path), &text)));
    }
    if scripts.is_empty() {
        let text =
            io::read_to_string(io::stdin()).map_err(|error| Error::from(error).within("could not read stdin"))?;
        return Ok(vec![Script::new(Origin::Stdin, &text)]);
    }
    scripts.sort_by_key(|(place, _)| *place);
    Ok(scripts.into_iter().map(|(_, script)| script).collect())
}

async fn run_scripts(mut link: Link, scripts: &[Script], format: Format) -> Result<()> {
    let mut printer = Printer::new(format);
    for script in scripts {
        for statement in sql::split(&script.text).map_err(|error| script.locate(error, &script.text))? {
            let result = run_statement(&mut link, &mut printer, statement, &script.origin).await;
            result.map_err(|error| script.locate(error, statement))?;
        }
    }
    Ok(())
}

async fn run_statement(link: &mut Link, printer: &mut Printer, statement: &str, origin: &Origin) -> Result<()> {
    link.send(statement).await?;
    let mut progress = Progress::default();
    while let Some(reply) = link.reply().await? {
        if matches!(&reply, Reply::Notice { warning: false, report } if progress.show(&report.message)) {
            continue;
        }
        progress = Progress::default();
        let printed = match reply {
            Reply::Columns(columns) => printer.columns(columns),
            Reply::Row(row) => printer.row(&row.values()?),
            Reply::Data(data) => printer.verbatim(&data),
            Reply::Done { tag } => printer.done(&tag),
            Reply::Notice { warning, report } => {
                print::report(if warning { "WARNING" } else { "NOTICE" }, &report);
                continue;
            }
            Reply::WantsData => {
                match origin {
                    Origin::Stdin => link.refuse_copy("stdin holds the script, so it cannot hold the data").await?,
                    _ => link.copy_in(tokio::io::stdin()).await?,
                }
                continue;
            }
        };
        printed.map_err(|error| Error::from(error).within("could not write to stdout"))?;
    }
    Ok(())
}

impl Script {
    fn new(origin: Origin, text: &str) -> Self {
        // Editors on Windows start a file with a byte order mark.
        Self { origin, text: text.trim_start_matches('\u{feff}').to_owned() }
    }

    /// Adds the file and line to an error in `part`, which is a slice of the script's text.
    fn locate(&self, error: Error, part: &str) -> Error {
        let name = match &self.origin {
            Origin::Command => return error,
            Origin::File(path) => path.display().to_string(),
            Origin::Stdin => "stdin".to_owned(),
        };
        let start = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        let within_part = part.chars().take(error.report().position.unwrap_or(0).saturating_sub(1));
        let before = self.text.get(..start).unwrap_or_default().chars().chain(within_part);
        let line = 1 + before.filter(|&character| character == '\n').count();
        error.within(format!("{name}:{line}"))
    }
}
