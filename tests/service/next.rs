//! The agent's decisions on their own: events in, the next effect out. No server, database or model is involved.

use std::sync::Arc;

use ::errand::{
    Config,
    agent::{Next, RunContext, State, Work, next},
    config::Env,
    domain::*,
    tools::{About, Output, Registry, Tool, ToolContext, ToolError},
};
use serde_json::{Value, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    order: i64,
}

struct Described(About);

impl Tool for Described {
    type Args = Order;

    fn about(&self) -> About {
        self.0.clone()
    }

    async fn call(&self, _: &ToolContext<'_>, Order { order }: Order) -> Result<Output, ToolError> {
        panic!("deciding runs no tool, but order {order} was asked for")
    }
}

/// A run of an agent with the tools `lookup`, `mail` and `refund`, of which the last needs an approval.
struct Script {
    context: RunContext,
    state: State,
}

impl Script {
    fn new(request: RunRequest) -> Self {
        let tools = Registry::default();
        tools.add(Described(About::read_only("lookup", ""))).unwrap();
        tools.add(Described(About::with_effects("mail", ""))).unwrap();
        tools.add(Described(About { approval: true, ..About::with_effects("refund", "") })).unwrap();
        let agent = Config::from_env(Env::default()).unwrap().agents.remove(0);
        let context = RunContext::new(
            &Owner::Local,
            agent.into(),
            request.into(),
            &tools,
            Default::default(),
            Default::default(),
        );
        Self { context, state: State::default() }
    }

    fn react() -> Self {
        Self::new(RunRequest { mode: Some(Mode::React), ..RunRequest::new("Go") })
    }

    /// Applies `event` and all that the agent records after it. Gives those events' names, and what it decides then.
    fn after(&mut self, event: Event) -> (Vec<String>, Next) {
        self.state.apply(&event);
        let mut recorded = Vec::new();
        loop {
            match next(&self.context, &self.state) {
                Next::Record(event) if !matches!(event, Event::RunFinished { .. }) => {
                    recorded.extend(json!(event).as_object().unwrap().keys().cloned());
                    self.state.apply(&event);
                }
                decided => return (recorded, decided),
            }
        }
    }

    fn then(&mut self, event: Event) -> Next {
        self.after(event).1
    }

    fn status(&self, call: usize) -> Option<CallStatus> {
        self.state.calls[call].result().map(|result| result.status)
    }
}

fn replied(task: Task, reply: Reply) -> Event {
    Event::ModelReplied { task, reply: reply.into(), elapsed_ms: 0 }
}

fn says(text: &str) -> Event {
    replied(Task::Lead, Reply { text: text.into(), ..Reply::default() })
}

fn calls<const N: usize>(calls: [(&str, Value); N]) -> Event {
    let call = |(tool, arguments): (&str, Value)| RequestedCall {
        id: String::new(),
        tool: tool.into(),
        arguments: Arc::new(serde_json::from_value(arguments).unwrap()),
        fault: None,
    };
    replied(Task::Lead, Reply { calls: calls.map(call).into(), ..Reply::default() })
}

fn finished(call_id: &str, status: CallStatus, output: &str) -> Event {
    Event::ToolFinished { call_id: call_id.into(), result: CallResult::new(status, output).into() }
}

fn decided(approve: bool) -> Event {
    let resolution = Resolution::Decision(Decision { approve, reason: None });
    Event::CallResolved { call_id: "call_1".into(), resolution, by: None }
}

fn asks(task: Task) -> Next {
    Next::Perform(vec![Work::AskModel(task)])
}

fn runs<const N: usize>(calls: [usize; N]) -> Next {
    Next::Perform(calls.map(Work::RunTool).into())
}

fn ends(outcome: Outcome) -> Next {
    Next::Record(Event::RunFinished { outcome, elapsed_ms: 0 })
}

fn answers(answer: &str, stop_reason: StopReason) -> Next {
    ends(Outcome::Completed { answer: answer.into(), stop_reason, output: None })
}

#[test]
fn a_reply_in_words_is_the_answer() {
    let mut run = Script::new(RunRequest::new("Hello"));
    assert_eq!(next(&run.context, &run.state), asks(Task::Lead));
    assert_eq!(run.after(says("Hi.")), (vec![], answers("Hi.", StopReason::Answered)));
}

#[test]
fn calls_run_side_by_side_and_bad_ones_never_start() {
    let mut run = Script::react();
    let asked =
        [("lookup", json!({"order": 1})), ("lookup", json!({})), ("nothing", json!({})), ("mail", json!({"order": 1}))];
    assert_eq!(run.then(calls(asked)), runs([0, 3]));
    assert_eq!([run.status(1), run.status(2)], [Some(CallStatus::Rejected); 2]);
    assert_eq!(run.then(finished("call_4", CallStatus::Ok, "sent")), runs([0]));
    assert_eq!(run.then(finished("call_1", CallStatus::Ok, "found")), asks(Task::Lead));
}

#[test]
fn a_planned_chain_needs_no_model_between_its_steps() {
    let step = |id, order| json!({"id": id, "description": "Look", "tool": "lookup", "arguments": {"order": order}});
    let plan = json!({"goal": "Find", "steps": [step(1, json!(7)), step(2, json!("{{step.1.next}}"))]});
    let mut run = Script::new(RunRequest::new("Go"));
    let (recorded, decided) = run.after(calls([("submit_plan", plan)]));
    assert_eq!((recorded.join(" "), decided), ("planned step_started tool_called tool_started".into(), runs([0])));
    assert_eq!(run.then(finished("call_1", CallStatus::Ok, r#"{"next": 8}"#)), runs([1]));
    assert_eq!(json!(run.state.calls[1].arguments), json!({"order": 8}));
    assert_eq!(run.then(finished("call_2", CallStatus::Ok, "{}")), asks(Task::Lead));
}

#[test]
fn a_failed_step_is_retried_by_a_model_unless_it_may_have_had_an_effect() {
    for (tool, expected) in [("lookup", Task::Step(1)), ("mail", Task::Lead)] {
        let steps = json!([{"id": 1, "description": "Do", "tool": tool, "arguments": {"order": 7}}]);
        let mut run = Script::new(RunRequest::new("Go"));
        run.then(calls([("submit_plan", json!({"goal": "Do", "steps": steps}))]));
        assert_eq!(run.then(finished("call_1", CallStatus::Error, "down")), asks(expected));
    }
}

#[test]
fn a_call_that_needs_an_approval_waits_for_it() {
    for (approve, expected) in [(true, runs([0])), (false, asks(Task::Lead))] {
        let mut run = Script::react();
        assert_eq!(run.then(calls([("refund", json!({"order": 7}))])), Next::Perform(vec![]));
        assert_eq!(run.then(decided(approve)), expected);
    }
}

#[test]
fn repeating_a_call_whose_outcome_is_unknown_needs_an_approval() {
    let mut run = Script::react();
    run.then(calls([("mail", json!({"order": 7}))]));
    run.then(finished("call_1", CallStatus::Interrupted, "timed out"));
    assert_eq!(run.then(calls([("mail", json!({"order": 7})), ("mail", json!({"order": 8}))])), runs([2]));
    assert_eq!(run.state.calls[1].wait(), Some(Wait::Approval { may_have_happened: true, approver: Approver::Owner }));
}

#[test]
fn any_approval_of_a_tool_with_a_call_in_doubt_says_so() {
    let mut run = Script::react();
    run.then(calls([("refund", json!({"order": 7}))]));
    run.then(decided(true));
    run.then(finished("call_1", CallStatus::Interrupted, "timed out"));
    run.then(calls([("refund", json!({"order": 8}))]));
    assert_eq!(run.state.calls[1].wait(), Some(Wait::Approval { may_have_happened: true, approver: Approver::Owner }));
}

#[test]
fn the_same_result_three_times_ends_the_loop_with_one_last_answer() {
    let mut run = Script::react();
    for (call_id, expected) in [("call_1", Task::Lead), ("call_2", Task::Lead), ("call_3", Task::LastAnswer)] {
        run.then(calls([("lookup", json!({"order": 7}))]));
        assert_eq!(run.then(finished(call_id, CallStatus::Ok, "same")), asks(expected));
    }
    let last = replied(Task::LastAnswer, Reply { text: "So far.".into(), ..Reply::default() });
    assert_eq!(run.then(last), answers("So far.", StopReason::StepLimit));
}

#[test]
fn tokens_spent_on_failed_calls_count_against_the_budget() {
    let spent = Usage { model_calls: 1, input_tokens: 200_000, ..Usage::default() };
    assert_eq!(Script::react().after(Event::UsageSpent(spent)), (vec!["halted".into()], asks(Task::LastAnswer)));
}

#[test]
fn a_cancel_gives_every_open_call_a_result() {
    let mut run = Script::react();
    run.then(calls([("refund", json!({"order": 7})), ("mail", json!({"order": 7}))]));
    let (recorded, decided) = run.after(Event::Halted(Halt::Cancelled { partial_answer: None }));
    assert_eq!(
        (recorded.join(" "), decided),
        ("tool_finished tool_finished".into(), ends(Outcome::Cancelled { partial_answer: None }))
    );
}
