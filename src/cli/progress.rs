//! A refresh's notices as a bar on a terminal. Elsewhere they stay lines.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TEMPLATE: &str = "{spinner} {elapsed:>3} [{bar:24}] {pos}/{len} {wide_msg}";

/// The bar goes when this does.
#[derive(Default)]
pub struct Progress(Option<ProgressBar>);

impl Progress {
    /// Whether the notice, which is then like `[2/5] step ...`, has been shown.
    pub fn show(&mut self, notice: &str) -> bool {
        let Some((done, all, step)) = counted(notice).filter(|_| stderr().is_terminal()) else { return false };
        let bar = self.0.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar =
                ProgressBar::new(all).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        bar.set_length(all);
        bar.set_position(done);
        bar.set_message(step.replace(char::is_control, " "));
        true
    }
}

fn counted(notice: &str) -> Option<(u64, u64, &str)> {
    let (counts, step) = notice.strip_prefix('[')?.split_once("] ")?;
    let (done, all) = counts.split_once('/')?;
    Some((done.parse().ok()?, all.parse().ok()?, step))
}
