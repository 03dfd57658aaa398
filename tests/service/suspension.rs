//! Calls that wait: for an approval across a restart, for a client's result, and for a child run.

use std::sync::Arc;

use ::errand::{
    Config, Scope,
    app::App,
    domain::{CallStatus, Decision, Owner, ParentCall, Run, RunRequest, RunStatus, Wait},
    engine::{Cursor, EngineError},
    tools::{About, Output, Registry, Tool, ToolContext, ToolError},
};

use crate::support::{client::run_path, shop::*, *};

const OWNER: &Owner = &Owner::Local;

async fn approve(app: &Errand, run: &Value) -> Value {
    app.post(&format!("{}/approvals/call_1", run_path(run)), json!({"approve": true})).await.expect(200)
}

#[tokio::test]
async fn an_approved_call_is_checked_against_the_settings_of_today() {
    let (shop, model) = (Shop::open().await, Provider::scripted([refunds("ABCDEF"), says("It was refused.")]).await);
    let tool = shop.tool("approval = true");
    let mut app = Setup::new(&model).await.config(&tool).start().await;
    let run = app.until(&app.start("Refund it").await, "awaiting_approval").await;
    app.kill().await;

    let stricter = tool.replacen(r#"type = "string""#, r#"type = "string", maxLength = 3"#, 1);
    let app = app.setup.clone().config(&stricter).start().await;
    approve(&app, &run).await;
    let call = &app.until(&run, "completed").await["tool_calls"][0];
    assert_eq!((&call["status"], shop.seen().len()), (&json!("rejected"), 0), "{call}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_approved_call_waits_for_its_server_and_can_be_cancelled_meanwhile() {
    let model = Provider::answering(|asked| match asked.tool_results().is_empty() {
        true => calls("echo", json!({"text": "hi"})),
        false => says("Done."),
    })
    .await;
    let server = |wait_secs| {
        let command = "while [ -e hold ]; do sleep 0.05; done; python3 server.py old echo";
        format!("[mcp.notes]\ncommand = 'sh'\nargs = ['-c', '{command}']\napproval = true\nwait_secs = {wait_secs}")
    };
    let setup = Setup::new(&model).await.file("server.py", include_str!("support/mcp_server.py"));
    let mut app = setup.config(&server(60)).start().await;
    let kept = app.until(&app.start("Echo").await, "awaiting_approval").await;
    let cancelled = app.until(&app.start("Echo").await, "awaiting_approval").await;
    app.kill().await;

    let app = app.setup.clone().file("hold", "").config(&server(0)).start().await;
    for run in [&kept, &cancelled] {
        assert_eq!(approve(&app, run).await["tool_calls"][0]["status"], "pending");
    }
    let stopped = app.post(&format!("{}/cancel", run_path(&cancelled)), json!({})).await.expect(200);
    assert_eq!(stopped["status"], "cancelled");
    std::fs::remove_file(app.setup.folder().join("hold")).unwrap();
    assert_eq!(app.until(&kept, "completed").await["tool_calls"][0]["output"], "echo: hi");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_resumed_plan_waits_for_the_server_of_a_later_step() {
    let steps = json!([
        {"id": 1, "description": "Refund", "tool": "refund", "arguments": {"order": "A"}},
        {"id": 2, "description": "Note it", "tool": "echo", "arguments": {"text": "hi"}, "depends_on": [1]},
    ]);
    let (shop, model) = (Shop::open().await, Provider::scripted([plans(steps), says("Done.")]).await);
    let config = |wait_secs| {
        let command = "while [ -e hold ]; do sleep 0.05; done; python3 server.py old echo";
        let server = format!("[mcp.notes]\ncommand = 'sh'\nargs = ['-c', '{command}']\nwait_secs = {wait_secs}");
        format!("{}\n{server}\napproval = false", shop.tool("approval = true"))
    };
    let setup = Setup::new(&model).await.file("server.py", include_str!("support/mcp_server.py"));
    let mut app = setup.config(&config(60)).start().await;
    let run = app.until(&app.start("Refund it and make a note").await, "awaiting_approval").await;
    app.kill().await;

    let app = app.setup.clone().file("hold", "").config(&config(0)).start().await;
    approve(&app, &run).await;
    eventually("the refund is sent", async || (shop.seen().len() == 1).then_some(())).await;
    std::fs::remove_file(app.setup.folder().join("hold")).unwrap();
    assert_eq!(app.until(&run, "completed").await["tool_calls"][1]["output"], "echo: hi");
}

#[tokio::test]
async fn a_decision_is_an_event_that_every_reader_sees_and_that_says_who_gave_it() {
    let (shop, model) = (Shop::stalling().await, Provider::scripted([refunds("A")]).await);
    let app = Setup::new(&model).await.config(&shop.tool("approval = true")).start().await;
    let mut events = app.stream("Refund it").await;
    events.until("run_parked").await;
    approve(&app, &events.seen[0]).await;

    let decided = json!({"type": "approval_decided", "call_id": "call_1", "approve": true, "by": "local"});
    assert_eq!(events.until("approval_decided").await, decided);
    let by = r#"SELECT count(*) FROM events WHERE body LIKE '%"call_resolved"%"by":{"caller":"local"}%'"#;
    assert_eq!(app.setup.database.number(by).await, 1);
}

struct Outside(Wait);

impl Tool for Outside {
    type Args = serde_json::Map<String, Value>;

    fn about(&self) -> About {
        About { waits_for: Some(self.0), ..About::with_effects("outside", "Asks somebody else.") }
    }

    async fn call(&self, _: &ToolContext<'_>, _: Self::Args) -> Result<Output, ToolError> {
        panic!("a suspended call is never run")
    }
}

/// Calls `outside` for "Go", and then repeats what it was told.
async fn model() -> Provider {
    Provider::answering(|asked| match asked.tool_results().pop() {
        Some(result) => says(&format!("Told: {result}")),
        None if asked.last_user().ends_with("Go") => calls("outside", json!({})),
        None => says("The answer."),
    })
    .await
}

fn tools(wait: Wait) -> Registry {
    let tools = Registry::default();
    tools.add(Outside(wait)).unwrap();
    tools
}

fn config(setup: &Setup) -> Config {
    Config::from_env(setup.settings().collect()).unwrap()
}

async fn ask(app: &App, request: RunRequest) -> Run {
    app.engine.start(OWNER, request).await.unwrap().until_stopped().await.unwrap()
}

async fn until_ended(app: &App, run: &Run) -> Run {
    let mut reader = app.engine.read(OWNER, Cursor::start_of(run.run_id)).await.unwrap();
    while reader.next().await.is_some() {}
    reader.run()
}

#[tokio::test]
async fn a_client_sends_the_result_of_a_suspended_call_once_and_to_any_process() {
    let model = model().await;
    let setup = Setup::new(&model).await;
    let config = config(&setup);
    let first = App::open(&config, tools(Wait::Client), Scope::AnyRun).await.unwrap();
    let run = ask(&first, RunRequest::new("Go")).await;
    assert_eq!((run.status, run.tool_calls[0].status), (RunStatus::Suspended, CallStatus::Suspended));
    first.engine.shutdown().await;

    let app = App::open(&config, tools(Wait::Client), Scope::AnyRun).await.unwrap();
    let approval = app.engine.decide(OWNER, run.run_id, "call_1", Decision { approve: true, reason: None }).await;
    assert!(matches!(approval, Err(EngineError::AlreadyDecided)));
    let stranger = Owner::Key { name: "other".into(), user: None };
    let submit = async |owner, text: &str| app.engine.submit_result(owner, run.run_id, "call_1", Ok(text.into())).await;
    assert!(matches!(submit(&stranger, "forged").await, Err(EngineError::UnknownRun)));
    submit(OWNER, "sunny").await.unwrap();
    assert!(matches!(submit(OWNER, "rainy").await, Err(EngineError::AlreadyDecided)));
    assert_eq!(until_ended(&app, &run).await.answer.as_deref(), Some("Told: sunny"));
}

#[tokio::test]
async fn a_new_message_ends_the_wait_for_a_client() {
    let model = model().await;
    let setup = Setup::new(&model).await;
    let app = App::open(&config(&setup), tools(Wait::Client), Scope::AnyRun).await.unwrap();
    let in_conversation = |text| RunRequest { conversation_id: Some("c".into()), ..RunRequest::new(text) };
    let run = ask(&app, in_conversation("Go")).await;
    assert_eq!(ask(&app, in_conversation("Never mind")).await.answer.as_deref(), Some("The answer."));
    assert_eq!(until_ended(&app, &run).await.tool_calls[0].status, CallStatus::Denied);
}

#[tokio::test]
async fn a_child_run_resolves_its_parents_call_and_counts_in_its_usage() {
    let model = model().await;
    let setup = Setup::new(&model).await;
    let app = App::open(&config(&setup), tools(Wait::Child), Scope::AnyRun).await.unwrap();
    let parent = ask(&app, RunRequest::new("Go")).await;
    let call = ParentCall { run_id: parent.run_id, call_id: "call_1".into() };
    let child = ask(&app, RunRequest { parent: Some(call), ..RunRequest::new("Look it up") }).await;

    assert_eq!(child.parent_run_id, Some(parent.run_id));
    let parent = until_ended(&app, &parent).await;
    assert_eq!((parent.answer.as_deref(), parent.usage.model_calls), (Some("Told: The answer."), 3));
}

#[tokio::test]
async fn new_settings_reach_later_runs_and_leave_a_running_one_alone() {
    let gate = Gate::default();
    let old = Provider::scripted([calls("clock", json!({})).after(&gate), says("Old.")]).await;
    let new = Provider::scripted([says("New.")]).await;
    let setup = Setup::new(&old).await;
    let app = App::open(&config(&setup), Registry::default(), Scope::AnyRun).await.unwrap();
    let running = app.engine.start(OWNER, RunRequest::new("One")).await.unwrap();
    gate.until_holding(1).await;

    let changed = setup.clone().provider("OPENAI", &new).env("ERRAND_TOOLS", "none");
    app.reconfigure(&config(&changed), Registry::default()).await.unwrap();
    assert_eq!(ask(&app, RunRequest::new("Two")).await.answer, Some(Arc::from("New.")));
    gate.open();
    let run = running.until_stopped().await.unwrap();
    assert_eq!((run.answer.as_deref(), run.tool_calls[0].status), (Some("Old."), CallStatus::Ok));
}
