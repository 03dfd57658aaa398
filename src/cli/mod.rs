//! The commands.

mod archive;
mod ask;
mod backup;
mod chat;
mod doctor;
mod eval;
mod files;
mod logging;
mod serve;
mod signals;
mod start_settings;
mod telemetry;
mod terminal;

use std::{io::Write, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::{Builder, Runtime};

use crate::{
    app::{App, Scope},
    config::{Config, ConfigError, Env},
    tools::Registry,
};

/// A self-hosted agent service. Settings come from flags, then the environment, then `.env`.
#[derive(Parser)]
#[command(name = "errand", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the HTTP service
    Serve(serve::Args),
    /// Talk to the agent; this is what `errand` alone does
    Chat(chat::Args),
    /// Run the agent once and print its answer
    Ask(ask::Args),
    /// Check the settings, the database, each provider and the sandbox
    Doctor,
    /// Add conversations from a folder
    Import(archive::Args),
    /// Write one owner's conversations, or everyone's, to a folder
    Export(archive::Args),
    /// Copy the SQLite database, also while it is in use
    Backup(backup::Args),
    /// Score the agent on a file of tasks
    Eval(eval::Args),
    /// Print the OpenAPI document
    Openapi,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Tell scripts/start what it has to set up
    #[command(hide = true)]
    StartSettings(serve::Args),
}

pub fn main() -> ExitCode {
    crate::convert::init();
    let command = Cli::parse().command.unwrap_or(Command::Chat(chat::Args::default()));
    // SAFETY: this is the start of the program, and the runtime has not made its threads yet.
    unsafe { telemetry::adopt_settings() };
    let outcome = runtime().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // A read of standard input that nobody will answer must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    telemetry::flush();
    outcome.unwrap_or_else(|error| {
        // Not `eprintln!`, which panics once the terminal has gone.
        writeln!(std::io::stderr(), "error: {}", terminal::inert(&format!("{error:#}"))).ok();
        ExitCode::FAILURE
    })
}

/// With one core there is no work to steal, and the scheduler that can do so only costs time.
fn runtime() -> std::io::Result<Runtime> {
    let has_one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    if has_one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() }.enable_all().build()
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(args).await,
            Self::Chat(args) => chat::run(args).await,
            Self::Ask(args) => ask::run(args).await,
            Self::Doctor => Ok(doctor::run().await),
            Self::Import(args) => archive::import::run(args).await,
            Self::Export(args) => archive::export::run(args).await,
            Self::Backup(args) => backup::run(args).await,
            Self::Eval(args) => eval::run(args).await,
            Self::StartSettings(args) => start_settings::run(args),
            Self::Openapi => print_line(&crate::http::document().to_pretty_json()?),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "errand", &mut script);
                print_line(String::from_utf8(script)?.trim_end())
            }
        }
    }
}

/// Unlike `println!`, it does not panic when the reader of a pipe has gone.
fn print_line(text: &str) -> anyhow::Result<ExitCode> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Reads the settings for a command, and starts its log.
fn load_config() -> Result<Config, ConfigError> {
    let env = Env::load()?;
    logging::start(&env, "error")?;
    Config::from_env(env)
}

/// The service for a command, which drives only the runs that the command starts.
async fn own_app(stop: &mut signals::Stop) -> anyhow::Result<App> {
    let config = load_config()?;
    Ok(stop.or(App::open(&config, Registry::default(), Scope::OwnRuns)).await.context("stopped during start-up")??)
}
