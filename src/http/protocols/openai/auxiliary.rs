//! Recognises a front end's auxiliary requests: for a title, tags, follow-ups, an emoji or a merged answer.
//!
//! They go to the same model as the chat and quote it, so an agent would do again what the user asked. Their wording
//! is configurable and often translated. Their frame is not: one user message, with the chat quoted inside it.

use std::collections::HashSet;

use axum::http::HeaderMap;

use crate::domain::RunRequest;

const USER_LABELS: [&str; 8] =
    ["user", "human", "nutzer", "utilisateur", "usuario", "пользователь", "用户", "ユーザー"];
/// Either speaker may go by any name, as long as the other has a usual one.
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
/// unless it is set up to, but nobody types its templates.
pub(super) fn is_declared(request: &RunRequest, headers: &HeaderMap) -> bool {
    let text = request.user_input.text();
    headers.get("x-errand-task").is_some_and(|task| !task.is_empty())
        || (text.trim_start().starts_with("### Task:") && text.contains("</chat_history>"))
        || (text.starts_with("Query: ")
            && request.instructions.as_ref().is_some_and(|it| it.starts_with("Available Tools:")))
}

/// Whether it has the frame of one. So has a transcript that a person pastes, who therefore loses only the tools with
/// effects, and only for the first message of the chat.
pub(super) fn is_likely(request: &RunRequest, max_tokens: Option<u64>) -> bool {
    let is_first = request.history.as_ref().is_none_or(Vec::is_empty);
    is_first && (max_tokens.is_some_and(|most| most <= MAX_AUXILIARY_TOKENS) || quotes_chat(request.user_input.text()))
}

fn quotes_chat(text: &str) -> bool {
    let text = text.trim().to_lowercase();
    has_speakers(&text)
        || has_speakers_inline(&text)
        || has_messages_as_json(&text)
        || CLOSING_TAGS.iter().any(|tag| text.contains(tag))
        || ends_in_quotation(&text)
}

/// The lines of a transcript. Other labelled lines may be the fields of a form, which has more than two labels, or
/// only a name after `User:`.
fn has_speakers(text: &str) -> bool {
    let turns: Vec<_> = text.lines().filter_map(labelled).collect();
    let mut from_user = turns.iter().skip_while(|(label, _)| !USER_LABELS.contains(label)).peekable();
    let user_speaks = from_user.peek().is_some_and(|(_, said)| !is_name(said));
    let is_quoted = turns.len() > 1 || text.lines().next().and_then(labelled).is_none();
    turns.iter().skip(1).any(|(label, _)| ASSISTANT_LABELS.contains(label))
        || (user_speaks && is_quoted && from_user.map(|(label, _)| label).collect::<HashSet<_>>().len() <= 2)
}

/// Nothing at all is not a name: what was said then follows on the next line.
fn is_name(said: &str) -> bool {
    let has_no_spaces = |c| ('\u{2e80}'..='\u{9fff}').contains(&c);
    (1..=2).contains(&said.split_whitespace().count()) && !said.chars().any(has_no_spaces)
}

/// The label and the rest of a line such as `User: …`, `**User:** …`, `[user] …` or `### User`.
fn labelled(line: &str) -> Option<(&str, &str)> {
    let bare = line.trim_start_matches(|c: char| !c.is_alphanumeric());
    let (label, rest) = bare.split_at(bare.find(|c: char| !c.is_alphanumeric()).unwrap_or(bare.len()));
    let is_heading = line.starts_with('#') && rest.trim().is_empty();
    let said = rest.trim_start_matches(['*', '_', ' ']).strip_prefix([':', '：', ']']).or(is_heading.then_some(""))?;
    Some((label, said.trim_start_matches(['*', '_', ':'])))
}

/// `User: … AI: …` on one line.
fn has_speakers_inline(text: &str) -> bool {
    let mut labels = text.split_whitespace().filter_map(|word| word.strip_suffix(':'));
    labels.any(|label| USER_LABELS.contains(&label)) && labels.any(|label| ASSISTANT_LABELS.contains(&label))
}

fn has_messages_as_json(text: &str) -> bool {
    let has_any = |pieces: [&str; 2]| pieces.iter().any(|piece| text.contains(piece));
    has_any([r#""role":"user""#, r#""role": "user""#]) && has_any([r#""content":"#, r#""parts":"#])
}

/// An instruction, and then a line such as `Message: """…"""` whose quotation runs to the end. A code block that a person
/// writes is not one, since its closing fence has a line of its own.
fn ends_in_quotation(text: &str) -> bool {
    let Some((_instruction, rest)) = text.split_once('\n') else { return false };
    let is_quoted = |marks: &str| rest.strip_suffix(marks).is_some_and(|rest| rest.contains(&format!(": {marks}")));
    is_quoted(r#"""""#) || (is_quoted("```") && !rest.ends_with("\n```"))
}
