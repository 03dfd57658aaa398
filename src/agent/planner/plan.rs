//! Reads what the planner submitted, and refuses a plan that cannot run.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::references::referenced_steps;
use crate::{
    domain::{StepId, StepSpec, ToolSpec},
    llm::parse,
};

pub const MAX_PLAN_STEPS: usize = 32;

pub static SUBMIT_PLAN: LazyLock<Arc<ToolSpec>> = LazyLock::new(|| {
    let mut spec: Value = serde_json::from_str(include_str!("../prompts/submit_plan.json")).expect("valid JSON");
    let description = spec["description"].as_str().unwrap_or_default().to_owned();
    Arc::new(ToolSpec {
        name: parse::PLAN_TOOL.into(),
        description,
        parameters: spec["parameters"].take(),
        // Its steps may call any tool.
        has_effects: true,
        is_lookup: false,
    })
});

#[derive(Deserialize)]
struct Submitted {
    goal: Option<Arc<str>>,
    summary: Option<Arc<str>>,
    steps: Vec<SubmittedStep>,
}

#[derive(Deserialize)]
struct SubmittedStep {
    id: StepId,
    description: Arc<str>,
    expected_output: Option<Arc<str>>,
    depends_on: Option<Vec<StepId>>,
    tool: Option<String>,
    arguments: Option<Value>,
}

#[derive(Debug)]
pub(super) struct ValidPlan {
    pub goal: Arc<str>,
    pub summary: Arc<str>,
    pub steps: Vec<StepSpec>,
}

/// The error is for the model.
pub(super) fn read(arguments: &Map<String, Value>, tools: &[Arc<ToolSpec>]) -> Result<ValidPlan, String> {
    let plan: Submitted = serde_path_to_error::deserialize(arguments).map_err(|error| error.to_string())?;
    if !(1..=MAX_PLAN_STEPS).contains(&plan.steps.len()) {
        return Err(format!("it has {} steps, and a plan has 1 to {MAX_PLAN_STEPS}", plan.steps.len()));
    }
    let steps = plan.steps.into_iter().map(|step| read_step(step, tools)).collect::<Result<Vec<_>, _>>()?;
    check_graph(&steps)?;
    Ok(ValidPlan { goal: plan.goal.unwrap_or_default(), summary: plan.summary.unwrap_or_default(), steps })
}

fn read_step(step: SubmittedStep, tools: &[Arc<ToolSpec>]) -> Result<StepSpec, String> {
    let SubmittedStep { id, description, .. } = step;
    let named = step.tool.filter(|name| !["", "none", "null"].contains(&&*name.trim().to_lowercase()));
    let unknown = |name| format!("step {id} names the tool {name}, which does not exist");
    let tool = named.map(|name| parse::find_tool(&name, tools).ok_or_else(|| unknown(name))).transpose()?;
    let arguments = match (tool, step.arguments) {
        // They are repaired when the step starts, since only then are their references filled in.
        (Some(_), Some(Value::Object(arguments))) => Some(arguments),
        (Some(tool), Some(Value::String(text))) => {
            Some(parse::arguments(&text, tool).map_err(|problem| format!("step {id}'s arguments: {problem}"))?)
        }
        _ => None,
    };
    let mut depends_on = step.depends_on.unwrap_or_default();
    depends_on.extend(referenced_steps(&description));
    depends_on.extend(arguments.iter().flat_map(|map| referenced_steps(&Value::Object(map.clone()).to_string())));
    depends_on.sort_unstable();
    depends_on.dedup();
    Ok(StepSpec {
        id,
        description,
        expected_output: step.expected_output.unwrap_or_default(),
        depends_on,
        tool: tool.map(|tool| tool.name.clone()),
        arguments: arguments.map(Arc::new),
    })
}

fn check_graph(steps: &[StepSpec]) -> Result<(), String> {
    for (position, step) in steps.iter().enumerate() {
        if steps[..position].iter().any(|earlier| earlier.id == step.id) {
            return Err(format!("two steps have the id {}", step.id));
        }
        if let Some(missing) = step.depends_on.iter().find(|&&id| steps.iter().all(|other| other.id != id)) {
            return Err(format!("step {} depends on step {missing}, which is not in the plan", step.id));
        }
    }
    let mut blocked: Vec<_> = steps.iter().collect();
    while let Some(free) = blocked.iter().position(|step| blocked.iter().all(|it| !step.depends_on.contains(&it.id))) {
        blocked.swap_remove(free);
    }
    match blocked.iter().map(|step| step.id).min() {
        Some(id) => Err(format!("step {id} can never start, because the dependencies form a cycle")),
        None => Ok(()),
    }
}
