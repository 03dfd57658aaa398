//! `errand ask`: one run, with only its answer on standard output.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, bail};

use super::{
    files::{DEFAULT_FOLDER, attach, save_artifacts},
    own_app, print_line,
    signals::Stop,
    terminal::{inert, inert_json},
};
use crate::{
    app::App,
    domain::{Content, Origin, Owner, Run, RunRequest, RunStatus},
    engine::Engine,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to ask; `-` reads standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Attach this file; may be given several times
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Where to save the files that tools make
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER)]
    save_to: PathBuf,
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

pub(super) async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let is_piped = args.text == "-";
    if is_piped {
        args.text = std::io::read_to_string(std::io::stdin()).context("standard input is not UTF-8 text")?;
    }
    let mut stop = Stop::for_command()?;
    let app = own_app(&mut stop).await?;
    let outcome = stop.or(ask(&app, args, is_piped)).await.unwrap_or_else(|| bail!("the run was cancelled"));
    app.engine.shutdown().await;
    outcome
}

async fn ask(app: &App, args: Args, is_piped: bool) -> anyhow::Result<ExitCode> {
    let mut files = Vec::new();
    for path in &args.files {
        files.push(attach(&app.files, path).await?);
    }
    let request = RunRequest {
        conversation_id: args.conversation.map(Into::into),
        agent: args.agent,
        has_outside_text: is_piped,
        ..RunRequest::new(Content::new(args.text, files))
    };
    let run = run_unattended(&app.engine, request).await?;
    if args.json {
        print_line(&inert_json(&run)?)?;
    } else if let Some(answer) = &run.answer {
        print_line(&inert(answer))?;
    }
    for path in save_artifacts(&app.files, &run, &args.save_to).await? {
        writeln!(std::io::stderr(), "Saved {}", inert(&path.to_string_lossy())).ok();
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
