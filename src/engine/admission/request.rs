//! Refuses a request that cannot become a run, before anything is stored or any model is asked.

use crate::{
    config::MAX_STEPS,
    domain::{Owner, RunRequest, headline, is_conversation_id},
    engine::{EngineError, Snapshot},
    schema,
};

const MAX_INPUT_BYTES: usize = 1 << 20;

impl Snapshot {
    pub(in crate::engine) fn check(&self, owner: &Owner, request: &RunRequest) -> Result<(), EngineError> {
        let refuse = |field, problem: String| Err(EngineError::Invalid { field, problem });
        if request.user_input.text().trim().is_empty() {
            return refuse("user_input", "is required, and must not be blank".into());
        }
        if request.user_input.text().len() > MAX_INPUT_BYTES {
            return refuse("user_input", format!("is longer than {MAX_INPUT_BYTES} bytes; send less"));
        }
        if request.conversation_id.as_ref().is_some_and(|id| !is_conversation_id(id)) {
            return refuse("conversation_id", "must be 1 to 128 printable characters".into());
        }
        if request.max_steps.is_some_and(|steps| !MAX_STEPS.contains(&steps)) {
            return refuse("max_steps", format!("must be from {} to {}", MAX_STEPS.start(), MAX_STEPS.end()));
        }
        if request.timezone.as_ref().is_some_and(|name| jiff::tz::TimeZone::get(name).is_err()) {
            return refuse("timezone", "must be an IANA name, such as Europe/Berlin".into());
        }
        let Some(agent) = self.agent(owner, request.agent.as_deref()) else {
            let names: Vec<_> = self.agents_of(owner).map(|agent| &*agent.name).collect();
            return refuse("agent", format!("must be one of: {}", names.join(", ")));
        };
        if let Some(names) = &request.tools {
            let tools = self.tools_of(agent);
            if let Some(name) = names.iter().find(|name| !tools.iter().any(|tool| tool.answers_to(name))) {
                let (name, has) = (headline(name, 80), tools.iter().map(|tool| &*tool.spec.name).collect::<Vec<_>>());
                return refuse("tools", format!("names {name}, but the agent has only: {}", has.join(", ")));
            }
        }
        if let Some(Err(problem)) = request.model.as_ref().map(|model| self.chain.check_preference(model)) {
            return refuse("model", format!("cannot be used: {problem}"));
        }
        request
            .output_schema
            .as_deref()
            .map_or(Ok(()), schema::check_output_schema)
            .or_else(|problem| refuse("output_schema", problem))
    }
}
