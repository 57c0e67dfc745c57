//! The one test binary. It drives the real `lakewire` executable from outside, as users do.
//!
//! Each `.slt` file under `sql-tests/` is a test, and the modules here cover what a script cannot say. Every test has
//! its own server and folders. `cargo test --test sql -- NAME` runs those whose names contain `NAME`.

use std::process::ExitCode;
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};

/// Makes a list of tests from async functions, each named after its module and itself.
macro_rules! trials {
    ($($test:ident),+ $(,)?) => {
        vec![$($crate::trial(
            concat!(module_path!(), "::", stringify!($test)).trim_start_matches("sql::"),
            $test,
        )),+]
    };
}

mod cancel;
mod command_line;
mod crash;
mod protocol;
mod raw;
mod scripts;
mod server;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Turns a hang into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(300);

fn main() -> ExitCode {
    let groups = [scripts::trials(), protocol::trials(), cancel::trials(), command_line::trials(), crash::trials()];
    libtest_mimic::run(&Arguments::from_args(), groups.into_iter().flatten().collect()).exit_code()
}

fn trial<F: Future<Output = Result>>(name: &str, test: impl FnOnce() -> F + Send + 'static) -> Trial {
    Trial::test(name, move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async { tokio::time::timeout(TIME_LIMIT, test()).await })?;
        outcome.map_err(|error| Failed::from(explain(&*error)))
    })
}

/// The driver's own message for every error of the server's is "db error".
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", explain(cause)),
        None => error.to_string(),
    }
}
