//! `errand eval`: runs the agent on each task of a file, and reports accuracy, model calls, tokens and time.

mod expected;
mod tasks;

use std::{
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tasks::EvalTask;

use super::{ask::run_unattended, own_app, print_line, signals::Stop, terminal::inert};
use crate::{
    domain::{Run, RunRequest, Usage, headline},
    engine::Engine,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// JSON Lines, each {"id": "sum", "question": "What is 2 + 2?", "expect": [4]}
    file: PathBuf,
    /// Print one JSON report, with every run in full
    #[arg(long)]
    json: bool,
    /// A named agent from errand.toml
    #[arg(long)]
    agent: Option<String>,
}

#[derive(Serialize)]
struct Scored {
    id: String,
    correct: bool,
    /// What was expected and is not in the answer.
    missing: Vec<String>,
    seconds: f64,
    run: Run,
}

#[derive(Default, Serialize)]
struct Report {
    correct: usize,
    total: usize,
    accuracy: f64,
    #[serde(flatten)]
    usage: Usage,
    seconds: f64,
    tasks: Vec<Scored>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let tasks = tasks::read(&args.file).with_context(|| args.file.display().to_string())?;
    let mut stop = Stop::for_command()?;
    let engine = own_app(&mut stop).await?.engine;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?;
    let bar = ProgressBar::new(tasks.len() as u64).with_style(style);
    bar.enable_steady_tick(Duration::from_secs(1));
    let report = stop.or(score_all(&engine, tasks, &args, &bar)).await;
    bar.finish_and_clear();
    engine.shutdown().await;

    let report = report.context("the evaluation was cancelled")??;
    print_line(&if args.json { serde_json::to_string_pretty(&report)? } else { report.summary() })?;
    let errors: Vec<_> = report.tasks.iter().filter_map(|task| task.run.error.as_ref()).collect();
    if errors.len() == report.total {
        bail!("every run failed: {}", errors[0].detail);
    }
    Ok(ExitCode::SUCCESS)
}

/// One at a time, each in a new conversation, so that neither times nor answers depend on the other tasks.
async fn score_all(engine: &Engine, tasks: Vec<EvalTask>, args: &Args, bar: &ProgressBar) -> anyhow::Result<Report> {
    let mut report = Report::default();
    for EvalTask { id, question, expect } in tasks {
        bar.set_message(inert(&headline(&id, 40)));
        let started = Instant::now();
        let run = run_unattended(engine, RunRequest { agent: args.agent.clone(), ..RunRequest::new(question) }).await?;
        let seconds = started.elapsed().as_secs_f64();
        let missing = expected::missing(expect, run.answer.as_deref().unwrap_or_default());
        let scored = Scored { id, correct: missing.is_empty(), missing, seconds, run };
        if !args.json {
            bar.suspend(|| print_line(&inert(&scored.line())))?;
        }
        report.add(scored);
        bar.inc(1);
    }
    Ok(report)
}

impl Scored {
    fn line(&self) -> String {
        let Self { run, seconds, .. } = self;
        let (mark, remark) = match (&run.error, &run.answer) {
            _ if self.correct => ("pass", String::new()),
            (Some(error), _) => ("FAIL", format!("  {}", error.detail)),
            (None, answer) => {
                let answer = headline(answer.as_deref().unwrap_or_default(), 80);
                ("FAIL", format!("  no {} in: {answer}", self.missing.join(", ")))
            }
        };
        let (id, calls, tokens) = (headline(&self.id, 40), run.usage.model_calls, run.usage.tokens());
        format!("{mark}  {id:<16} {calls:>2} calls {tokens:>6} tokens {seconds:>6.1} s{remark}")
    }
}

impl Report {
    fn add(&mut self, task: Scored) {
        self.correct += usize::from(task.correct);
        self.total += 1;
        self.accuracy = self.correct as f64 / self.total as f64;
        self.usage += task.run.usage;
        self.seconds += task.seconds;
        self.tasks.push(task);
    }

    fn summary(&self) -> String {
        let Self { correct, total, usage, seconds, .. } = self;
        let Usage { model_calls, input_tokens, output_tokens, .. } = usage;
        let (percent, tokens) = (self.accuracy * 100.0, usage.tokens());
        let cost = usage.cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        format!(
            "accuracy {correct}/{total} ({percent:.0}%), {model_calls} model calls, \
             {tokens} tokens ({input_tokens} in, {output_tokens} out){cost}, {seconds:.1} s"
        )
    }
}
