//! Which tools a model is offered, and in what form, so that one that its provider refuses costs only itself.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    config::SchemaRules,
    domain::ToolSpec,
    llm::{
        failure::number_after,
        parse::PLAN_TOOL,
        prompt::{Message, Prompt, schema},
        wire::Capabilities,
    },
};

/// After this many single tools, the provider is taken to need simple schemas for all.
const MAX_SIMPLIFIED: usize = 2;

/// The prompt's tools that the model takes, in their order. If there are too many, the last ones are left out, except
/// the planner's, those that the instructions or the question name, or that the turn has called.
pub fn offered(prompt: &Prompt, capabilities: &Capabilities) -> Vec<Arc<ToolSpec>> {
    let mut tools = prompt.tools.clone();
    tools.retain(|tool| !capabilities.refused_tools.contains(&tool.name));
    if tools.len() <= capabilities.max_tools {
        return tools;
    }
    let question = match prompt.turn.first() {
        Some(Message::User(question)) => question.text(),
        _ => "".into(),
    };
    let is_wanted = |name: &str| {
        let was_called = prompt.rounds().flat_map(|reply| &reply.calls).any(|call| *call.tool == *name);
        was_called || name == PLAN_TOOL || prompt.instructions.contains(name) || question.contains(name)
    };
    let mut kept: Vec<usize> = (0..tools.len()).collect();
    kept.sort_by_cached_key(|&at| !is_wanted(&tools[at].name));
    kept.truncate(capabilities.max_tools);
    kept.sort_unstable();
    kept.into_iter().map(|at| tools[at].clone()).collect()
}

pub fn declare(tool: &ToolSpec, capabilities: &Capabilities) -> Value {
    let is_simplified = capabilities.simplified_tools.contains(&tool.name);
    schema::declare(tool, if is_simplified { SchemaRules::Closed } else { capabilities.schema_rules })
}

/// Takes one step after a refused schema: the tool that `reason` names is simplified, and then left out. If it names
/// none, all are simplified. False if that has been done already. A second tool to leave out means the text protocol.
pub fn simplify(capabilities: &mut Capabilities, sent: &[Arc<ToolSpec>], reason: &str) -> bool {
    let index = ["function_declarations[", "tools[", "tools."].iter().find_map(|lead| number_after(reason, lead));
    let mut words = reason.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let named = index.and_then(|index| sent.get(index as usize));
    let named = named.or_else(|| words.find_map(|word| sent.iter().find(|tool| *tool.name == *word)));

    let Capabilities { schema_rules, simplified_tools, refused_tools, .. } = capabilities;
    let all_are_simple = *schema_rules != SchemaRules::Full;
    if named.is_none_or(|tool| simplified_tools.len() >= MAX_SIMPLIFIED && !simplified_tools.contains(&tool.name)) {
        *schema_rules = SchemaRules::Basic.max(*schema_rules);
    }
    let Some(tool) = named else { return !all_are_simple };
    let is_changed = simplified_tools.insert(tool.name.clone()) || refused_tools.insert(tool.name.clone());
    if refused_tools.len() > 1 {
        refused_tools.clear();
        capabilities.text_protocol = true;
    }
    is_changed
}

pub fn warn_of_left_out(provider: &str, prompt: &Prompt, capabilities: &Capabilities) {
    let offered = offered(prompt, capabilities);
    let left_out = prompt.tools.iter().filter(|tool| !offered.iter().any(|kept| kept.name == tool.name));
    let tools = left_out.map(|tool| &*tool.name).collect::<Vec<_>>().join(", ");
    if offered.len() == capabilities.max_tools {
        let limit = offered.len();
        tracing::warn!(
            provider,
            limit,
            tools,
            "too many tools for a provider, so some are left out; give the agent fewer"
        );
    } else if !tools.is_empty() {
        tracing::warn!(provider, tools, "a provider refuses these tools, so they are left out");
    }
}
