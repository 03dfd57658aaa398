//! `errand eval`: runs the agent on each task of a file, reports accuracy, model calls, tokens and time, and fails if
//! too few tasks pass.

mod expected;
mod score;
mod tasks;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use score::{Scored, score};
use serde::Serialize;
use tasks::EvalTask;

use super::{
    own_app, print_line,
    signals::Stop,
    terminal::{inert, inert_json},
};
use crate::{
    app::App,
    domain::{Usage, headline},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// JSON Lines, each {"id": "sum", "question": "What is 2 + 2?", "expect": [4]}
    file: PathBuf,
    /// Print one JSON report, with every run in full
    #[arg(long)]
    json: bool,
    /// A named agent from errand.toml, for the tasks that name none
    #[arg(long)]
    agent: Option<String>,
    /// Exit with 1 unless this share of the tasks passes, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = share, overrides_with = "min_accuracy")]
    min_accuracy: f64,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1, such as 0.9")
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
    let tasks = tasks::read(&args.file, args.agent.as_deref()).with_context(|| args.file.display().to_string())?;
    let mut stop = Stop::for_command()?;
    let app = own_app(&mut stop).await?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?;
    let bar = ProgressBar::new(tasks.len() as u64).with_style(style);
    bar.enable_steady_tick(Duration::from_secs(1));
    let report = stop.or(score_all(&app, &tasks, &args, &bar)).await;
    bar.finish_and_clear();
    app.engine.shutdown().await;

    let report = report.context("the evaluation was cancelled")??;
    print_line(&if args.json { inert_json(&report)? } else { report.summary() })?;
    let errors: Vec<_> = report.tasks.iter().filter_map(|task| task.run.error.as_ref()).collect();
    if errors.len() == report.total {
        bail!("every run failed: {}", errors[0].detail);
    }
    let Report { correct, total, accuracy, .. } = report;
    ensure!(
        accuracy >= args.min_accuracy,
        "{correct} of {total} tasks passed, and --min-accuracy is {}",
        args.min_accuracy
    );
    Ok(ExitCode::SUCCESS)
}

/// One at a time, so that neither times nor answers depend on the other tasks.
async fn score_all(app: &App, tasks: &[EvalTask], args: &Args, bar: &ProgressBar) -> anyhow::Result<Report> {
    let place = |index: usize| format!("{}: task {}", args.file.display(), index + 1);
    for (index, task) in tasks.iter().enumerate() {
        task.check_names(&app.engine.snapshot()).with_context(|| place(index))?;
    }
    let mut report = Report::default();
    for (index, task) in tasks.iter().enumerate() {
        bar.set_message(inert(&headline(&task.id, 40)));
        let scored = score(app, task).await.with_context(|| place(index))?;
        if !args.json {
            bar.suspend(|| print_line(&inert(&scored.line())))?;
        }
        report.add(scored);
        bar.inc(1);
    }
    Ok(report)
}

impl Report {
    fn add(&mut self, task: Scored) {
        self.correct += usize::from(task.correct);
        self.total += 1;
        self.accuracy = self.correct as f64 / self.total as f64;
        self.usage += task.usage;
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
