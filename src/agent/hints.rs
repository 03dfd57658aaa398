//! What a model is told after a call that went wrong, so that its next one can go right.

use super::{Call, RunContext};
use crate::{domain::ToolSpec, llm::signature};

/// With more candidates than this, naming some of them would only mislead.
const MAX_NAMED_TOOLS: usize = 3;
/// That another tool's description has one of these words does not make it the source of the argument.
const VAGUE_NAMES: [&str; 9] = ["code", "id", "key", "name", "number", "query", "text", "url", "value"];

/// What `tool` expects, and which tools take the arguments that it does not.
pub(super) fn for_invalid_arguments(context: &RunContext, call: &Call, tool: &ToolSpec) -> String {
    let mut hint = format!("It takes {}.", signature(&tool.parameters));
    for name in call.arguments.keys().filter(|name| !takes(tool, name)) {
        if let Some(others) = names(context, |other| takes(other, name)) {
            hint += &format!(" `{name}` is an argument of {others}.");
        }
    }
    hint
}

/// Which tools give the arguments of a call that ran and failed. Models often pass one kind of id for another.
pub(super) fn after_failure(context: &RunContext, call: &Call) -> Option<String> {
    let tool = &context.tool(&call.tool).filter(|_| call.failed())?.spec;
    let source = |name: &String| {
        let sources = names(context, |other| other.is_lookup && !takes(other, name) && mentions(other, name))?;
        Some(format!("[That may be no {name}. Call {sources} to get one.]"))
    };
    let arguments = tool.parameters["properties"].as_object()?.keys();
    let sources: Vec<_> = arguments.filter(|name| !VAGUE_NAMES.contains(&name.as_str())).filter_map(source).collect();
    (!sources.is_empty()).then(|| sources.join("\n"))
}

fn takes(tool: &ToolSpec, argument: &str) -> bool {
    tool.parameters["properties"].get(argument).is_some()
}

/// Whether the description, which lists the fields that the tool returns, has `field` or a name like `last_field`.
fn mentions(tool: &ToolSpec, field: &str) -> bool {
    let mut words = tool.description.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| word.strip_suffix(field).is_some_and(|start| start.is_empty() || start.ends_with('_')))
}

fn names(context: &RunContext, is_wanted: impl Fn(&ToolSpec) -> bool) -> Option<String> {
    let specs = context.specs();
    let names: Vec<_> = specs.iter().filter(|tool| is_wanted(tool)).map(|tool| &*tool.name).collect();
    (1..=MAX_NAMED_TOOLS).contains(&names.len()).then(|| names.join(" or "))
}
