//! What a model is asked for each task. Prompts are derived from the state every time, and never stored.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::{
    Call, RunContext, State,
    answer::limit_reached,
    evidence::{self, quoted, sections},
    hints,
    planner::{SUBMIT_PLAN, is_plan, may_plan},
    reflection,
    state::{StepState, Thread},
};
use crate::{
    domain::{Content, Halt, Mode, StopReason, Task, Verdict},
    llm::{Format, Message, Passages, Prompt},
};

const ASSISTANT: &str = include_str!("prompts/assistant.md");
const TOOLS: &str = include_str!("prompts/tools.md");

const EXECUTOR: &str = include_str!("prompts/executor.md");
const REVIEWER: &str = include_str!("prompts/reviewer.md");
const REPEATED: &str = "[You made this call before, with the same result. Use it, or try something else.]";

/// Whether the text of this task's reply may turn out to be the answer, and so is streamed.
pub fn writes_answer(context: &RunContext, state: &State, task: Task) -> bool {
    match task {
        Task::Lead => !must_call(context, state) && !reflection::is_too_early_to_give_up(context, state),
        Task::LastAnswer | Task::Output => true,
        Task::Step(_) | Task::ReviewStep(_) | Task::ReviewAnswer => false,
    }
}

fn must_call(context: &RunContext, state: &State) -> bool {
    context.requires_tool() && !state.calls.iter().any(Call::ran_or_was_denied)
}

/// `task` is one that [`next`](super::next) has asked for.
pub fn prompt(context: &RunContext, state: &State, task: Task, deadline: Instant) -> Prompt {
    let writer = PromptWriter { context, state, deadline };
    let step = |id| state.step(id).expect("a step of the current plan");
    match task {
        Task::Lead => writer.lead(),
        Task::Step(id) => writer.executor(step(id)),
        Task::ReviewStep(id) => writer.step_review(step(id)),
        Task::ReviewAnswer => writer.answer_review(),
        Task::LastAnswer => writer.last_answer(),
        Task::Output => writer.output(),
    }
}

struct PromptWriter<'a> {
    context: &'a RunContext,
    state: &'a State,
    deadline: Instant,
}

impl PromptWriter<'_> {
    fn lead(&self) -> Prompt {
        let Self { context, state, .. } = self;
        let mut tools = context.specs();
        let using_tools = if tools.is_empty() { "" } else { TOOLS };
        let planning = context.mode == Mode::Plan && may_plan(state);
        tools.extend(planning.then(|| SUBMIT_PLAN.clone()));

        let prompt =
            self.with_past(self.ask_for_answer(&[using_tools], context.request.user_input.clone().into(), &state.lead));
        Prompt {
            format: self.output_format().filter(|_| tools.is_empty()),
            tools,
            must_call: must_call(context, state),
            owes_call: reflection::owes_call(state),
            output_schema: context.request.output_schema.clone(),
            ..prompt
        }
    }

    fn executor(&self, step: &StepState) -> Prompt {
        let (current, earlier) = step.attempts.split_last().expect("a running step has an attempt");
        let planned = step.spec.tool.as_ref().map(|tool| match &step.spec.arguments {
            Some(arguments) => format!("{tool} {}", json!(arguments)),
            None => tool.to_string(),
        });
        let last_try = earlier.last().map(|attempt| {
            let calls = attempt.calls().map(|call| evidence::of_call(&self.state.calls[call]));
            let result = attempt.executor.answer().map(|turn| format!("Result: {}", turn.reply.text));
            quoted(calls.chain(result))
        });
        let remarks: Vec<_> = earlier.iter().filter_map(|it| it.review.as_deref()).map(reflection::remarks).collect();
        let question = sections([
            ("The user's request, for context", self.request()),
            ("Results of earlier steps", quoted(self.dependencies(step))),
            ("Your step", step.spec.description.clone().into()),
            ("Expected result", step.spec.expected_output.clone().into()),
            ("Suggested call", planned.unwrap_or_default().into()),
            ("The last attempt did not pass", last_try.unwrap_or_default()),
            ("What to do differently", remarks.join("\n").into()),
        ]);
        let instructions = self.instructions(&[TOOLS, EXECUTOR]);
        Prompt { tools: self.context.specs(), ..self.ask(instructions, question, &current.executor) }
    }

    fn step_review(&self, step: &StepState) -> Prompt {
        let attempt = step.attempts.last().expect("a running step has an attempt");
        let planned = attempt.planned_call.and_then(|call| self.state.calls[call].result());
        let result = planned.map(|it| it.output.text()).or(attempt.executor.answer().map(|turn| &turn.reply.text));
        let calls = step.calls().map(|call| evidence::of_call(&self.state.calls[call]));
        let question = sections([
            ("The user's request, for context", self.request()),
            ("Evidence", quoted(self.dependencies(step).chain(calls))),
            ("The step", step.spec.description.clone().into()),
            ("Expected result", step.spec.expected_output.clone().into()),
            ("Result to check", quoted(result.cloned())),
        ]);
        self.review(question, &attempt.reviewer)
    }

    fn answer_review(&self) -> Prompt {
        let question = sections([
            ("The user's request", self.request()),
            ("Evidence", self.findings()),
            ("Answer to check", self.state.lead.answer().map_or("", |turn| &turn.reply.text).into()),
        ]);
        self.review(question, &self.state.answer_reviewer)
    }

    fn review(&self, question: Passages, reviewer: &Thread) -> Prompt {
        Prompt { format: Some(reflection::FORMAT.clone()), ..self.ask(REVIEWER.into(), question, reviewer) }
    }

    /// What is known is quoted rather than replayed: some providers refuse calls in a history without tools.
    fn last_answer(&self) -> Prompt {
        let reason = match self.state.halt {
            Some(Halt::Limit(reason)) => reason,
            _ => StopReason::StepLimit,
        };
        let question = sections([
            ("The request", self.context.request.user_input.clone().into()),
            ("What is known", self.findings()),
            ("Now", format!(include_str!("prompts/last_answer.md"), limit = limit_reached(reason)).trim_end().into()),
        ]);
        let prompt = self.ask_for_answer(&[], question, &self.state.last_answer);
        Prompt { format: self.output_format(), ..self.with_past(prompt) }
    }

    fn output(&self) -> Prompt {
        let answer = self.state.lead.answer().or(self.state.last_answer.answer());
        let question = sections([
            ("The request", self.request()),
            ("What is known", self.findings()),
            ("The answer to restate as JSON", answer.map_or("", |turn| &turn.reply.text).into()),
        ]);
        let prompt = self.ask_for_answer(&[], question, &self.state.output);
        Prompt { format: self.output_format(), ..prompt }
    }

    /// The date comes last, because it is what changes.
    fn instructions(&self, rules: &[&str]) -> Arc<str> {
        let RunContext { agent, request, now, timezone, .. } = self.context;
        let date = now.to_zoned_datetime(timezone.clone()).strftime("Today is %A, %Y-%m-%d (%:Q).").to_string();
        let own = [&agent.instructions, request.instructions.as_deref().unwrap_or_default(), &date];
        let parts = [ASSISTANT].into_iter().chain(rules.iter().copied()).chain(own).map(str::trim);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n").into()
    }

    /// As [`ask`](Self::ask), with the rule that `output_schema` gives. A schema can hold any text, so an end user's
    /// stays out of the instructions.
    fn ask_for_answer(&self, rules: &[&str], question: Passages, thread: &Thread) -> Prompt {
        let Some(schema) = &self.context.request.output_schema else {
            return self.ask(self.instructions(rules), question, thread);
        };
        let rule = format!(include_str!("prompts/output.md"), schema = schema);
        match self.context.is_end_user {
            true => self.ask(self.instructions(rules), Passages::join([question, rule.into()], "\n\n"), thread),
            false => self.ask(self.instructions(&[rules, &[&rule]].concat()), question, thread),
        }
    }

    fn ask(&self, instructions: Arc<str>, question: Passages, thread: &Thread) -> Prompt {
        let mut prompt = Prompt::new(instructions, question, self.deadline);
        prompt.prefer = self.context.request.model.clone();
        prompt.files = self.files();
        prompt.shows_reasons = !self.context.is_end_user;
        for (position, turn) in thread.turns.iter().enumerate() {
            if turn.reply.calls.is_empty() {
                prompt.turn.push(Message::Assistant(turn.reply.text.clone().into()));
                prompt.turn.extend(turn.sent_back.clone().map(|reason| Message::User(reason.into())));
            } else {
                let own_calls = turn.calls.iter().enumerate().filter(|_| turn.plan.is_none_or(|plan| plan.direct));
                let failed =
                    own_calls.filter(|(_, call)| self.state.calls[**call].failed()).map(|(at, _)| at).collect();
                let results = self.results(thread, position);
                prompt.turn.push(Message::Round { reply: turn.reply.clone(), results, failed });
            }
        }
        prompt
    }

    /// The list of files, and the pictures that calls have asked to see, the latest first.
    fn files(&self) -> Option<Passages> {
        let results = self.state.calls.iter().rev().filter_map(Call::result);
        let (list, mut pictures) =
            (self.context.file_list.clone(), results.flat_map(|it| it.pictures.clone()).peekable());
        (list.is_some() || pictures.peek().is_some()).then(|| Content::new(list.unwrap_or_default(), pictures).into())
    }

    fn with_past(&self, prompt: Prompt) -> Prompt {
        let past = &self.context.past;
        Prompt { memory: past.memory.clone(), history: past.history.clone(), recalled: past.recalled.clone(), ..prompt }
    }

    /// One result for each call of the reply at `position`.
    fn results(&self, thread: &Thread, position: usize) -> Vec<Passages> {
        let turn = &thread.turns[position];
        let asked = &turn.reply.calls;
        let result_of = |call: usize| {
            let output = self.state.calls[call].result().map(|result| result.output.clone());
            let output = Passages::quoted(output.unwrap_or_default());
            let note = match self.state.repeats(thread, position, call) {
                1 => hints::after_failure(self.context, &self.state.calls[call]),
                _ => Some(REPEATED.into()),
            };
            Passages::join([output].into_iter().chain(note.map(Into::into)), "\n")
        };
        match (&turn.sent_back, turn.plan) {
            (Some(reason), _) => vec![reason.clone().into(); asked.len()],
            (None, None) => turn.calls.iter().map(|&call| result_of(call)).collect(),
            (None, Some(plan)) if plan.direct => {
                let reviewed = |step: &StepState| {
                    let output = step.calls().next().map(result_of).unwrap_or_default();
                    let by_model = step.attempts.iter().any(|attempt| !attempt.reviewer.turns.is_empty());
                    match step.review().filter(|review| by_model && review.status != Verdict::Pass) {
                        Some(review) => Passages::join([output, reflection::remarks(review).into()], "\n"),
                        None => output,
                    }
                };
                self.state.plans[plan.index].iter().map(reviewed).collect()
            }
            (None, Some(plan)) => {
                let steps = self.state.plans[plan.index].iter().map(|step| evidence::of_step(self.state, step));
                let mut results = vec![Passages::from("Not run, because a plan was submitted with it."); asked.len()];
                let submitted = asked.iter().position(is_plan).unwrap_or_default();
                results[submitted] = quoted(steps);
                results
            }
        }
    }

    fn request(&self) -> Passages {
        quoted([self.context.request.user_input.clone()])
    }

    fn dependencies(&self, step: &StepState) -> impl Iterator<Item = String> {
        let steps = step.spec.depends_on.iter().filter_map(|&id| self.state.step(id));
        steps.map(|step| evidence::of_step(self.state, step))
    }

    fn findings(&self) -> Passages {
        quoted(evidence::of_run(self.state))
    }

    fn output_format(&self) -> Option<Format> {
        self.context.request.output_schema.clone().map(|schema| Format { name: "output", schema })
    }
}
