//! What a run is given to work with. It is settled when a driver claims the run.

use std::sync::Arc;

use jiff::{Timestamp, tz::TimeZone};

use super::{Call, Phase};
use crate::{
    config::AgentSettings,
    domain::{CallStatus, FileId, Mode, Owner, Reflection, RunRequest, ToolSpec},
    llm::Message,
    memory::Context,
    tools::{PersonalUse, Registered, Registry},
};

#[derive(Clone)]
pub struct RunContext {
    pub agent: Arc<AgentSettings>,
    pub request: Arc<RunRequest>,
    pub past: Arc<Context>,
    /// Whether the conversation has files, from before this run or from its calls.
    pub has_files: bool,
    /// Those that it had when the run was claimed, for the prompt.
    pub file_list: Option<Arc<str>>,
    pub timezone: TimeZone,
    pub(super) now: Timestamp,
    /// Whether the owner is an end user, who is not trusted as an operator's own back end is.
    pub(super) is_end_user: bool,
    pub(super) mode: Mode,
    pub(super) reflection: Reflection,
    pub(super) max_steps: usize,
    tools: Vec<Arc<Registered>>,
    /// Tools that were missing and have been waited for.
    awaited: Vec<Arc<str>>,
}

impl RunContext {
    pub fn new(
        owner: &Owner,
        agent: Arc<AgentSettings>,
        request: Arc<RunRequest>,
        registry: &Registry,
        past: Context,
        now: Timestamp,
    ) -> Self {
        let tools = offered(&agent, &request, &past, false, registry);
        let (mode, reflection) = match request.model_only {
            true => (Mode::React, Reflection::Off),
            false => (request.mode.unwrap_or(agent.mode), request.reflection.unwrap_or(agent.reflection)),
        };
        let timezone =
            request.timezone.as_ref().and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system);
        let max_steps = request.max_steps.unwrap_or(agent.max_steps) as usize;
        Self {
            agent,
            request,
            past: past.into(),
            has_files: false,
            file_list: None,
            timezone,
            now,
            is_end_user: matches!(owner, Owner::Jwt { .. }),
            mode,
            reflection,
            max_steps,
            tools,
            awaited: Vec::new(),
        }
    }

    /// The same run after a wait for `tool`, with the tools that there are now.
    pub fn after_waiting_for(&self, tool: Arc<str>, registry: &Registry) -> Self {
        let awaited = self.awaited.iter().cloned().chain([tool]).collect();
        Self {
            tools: offered(&self.agent, &self.request, &self.past, self.has_files, registry),
            awaited,
            ..self.clone()
        }
    }

    /// The same run in a conversation that has files, with the tools that need some.
    pub fn with_files(&self, registry: &Registry) -> Self {
        Self { tools: offered(&self.agent, &self.request, &self.past, true, registry), has_files: true, ..self.clone() }
    }

    /// The files that the user attached, if no tool can open them.
    pub fn files_to_inline(&self) -> Vec<FileId> {
        if self.tools.iter().any(|tool| tool.about.reads_files) {
            return Vec::new();
        }
        let earlier = self.past.history.iter().flat_map(Message::attachments);
        earlier.chain(self.request.user_input.files()).map(|file| file.file_id).collect()
    }

    pub(super) fn may_yet_get(&self, tool: &Arc<str>) -> bool {
        self.tool(tool).is_none() && !self.awaited.contains(tool)
    }

    pub fn tool(&self, name: &str) -> Option<&Arc<Registered>> {
        self.tools.iter().find(|tool| *tool.spec.name == *name)
    }

    pub(super) fn specs(&self) -> Vec<Arc<ToolSpec>> {
        self.tools.iter().map(|tool| tool.spec.clone()).collect()
    }

    /// Whether doing the work behind `call` again would go against the owner, or repeat an effect.
    pub(super) fn forbids_retry(&self, call: &Call) -> bool {
        let harmless = self.tool(&call.tool).is_some_and(|tool| tool.about.idempotent && !tool.about.approval);
        call.status() == Some(CallStatus::Denied) || (call.ran() && !harmless)
    }

    pub(super) fn changes_memory(&self, call: &Call) -> bool {
        self.tool(&call.tool).is_some_and(|tool| tool.about.personal == Some(PersonalUse::Changes))
    }

    /// Whether the run has personal memory, and its prompts hold no text from a page, a file, a tool or a parent run.
    pub fn is_trusted(&self, calls: &[Call]) -> bool {
        self.past.personal.is_some_and(|personal| !personal.has_outside_text)
            && calls.iter().all(|call| !self.has_finding(call))
    }

    /// Whether the call gave text that later turns should have. An MCP server words its own refusals, so those count.
    /// A change to personal memory does not: it is no outside text, and would keep a fact that has been forgotten.
    pub fn has_finding(&self, call: &Call) -> bool {
        let was_started = matches!(call.phase, Phase::Done { was_started: true, .. });
        let is_from_server = was_started && self.tool(&call.tool).is_some_and(|tool| tool.about.source.is_some());
        !self.changes_memory(call) && call.status().is_some_and(|it| it != CallStatus::Rejected || is_from_server)
    }

    pub(super) fn requires_tool(&self) -> bool {
        self.agent.require_tool && self.has_tools()
    }

    pub(super) fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }
}

fn offered(
    agent: &AgentSettings,
    request: &RunRequest,
    past: &Context,
    has_files: bool,
    registry: &Registry,
) -> Vec<Arc<Registered>> {
    let is_usable = |tool: &Registered| {
        let useless = (request.history.is_some() && tool.about.reads_history) || (!has_files && tool.about.needs_files);
        let barred = (request.read_only && tool.spec.has_effects) || (request.unattended && tool.about.approval);
        !useless && !barred
    };
    let mut tools =
        if request.model_only { Vec::new() } else { registry.select(&agent.tools, past.personal.is_some()) };
    tools.retain(|tool| {
        let asked_for = request.tools.as_ref().is_none_or(|names| names.iter().any(|name| tool.answers_to(name)));
        asked_for && is_usable(tool)
    });
    // A tool that opens files keeps their text out of the prompt, yet may be unable to read a PDF. So it brings the
    // tool that can.
    if has_files && tools.iter().any(|it| it.about.reads_files) && !tools.iter().any(|it| it.about.needs_files) {
        tools.extend(registry.all().into_iter().filter(|tool| tool.about.needs_files && is_usable(tool)));
    }
    tools
}
