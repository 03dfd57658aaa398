//! `errand ask`: one run, with only its answer on standard output.

use std::process::ExitCode;

use anyhow::{Context, bail};

use super::{
    own_app, print_line,
    signals::Stop,
    terminal::{inert, inert_json},
};
use crate::{
    domain::{Origin, Owner, Run, RunRequest, RunStatus},
    engine::Engine,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to ask; `-` reads standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Print the whole run as JSON
    #[arg(long)]
    json: bool,
    /// Continue this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// A named agent from errand.toml
    #[arg(long)]
    agent: Option<String>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let text = match args.text.as_str() {
        "-" => std::io::read_to_string(std::io::stdin()).context("standard input is not UTF-8 text")?,
        _ => args.text,
    };
    let request =
        RunRequest { conversation_id: args.conversation.map(Into::into), agent: args.agent, ..RunRequest::new(text) };
    let mut stop = Stop::for_command()?;
    let engine = own_app(&mut stop).await?.engine;
    let run = stop.or(run_unattended(&engine, request)).await.unwrap_or_else(|| bail!("the run was cancelled"));
    let reported = run.and_then(|run| report(run, args.json));
    engine.shutdown().await;
    reported
}

fn report(run: Run, as_json: bool) -> anyhow::Result<ExitCode> {
    if as_json {
        print_line(&inert_json(&run)?)?;
    } else if let Some(answer) = &run.answer {
        print_line(&inert(answer))?;
    }
    match run.error {
        Some(error) => bail!(error.detail),
        None if run.status == RunStatus::Cancelled => bail!("the run was cancelled"),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// Runs a command's request to its end. Nobody is there to approve a call.
pub(super) async fn run_unattended(engine: &Engine, request: RunRequest) -> anyhow::Result<Run> {
    let request = RunRequest { unattended: true, origin: Origin::Cli, ..request };
    Ok(engine.start(&Owner::Local, request).await?.until_stopped().await?)
}
