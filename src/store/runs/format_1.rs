//! Converts events of format 1 as they are read. The stored rows stay as they are.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::{Content, Event, FileId, FileRef, Part};

#[derive(Deserialize)]
struct Picture {
    artifact_id: FileId,
    media_type: String,
}

pub(super) fn convert(mut event: Value) -> serde_json::Result<Event> {
    if let Some(old) = event.get("approval_required") {
        event = json!({"call_suspended": {"call_id": old["call_id"], "wait": {"approval": {}}}});
    } else if let Some(old) = event.get("approval_decided") {
        event = json!({"call_resolved": {"call_id": old["call_id"], "resolution": {"decision": old["decision"]}}});
    } else if let Some(result) = event.pointer_mut("/tool_finished/result")
        && let Some(pictures) = result.get("artifacts")
    {
        let files = Vec::<Picture>::deserialize(pictures)?.into_iter();
        let files = files.map(|picture| Part::File(FileRef::unnamed(picture.artifact_id, &picture.media_type)));
        let text = Part::Text(Deserialize::deserialize(&result["output"])?);
        result["output"] = json!([text].into_iter().chain(files).collect::<Content>());
    }
    serde_json::from_value(event)
}
