//! Recognises a front end's auxiliary requests: for a title, tags, follow-ups, an emoji or a merged answer.
//!
//! They go to the same model as the chat and quote it, so an agent would do again what the user asked. Their wording
//! is configurable and often translated. Their frame is not: one user message, with the chat quoted inside it.

use axum::http::HeaderMap;

use crate::domain::RunRequest;

/// The user may go by any name, but a transcript calls the other speaker one of few.
const ASSISTANT_LABELS: [&str; 12] = [
    "ai",
    "assistant",
    "bot",
    "chatgpt",
    "ki",
    "ia",
    "assistent",
    "assistente",
    "asistente",
    "ассистент",
    "助手",
    "アシスタント",
];
const CLOSING_TAGS: [&str; 8] = [
    "</chat_history>",
    "</chat>",
    "</conversation>",
    "</conversation_history>",
    "</history>",
    "</transcript>",
    "</user_message>",
    "</assistant>",
];
/// No answer to a person fits in so few. Open WebUI allows an emoji four.
const MAX_AUXILIARY_TOKENS: u64 = 16;

/// Whether the front end itself has marked the request, which then needs no tools at all. Open WebUI sends no header
/// unless it is set up to, but nobody types its template.
pub(super) fn is_declared(request: &RunRequest, headers: &HeaderMap) -> bool {
    let text = request.user_input.text();
    headers.get("x-errand-task").is_some_and(|task| !task.is_empty())
        || (text.trim_start().starts_with("### Task:") && text.contains("</chat_history>"))
}

/// Whether it has the frame of one. So has a transcript that a person pastes, who therefore loses only the tools with
/// effects, and only for the first message of the chat.
pub(super) fn is_likely(request: &RunRequest, max_tokens: Option<u64>) -> bool {
    let is_first = request.history.as_ref().is_none_or(Vec::is_empty);
    is_first && (max_tokens.is_some_and(|most| most <= MAX_AUXILIARY_TOKENS) || quotes_chat(request.user_input.text()))
}

fn quotes_chat(text: &str) -> bool {
    let text = text.trim().to_lowercase();
    has_speakers(&text) || CLOSING_TAGS.iter().any(|tag| text.contains(tag)) || ends_in_quotation(&text)
}

/// `User: …` and later `AI: …`, or messages as JSON. Labels without the assistant's may be the fields of a form.
fn has_speakers(text: &str) -> bool {
    let labels = text.split_inclusive([':', '：']).filter_map(|piece| {
        let before_colon = piece.strip_suffix([':', '：'])?.trim_end_matches(['*', '_', ']', ' ']);
        before_colon.rsplit(|c: char| !c.is_alphanumeric()).next()
    });
    labels.skip(1).any(|label| ASSISTANT_LABELS.contains(&label))
        || [r#""role":"user""#, r#""role": "user""#].iter().any(|role| text.contains(role))
}

/// An instruction, and then a line such as `Message: """…"""` whose quotation runs to the end. A code block that a person
/// writes is not one, since its closing fence has a line of its own.
fn ends_in_quotation(text: &str) -> bool {
    let Some((_instruction, rest)) = text.split_once('\n') else { return false };
    let is_quoted = |marks: &str| rest.strip_suffix(marks).is_some_and(|rest| rest.contains(&format!(": {marks}")));
    is_quoted(r#"""""#) || (is_quoted("```") && !rest.ends_with("\n```"))
}
