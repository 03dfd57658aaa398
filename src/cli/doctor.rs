//! `errand doctor`: prints a line for each thing that a run depends on.

use std::process::ExitCode;

use console::style;

use super::{load_config, print_line, terminal::inert};
use crate::app::doctor::examine;

pub(super) async fn run() -> ExitCode {
    let mut is_healthy = true;
    let mut report = |subject: &str, finding: Result<String, String>| {
        is_healthy &= finding.is_ok();
        let (mark, words) = match finding {
            Ok(words) => (style("ok").green(), words),
            Err(words) => (style("FAIL").red(), words),
        };
        is_healthy &= print_line(&format!("{mark:4}  {subject:10}  {}", inert(&words))).is_ok();
    };
    match load_config() {
        Ok(config) => examine(&config, report).await,
        Err(error) => report("settings", Err(error.to_string())),
    }
    if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
