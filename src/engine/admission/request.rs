//! Refuses a request that cannot become a run, before anything is stored or any model is asked.
//!
//! Every route and protocol passes through here, so this is also where an end user is held to the operator's settings.

use crate::{
    config::{AgentSettings, MAX_STEPS},
    domain::{
        ChatMessage, MAX_FILES_IN_MESSAGE, Mode, Owner, Reflection, Role, RunRequest, headline, is_conversation_id,
    },
    engine::{EngineError, Snapshot},
    schema,
};

const MAX_INPUT_BYTES: usize = 1 << 20;

impl Snapshot {
    /// Gives the request as it will be stored and run.
    pub(in crate::engine) fn check(&self, owner: &Owner, mut request: RunRequest) -> Result<RunRequest, EngineError> {
        if request.user_input.is_blank() {
            return refuse("user_input", "is required, and must not be blank".into());
        }
        if request.user_input.text().len() > MAX_INPUT_BYTES {
            return refuse("user_input", format!("is longer than {MAX_INPUT_BYTES} bytes; send less"));
        }
        if request.user_input.files().count() > MAX_FILES_IN_MESSAGE {
            return refuse(
                "files",
                format!("must be at most {MAX_FILES_IN_MESSAGE}; send the rest in another message"),
            );
        }
        request.user_input.name_files();
        request.history.iter_mut().flatten().for_each(|message| message.content.name_files());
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
            let tools = self.tools_of(agent, owner);
            if let Some(name) = names.iter().find(|name| !tools.iter().any(|tool| tool.answers_to(name))) {
                let (name, has) = (headline(name, 80), tools.iter().map(|tool| &*tool.spec.name).collect::<Vec<_>>());
                return refuse("tools", format!("names {name}, but the agent has only: {}", has.join(", ")));
            }
        }
        if let Some(Err(problem)) = request.model.as_ref().map(|model| self.chain.check_preference(model)) {
            return refuse("model", format!("cannot be used: {problem}"));
        }
        if let Some(Err(problem)) = request.output_schema.as_deref().map(schema::check_output_schema) {
            return refuse("output_schema", problem);
        }
        match owner {
            Owner::Local | Owner::Key { .. } => Ok(request),
            Owner::Jwt { .. } => self.check_narrows(agent, &request).map(|()| demote_instructions(request)),
        }
    }

    /// A token is in the hands of an end user, who may ask for less than the operator gave the agent and never for more.
    fn check_narrows(&self, agent: &AgentSettings, request: &RunRequest) -> Result<(), EngineError> {
        let refuse = |field, problem: &str| refuse(field, format!("{problem} for a caller with a JWT"));
        let reviews = |reflection| match reflection {
            Reflection::Off => 0,
            Reflection::Auto => 1,
            Reflection::Always => 2,
        };
        if request.max_steps.is_some_and(|steps| steps > agent.max_steps) {
            return refuse("max_steps", &format!("must be at most the agent's {}", agent.max_steps));
        }
        if request.reflection.is_some_and(|asked| reviews(asked) > reviews(agent.reflection)) {
            return refuse("reflection", "must not ask for more reviews than the agent makes");
        }
        // Each step of a plan has a loop of its own, which multiplies `max_steps`.
        if request.mode == Some(Mode::Plan) && agent.mode == Mode::React {
            return refuse("mode", "must be the agent's react");
        }
        if request.model.as_ref().is_some_and(|model| !self.chain.is_configured_model(model)) {
            return refuse("model", "must be one that the operator configured");
        }
        // A run without tools is excused from `require_tool`.
        if agent.require_tool && (request.model_only || request.tools.as_ref().is_some_and(Vec::is_empty)) {
            return refuse("agent", "must call a tool, and so cannot run without tools");
        }
        Ok(())
    }
}

/// Makes a request's instructions the user's own words, just before the question.
fn demote_instructions(mut request: RunRequest) -> RunRequest {
    let Some(text) = request.instructions.take() else { return request };
    match &mut request.history {
        // The history is not copied into the conversation, which therefore holds only what the user typed.
        Some(history) => history.push(ChatMessage { role: Role::User, content: text.into() }),
        None => request.user_input = request.user_input.with_text(format!("{text}\n\n{}", request.user_input.text())),
    }
    request
}

fn refuse<T>(field: &'static str, problem: String) -> Result<T, EngineError> {
    Err(EngineError::Invalid { field, problem })
}
