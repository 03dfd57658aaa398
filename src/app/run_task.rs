//! A stored run as a task for `errand eval`, which expects it to go as it went.

use serde_json::{Map, Value, json};

use super::administration::Administration;
use crate::{
    domain::{CallStatus, ChatMessage, Event, Owner, RunId, Stub, ToolCall},
    engine::EngineError,
};

/// As many as a run is given whole by default.
const HISTORY_MESSAGES: usize = 20;

impl Administration {
    pub async fn run_as_task(&self, owner: &Owner, id: RunId) -> Result<Value, EngineError> {
        let (run, log) = (self.engine.run(owner, id).await?, self.store.whole_log(id).await?);
        let Some(Event::RunStarted { request, .. }) = log.first() else { return Err(EngineError::UnknownRun) };
        let history = match request.history.clone() {
            Some(history) => history,
            None => {
                let messages = self.store.messages_before_run(id, HISTORY_MESSAGES).await?.into_iter();
                messages.map(|message| ChatMessage { role: message.role, content: message.content }).collect()
            }
        };
        let as_text = |ChatMessage { role, content }| {
            (!content.text().trim().is_empty()).then(|| json!({"role": role, "content": content.text()}))
        };
        let calls = || run.tool_calls.iter().filter(|call| call.status != CallStatus::Rejected);
        let decided = calls().filter(|call| call.decided_by.is_some());
        let approvals: Map<_, _> =
            decided.map(|call| (call.tool.to_string(), (call.status != CallStatus::Denied).into())).collect();
        let mut task = json!({
            "id": id,
            "agent": run.agent,
            "mode": request.mode,
            "instructions": request.instructions,
            "output_schema": request.output_schema,
            "timezone": request.timezone,
            "history": Vec::from_iter(history.into_iter().filter_map(as_text)),
            "question": run.user_input,
            "expect": run.answer.as_ref().filter(|_| !run.partial).map(|answer| [answer]),
            "expect_tools": Vec::from_iter(calls().map(|call| json!({"tool": call.tool, "arguments": call.arguments}))),
            "stubs": Vec::from_iter(calls().filter_map(stub)),
            "approvals": approvals,
        });
        task.as_object_mut().expect("an object").retain(|_, value| !value.is_null());
        Ok(task)
    }
}

fn stub(call: &ToolCall) -> Option<Stub> {
    let output = call.output.as_deref().filter(|_| call.status != CallStatus::Denied)?.into();
    let (tool, arguments) = (call.tool.to_string(), Map::clone(&call.arguments));
    Some(Stub { tool, arguments, output, fails: call.status != CallStatus::Ok })
}
