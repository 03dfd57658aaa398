//! What one run looks like: its text, its plan as a checklist, each tool call on a line, and a spinner.

use std::{io, mem, time::Instant};

use console::{style, truncate_str};
use serde_json::Value;

use super::{markdown, screen::Screen};
use crate::{
    cli::terminal::{inert, inert_json, printable},
    domain::{CallStatus, ResetReason, Run, RunStatus, Step, StepStatus, StopReason, ToolCall, Update, headline},
};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const PIPE_WIDTH: usize = 160;

pub(super) struct View<'a> {
    pub screen: &'a mut Screen,
    /// The run's latest state, which may include updates that have not been shown yet.
    pub run: Run,
    since: Instant,
    draft: String,
    plans: usize,
    calls: usize,
    checklist: Option<Checklist>,
}

/// The latest plan, while it is under way.
struct Checklist {
    first_call: usize,
    steps_left: usize,
}

impl<'a> View<'a> {
    pub fn new(screen: &'a mut Screen, run: Run) -> Self {
        Self { screen, run, since: Instant::now(), draft: String::new(), plans: 0, calls: 0, checklist: None }
    }

    pub fn apply(&mut self, update: Update) -> io::Result<()> {
        match update {
            Update::Token { text } => self.draft += &text,
            Update::AnswerReset { reason: ResetReason::ToolCall } => {
                let lead_up = mem::take(&mut self.draft);
                self.screen.note(prose(self.screen, &lead_up))?;
                self.screen.gap()?;
            }
            Update::AnswerReset { reason: ResetReason::Replaced } => {
                self.draft.clear();
                if !self.screen.erase()? {
                    self.warn("The unfinished text above was withdrawn.")?;
                }
            }
            Update::ProviderFailed(failure) => self.warn(&format!("{} failed: {}", failure.provider, failure.kind))?,
            Update::Plan(plan) => {
                self.plans += 1;
                let checklist = Checklist { first_call: self.calls, steps_left: plan.steps.len() };
                self.checklist = (!plan.is_only_calls()).then_some(checklist);
            }
            Update::ToolCall(_) => self.calls += 1,
            Update::ToolResult(call) if self.checklist.is_none() => {
                self.screen.note([fit(self.screen, &call_line(&call))])?
            }
            Update::StepFinished { .. } => {
                self.checklist.iter_mut().for_each(|checklist| checklist.steps_left -= 1);
                if self.checklist.as_ref().is_some_and(|checklist| checklist.steps_left == 0) {
                    self.screen.note(self.work(|_| true))?;
                    self.checklist = None;
                }
            }
            Update::RunFinished { run } => self.finish(&run)?,
            _ => {}
        }
        Ok(())
    }

    /// Draws the live part: the text so far, or else the work under way.
    pub fn draw(&mut self) -> io::Result<()> {
        let Some((height, width)) = self.screen.size() else { return Ok(()) };
        if !self.draft.is_empty() {
            return self.screen.show(markdown::render(&self.draft, width));
        }
        let room = height.saturating_sub(2);
        let mut lines = self.work(|_| true);
        if lines.len() > room {
            lines = self.work(|step| step.status == StepStatus::Running);
            lines.truncate(room);
        }
        let doing = match self.run.status {
            RunStatus::Queued => "Waiting for the conversation's earlier run",
            _ if lines.is_empty() => "Thinking",
            _ => "Working",
        };
        let elapsed = self.since.elapsed();
        let spinner = style(SPINNER[elapsed.as_millis() as usize / 80 % SPINNER.len()]).cyan();
        lines.push(fit(self.screen, &format!("{spinner} {}", style(format!("{doing}… {}s", elapsed.as_secs())).dim())));
        self.screen.show(lines)
    }

    /// Shows the arguments in full, so that the user has seen everything that they approve.
    pub fn ask_approval(&mut self, call: &ToolCall) -> io::Result<()> {
        let title = format!("{} {} needs your approval:", style('?').yellow(), style(inert(&call.tool)).bold());
        let arguments = inert_json(&call.arguments)?;
        self.screen.note([title].into_iter().chain(arguments.lines().map(|line| format!("  {line}"))))
    }

    fn finish(&mut self, run: &Run) -> io::Result<()> {
        self.draft.clear();
        self.screen.print(prose(self.screen, run.answer.as_deref().unwrap_or_default()))?;
        match (run.status, run.stop_reason) {
            (RunStatus::Cancelled, _) => self.warn("Cancelled."),
            (_, Some(StopReason::StepLimit)) => self.warn("Stopped early, at the step limit."),
            (_, Some(StopReason::TokenBudget)) => self.warn("Stopped early, at the token budget."),
            (_, Some(StopReason::Deadline)) => self.warn("Stopped early, at the time limit."),
            (_, Some(StopReason::Length)) => self.warn("The model's output limit cut the answer short."),
            _ => Ok(()),
        }
    }

    /// The checklist with the chosen steps, or without one the calls that have not ended.
    fn work(&self, chosen: impl Fn(&Step) -> bool) -> Vec<String> {
        let calls = &self.run.tool_calls[..self.calls];
        let Some(checklist) = &self.checklist else {
            let unfinished = calls.iter().filter(|call| call.output.is_none());
            return unfinished.map(|call| fit(self.screen, &call_line(call))).collect();
        };
        let plan = &self.run.plans[self.plans - 1];
        let mut lines = vec![format!("{} {}", style("Plan:").bold(), one_line(&plan.goal))];
        for step in plan.steps.iter().filter(|step| chosen(step)) {
            lines.push(format!("  {}", step_line(step)));
            let own = calls[checklist.first_call..].iter().filter(|call| call.step_id == Some(step.id));
            lines.extend(own.map(|call| format!("    {}", call_line(call))));
        }
        lines.iter().map(|line| fit(self.screen, line)).collect()
    }

    pub fn warn(&mut self, text: &str) -> io::Result<()> {
        self.screen.note([style(format!("! {}", one_line(text))).yellow().to_string()])
    }
}

pub(super) fn fit(screen: &Screen, line: &str) -> String {
    truncate_str(line, screen.size().map_or(PIPE_WIDTH, |(_, width)| width), "…").into_owned()
}

/// Markdown is rendered for a terminal, and left as it is for a pipe.
pub(super) fn prose(screen: &Screen, text: &str) -> Vec<String> {
    match screen.size() {
        Some((_, width)) => markdown::render(text, width),
        None => inert(text).lines().map(str::to_owned).collect(),
    }
}

pub(super) fn error(error: &anyhow::Error) -> String {
    format!("{} {}", style("error:").red().bold(), printable(&format!("{error:#}")))
}

pub(super) fn one_line(text: &str) -> String {
    inert(&headline(text, 300))
}

fn step_line(step: &Step) -> String {
    let mark = match step.status {
        StepStatus::Pending => style('○').dim(),
        StepStatus::Running => style('●').cyan(),
        StepStatus::Completed => style('✓').green(),
        StepStatus::Failed => style('✗').red(),
        StepStatus::Skipped => style('–').dim(),
    };
    let attempt = if step.attempts > 1 { format!(" (attempt {})", step.attempts) } else { String::new() };
    format!("{mark} {}{}", one_line(&step.description), style(attempt).dim())
}

fn call_line(call: &ToolCall) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let arguments = headline(&call.arguments.values().map(text).collect::<Vec<_>>().join(", "), 48);
    let output = call.output.as_deref().unwrap_or_default();
    let (mark, outcome) = match call.status {
        CallStatus::Pending | CallStatus::AwaitingApproval => (style('·').cyan(), String::new()),
        CallStatus::Ok => (style('✓').green(), format!(" → {}", one_line(output))),
        CallStatus::Denied => (style('✗').red(), " → denied".into()),
        _ => (style('✗').red(), format!(" → {}", one_line(output))),
    };
    format!("{mark} {}", style(format!("{}({}){outcome}", one_line(&call.tool), inert(&arguments))).dim())
}
