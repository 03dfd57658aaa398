//! The task file. It is checked to its end before any task runs.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use crate::{
    domain::{ChatMessage, Mode, Origin, Owner, RunRequest, Stub, Stubs, ToolCall, has_members},
    engine::Snapshot,
};

/// They reach nothing outside the run, so a task with stubs needs none for them.
const SELF_CONTAINED_TOOLS: [&str; 6] = ["calculator", "clock", "python", "read_file", "recall", "translate"];

pub struct EvalTask {
    pub id: String,
    /// What the turns' requests have in common.
    pub request: RunRequest,
    /// Messages that the conversation has before the first turn.
    pub history: Vec<ChatMessage>,
    pub turns: Vec<EvalTurn>,
    /// By tool. A call of any other is denied.
    pub approvals: BTreeMap<String, bool>,
}

pub struct EvalTurn {
    pub question: String,
    /// Numbers or phrases, as they were written.
    pub expect: Vec<String>,
    pub expect_tools: Vec<CallPattern>,
    pub forbid_tools: Vec<CallPattern>,
}

/// A tool's name, or that and some of a call's arguments.
#[derive(Clone, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct CallPattern {
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl<'de> Deserialize<'de> for CallPattern {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(tool) => Ok(Self { tool, arguments: Map::new() }),
            other => Self::deserialize(other).map_err(serde::de::Error::custom),
        }
    }
}

impl CallPattern {
    pub fn fits(&self, call: &ToolCall) -> bool {
        *call.tool == *self.tool && has_members(&call.arguments, &self.arguments)
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.arguments.is_empty() {
            true => f.write_str(&self.tool),
            false => write!(f, "{}({})", self.tool, Value::from(self.arguments.clone())),
        }
    }
}

/// Raw values keep every digit of a long number.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenTask {
    id: Option<Box<RawValue>>,
    question: Option<String>,
    expect: Option<Box<RawValue>>,
    expect_tools: Vec<CallPattern>,
    forbid_tools: Vec<CallPattern>,
    turns: Vec<WrittenTurn>,
    history: Vec<ChatMessage>,
    stubs: Option<Vec<Stub>>,
    live_tools: Vec<String>,
    approvals: BTreeMap<String, bool>,
    agent: Option<String>,
    mode: Option<Mode>,
    instructions: Option<String>,
    output_schema: Option<Arc<Value>>,
    timezone: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenTurn {
    question: String,
    expect: Option<Box<RawValue>>,
    expect_tools: Vec<CallPattern>,
    forbid_tools: Vec<CallPattern>,
}

/// `agent` is for the tasks that name none.
pub fn read(path: &Path, agent: Option<&str>) -> anyhow::Result<Vec<EvalTask>> {
    let bytes = std::fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "not UTF-8 text: save the file as UTF-8");
    let written: Result<Vec<WrittenTask>, _> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text),
        false => serde_json::Deserializer::from_str(&text).into_iter().collect(),
    };
    let written = written.context("each line must be one task, as a JSON object")?;
    ensure!(!written.is_empty(), "there are no tasks in it");
    written.into_iter().zip(1..).map(|(task, at)| task.check(at, agent).context(format!("task {at}"))).collect()
}

impl WrittenTask {
    fn check(mut self, position: usize, agent: Option<&str>) -> anyhow::Result<EvalTask> {
        if self.turns.is_empty() {
            let question = self.question.context("it has no `question` and no `turns`")?;
            self.turns.push(WrittenTurn {
                question,
                expect: self.expect,
                expect_tools: self.expect_tools,
                ..<_>::default()
            });
        } else if self.question.is_some() || self.expect.is_some() || !self.expect_tools.is_empty() {
            bail!("with `turns`, put `question`, `expect` and `expect_tools` in a turn");
        }
        let turns: Vec<_> =
            self.turns.into_iter().map(|turn| turn.check(&self.forbid_tools)).collect::<Result<_, _>>()?;
        let checks = |turn: &EvalTurn| turn.expect.len() + turn.expect_tools.len() + turn.forbid_tools.len() > 0;
        ensure!(
            turns.iter().any(checks),
            "it has no `expect`, `expect_tools` or `forbid_tools`, so any answer would pass"
        );
        ensure!(
            self.stubs.is_some() || self.live_tools.is_empty(),
            "`live_tools` needs `stubs`, without which all are live"
        );
        self.live_tools.extend(SELF_CONTAINED_TOOLS.map(String::from));
        let request = RunRequest {
            agent: self.agent.or(agent.map(str::to_owned)),
            mode: self.mode,
            instructions: self.instructions,
            output_schema: self.output_schema,
            timezone: self.timezone,
            stubs: self.stubs.map(|results| Stubs { results, live_tools: self.live_tools }.into()),
            origin: Origin::Cli,
            ..RunRequest::default()
        };
        let id = self.id.as_deref().map_or(Ok(position.to_string()), scalar).context("`id`")?;
        Ok(EvalTask { id, request, history: self.history, turns, approvals: self.approvals })
    }
}

impl WrittenTurn {
    fn check(self, forbidden_in_all: &[CallPattern]) -> anyhow::Result<EvalTurn> {
        ensure!(!self.question.trim().is_empty(), "`question` is blank");
        let list = |expect| serde_json::from_str(RawValue::get(expect)).unwrap_or_else(|_| vec![expect]);
        let items: Option<Vec<&RawValue>> = self.expect.as_deref().map(list);
        ensure!(items.as_ref().is_none_or(|items| !items.is_empty()), "`expect` is empty, so any answer would pass");
        Ok(EvalTurn {
            question: self.question,
            expect: items.into_iter().flatten().map(scalar).collect::<Result<_, _>>().context("`expect`")?,
            expect_tools: self.expect_tools,
            forbid_tools: [forbidden_in_all, &self.forbid_tools].concat(),
        })
    }
}

impl EvalTask {
    /// A misspelt name would forbid nothing, and the task would pass.
    pub fn check_names(&self, snapshot: &Snapshot) -> anyhow::Result<()> {
        let agent = self.request.agent.as_deref();
        let agent = snapshot
            .agent(&Owner::Local, agent)
            .with_context(|| format!("there is no agent {}", agent.unwrap_or_default()))?;
        let (tools, no_arguments) =
            ([snapshot.tools_of(agent, &Owner::Local), snapshot.toolbox.registry.all()].concat(), Map::new());
        let patterns = self.turns.iter().flat_map(|turn| turn.expect_tools.iter().chain(&turn.forbid_tools));
        let stubs = self.request.stubs.iter().flat_map(|stubs| &stubs.results).map(|it| (&it.tool, &it.arguments));
        let live = self.request.stubs.iter().flat_map(|stubs| &stubs.live_tools);
        let live = live.filter(|tool| !SELF_CONTAINED_TOOLS.contains(&tool.as_str()));
        let decided = self.approvals.keys().chain(live).map(|tool| (tool, &no_arguments));
        for (name, arguments) in patterns.map(|it| (&it.tool, &it.arguments)).chain(stubs).chain(decided) {
            let tool = tools
                .iter()
                .find(|tool| tool.about.name == *name)
                .with_context(|| format!("there is no tool {name}"))?;
            let parameters = tool.spec.parameters["properties"].as_object().filter(|all| !all.is_empty());
            if let Some(unknown) = parameters.and_then(|all| arguments.keys().find(|key| !all.contains_key(*key))) {
                bail!("the tool {name} has no parameter {unknown}");
            }
        }
        Ok(())
    }
}

fn scalar(raw: &RawValue) -> anyhow::Result<String> {
    Ok(match serde_json::from_str(raw.get())? {
        Value::String(text) if !text.trim().is_empty() => text.trim().to_owned(),
        Value::Number(_) if raw.get().contains(['e', 'E']) => raw.get().parse::<f64>()?.to_string(),
        Value::Number(_) => raw.get().to_owned(),
        other => bail!("{other} is neither a number nor a phrase"),
    })
}
