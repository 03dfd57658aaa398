//! The deciding half of the action executor: every call, whoever made it, is validated and approved here before
//! it starts. The engine runs what gets through.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Call, Phase, Work,
    decide::{Flow, Walk},
    hints,
};
use crate::{
    domain::{Arguments, CallResult, CallStatus, Decision, Event, Resolution, StepId, Wait, headline},
    tools::Registered,
};

/// The result of a call that was started, but whose outcome is not known.
pub fn unknown_outcome(cause: &str) -> CallResult {
    let output = format!(
        "{cause} The outcome is unknown: the call may or may not have taken effect. Do not repeat it; tell the user."
    );
    CallResult::new(CallStatus::Interrupted, output)
}

impl<'a> Walk<'a> {
    pub(super) fn call<T>(&self, step: Option<StepId>, tool: Arc<str>, arguments: Arguments) -> Flow<T> {
        let call_id = format!("call_{}", self.state.calls.len() + 1).into();
        Break(Event::ToolCalled { call_id, step, tool, arguments })
    }

    /// Moves a call along, and gives its result once it has one. `fault` is why its arguments could not be parsed.
    pub(super) fn gate(&mut self, index: usize, fault: Option<&Arc<str>>) -> Flow<Option<&'a CallResult>> {
        let call = &self.state.calls[index];
        let suspend = |wait| Break(Event::CallSuspended { call_id: call.id.clone(), wait });
        let approved = match &call.phase {
            Phase::Requested => false,
            Phase::Resolved(Resolution::Decision(Decision { approve: true, .. })) => true,
            Phase::Resolved(Resolution::Decision(Decision { reason, .. })) => {
                return end(call, denial(reason.as_deref()));
            }
            Phase::Resolved(Resolution::Result(result)) => return end(call, CallResult::clone(result)),
            Phase::Suspended(_) => return Continue(None),
            Phase::Started => return self.perform(Work::RunTool(index)),
            Phase::Done { result, .. } => return Continue(Some(result)),
        };
        // An approval may be decided before a restarted process has heard from the tool's server.
        if approved && self.context.may_yet_get(&call.tool) {
            return self.perform(Work::AwaitTool(index));
        }
        // An approved call is checked again, since the settings may have changed while it waited.
        let tool = match self.validate(call, fault) {
            Ok(tool) => tool,
            Err(reason) => return end(call, CallResult::new(CallStatus::Rejected, reason)),
        };
        let may_have_happened = self.calls_in_doubt(call).next().is_some();
        let may_repeat = self.calls_in_doubt(call).any(|earlier| resembles(call, earlier, tool));
        let may_be_planted = self.context.changes_memory(call) && !self.context.is_trusted(&self.state.calls);
        match (!approved && (tool.about.approval || may_repeat || may_be_planted), tool.about.waits_for) {
            (true, _) if self.context.request.unattended => {
                end(call, denial(Some("it needs an approval, which cannot be asked for here")))
            }
            (true, _) => suspend(Wait::Approval { may_have_happened, approver: tool.about.approver }),
            (false, Some(wait)) => suspend(wait),
            (false, None) => Break(Event::ToolStarted { call_id: call.id.clone() }),
        }
    }

    fn validate(&self, call: &Call, fault: Option<&Arc<str>>) -> Result<&'a Registered, String> {
        let Some(tool) = self.context.tool(&call.tool) else { return Err(self.no_such_tool(&call.tool)) };
        if let Some(fault) = fault {
            return Err(fault.to_string());
        }
        let invalid = |problem| {
            let hint = hints::for_invalid_arguments(self.context, call, &tool.spec);
            format!("Invalid arguments for {}: {problem}. {hint} Correct them and call it again.", call.tool)
        };
        tool.check(&call.arguments).map(|()| &**tool).map_err(invalid)
    }

    pub(super) fn no_such_tool(&self, name: &str) -> String {
        let (name, specs) = (headline(name, 80), self.context.specs());
        match specs.iter().map(|spec| &*spec.name).collect::<Vec<_>>().join(", ").as_str() {
            "" => format!("There is no tool named {name}, or any other. Answer in words."),
            names => format!("There is no tool named {name}. The tools are: {names}."),
        }
    }

    /// The earlier calls of the same tool whose outcome is unknown.
    fn calls_in_doubt(&self, call: &Call) -> impl Iterator<Item = &'a Call> {
        let interrupted = self.state.calls.iter().filter(|earlier| earlier.status() == Some(CallStatus::Interrupted));
        interrupted.filter(|earlier| earlier.tool == call.tool)
    }
}

/// Models reword a call when they make it again, so one required argument in common is enough. Without required
/// arguments, nothing tells the two apart.
fn resembles(call: &Call, earlier: &Call, tool: &Registered) -> bool {
    let required = tool.spec.parameters["required"].as_array().map_or(&[][..], Vec::as_slice);
    let is_shared = |key| earlier.arguments.get(key) == call.arguments.get(key);
    required.is_empty() || required.iter().filter_map(Value::as_str).any(is_shared)
}

pub(super) fn end<T>(call: &Call, result: CallResult) -> Flow<T> {
    Break(Event::ToolFinished { call_id: call.id.clone(), result: Arc::new(result) })
}

pub fn denial(reason: Option<&str>) -> CallResult {
    let reason = reason.filter(|reason| !reason.trim().is_empty()).map(|reason| format!(" Reason: {reason}"));
    let output = format!("The call was denied and did not run. Do not make it again.{}", reason.unwrap_or_default());
    CallResult::new(CallStatus::Denied, output)
}
