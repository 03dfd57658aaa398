//! `errand doctor`: checks what a run depends on, and says how to mend what fails. It calls no model.

use std::{fmt::Display, process::ExitCode};

use console::style;

use super::{print_line, terminal::inert};
use crate::{
    config::Config,
    engine::Engine,
    llm::Chain,
    store::{Scope, Store},
    tools::{Registry, Toolbox},
};

pub(super) async fn run() -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    match Config::load() {
        Ok(config) => examine(&config, &mut report).await?,
        Err(error) => report.add("settings", Err(error))?,
    }
    Ok(if report.has_failure { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn examine(config: &Config, report: &mut Report) -> anyhow::Result<()> {
    let (database, chain) = (database(config).await, Chain::from_config(config));
    match (&chain, &database) {
        (Err(error), _) => report.add("settings", Err(error))?,
        (Ok(_), Ok(_)) => report.add("settings", settings(config).await)?,
        // The remaining settings are read as the engine opens, which takes a database.
        (Ok(_), Err(_)) => {}
    }
    report.add("database", database)?;
    if let Ok(chain) = chain {
        for checkup in chain.check_up().await {
            report.add(&checkup.provider, checkup.finding)?;
        }
    }
    // A toolbox fails to start only for a mistake in the settings, which has its own line.
    let Ok(toolbox) = Toolbox::start(config, Registry::default(), None).await else { return Ok(()) };
    let reported = examine_tools(&toolbox, report);
    toolbox.shutdown().await;
    reported
}

fn examine_tools(toolbox: &Toolbox, report: &mut Report) -> anyhow::Result<()> {
    let sandbox = match &toolbox.python {
        Some(python) => {
            python.as_ref().map(|python| format!("Python passed its self-test, in {} mode", python.sandbox()))
        }
        None => Ok("not needed, as ERRAND_TOOLS leaves out python".into()),
    };
    report.add("sandbox", sandbox)?;
    toolbox.servers.health().try_for_each(|(name, health)| {
        let finding = health.map(|_| "connected".into()).map_err(|why| format!("{why}; check [mcp.{name}]"));
        report.add(&format!("mcp.{name}"), finding)
    })
}

/// Whatever would stop the engine from opening shows here, so there is no second list of settings to keep.
async fn settings(config: &Config) -> anyhow::Result<String> {
    let engine = Engine::open(config, Registry::default(), Scope::OwnRuns).await?;
    let tools: Vec<_> = engine.snapshot().toolbox.registry.all().iter().map(|tool| tool.about.name.clone()).collect();
    engine.shutdown().await;
    Ok(format!("tools: {}", if tools.is_empty() { "none".into() } else { tools.join(", ") }))
}

async fn database(config: &Config) -> Result<String, String> {
    let mend = |error: &dyn Display| format!("{error}; check that the server is up, or that the folder is writable");
    let store = Store::open(&config.database).await.map_err(|error| mend(&error))?;
    let answer = store.ping().await;
    store.close().await;
    answer.map(|()| "reachable and migrated".into()).map_err(|error| mend(&error))
}

#[derive(Default)]
struct Report {
    has_failure: bool,
}

impl Report {
    fn add(&mut self, subject: &str, finding: Result<String, impl Display>) -> anyhow::Result<()> {
        self.has_failure |= finding.is_err();
        let (mark, words) = match finding {
            Ok(words) => (style("ok").green(), words),
            Err(error) => (style("FAIL").red(), format!("{error:#}")),
        };
        print_line(&format!("{mark:4}  {subject:10}  {}", inert(&words))).map(drop)
    }
}
