//! What a run is told of its conversation's past.

use std::{borrow::Cow, sync::Arc};

use super::{
    Memory,
    findings::RecentFindings,
    notes,
    recall::{self, Recalled},
    search::{SearchBounds, SearchMode},
    size::{MOST_BYTES_A_TOKEN, clip, cost},
};
use crate::{
    config::AgentSettings,
    domain::{ChatMessage, Owner, Role, RunRequest},
    llm::{Message, estimate_tokens},
    store::{Claim, ReadFrom, StoreError, StoredMessage},
};

/// Bounds the history while summaries are behind. Every model call of the run pays for it.
const MOST_HISTORY_TOKENS: usize = 32_000;
/// The history has at most as many messages as the summary threshold, kept within these bounds.
const MOST_HISTORY_MESSAGES: (i64, i64) = (500, 6400);
const MOST_FACT_TOKENS: usize = 800;
/// About what the instructions and the default tools take.
const FIXED_TOKENS: usize = 1200;

#[derive(Default)]
pub struct Context {
    pub memory: Option<Arc<str>>,
    pub history: Arc<[Message]>,
    /// Older passages that bear on the request, and what tools returned in recent turns.
    pub recalled: Option<Arc<str>>,
    /// What the user wrote, the request included. It decides which URLs may be fetched, so no tool's text is in it.
    pub user_texts: Vec<Arc<str>>,
    /// URLs that tools found in earlier turns.
    pub links: Vec<Arc<str>>,
    /// How many messages `memory` covers.
    pub summarized: i64,
    /// Whether recall left some messages out, because indexing them all would have kept the run waiting.
    pub is_index_behind: bool,
    /// Only for an agent that remembers its user.
    pub personal: Option<PersonalContext>,
}

#[derive(Clone, Copy)]
pub struct PersonalContext {
    /// Whether the run starts with text from a page, a file, a tool or a parent run.
    pub has_outside_text: bool,
    /// Whether facts had to be chosen, and some had no vector to be chosen by.
    pub lacks_vectors: bool,
}

impl Context {
    fn of(past: &[ChatMessage], request: &RunRequest) -> Self {
        let by_user = past.iter().filter(|message| message.role == Role::User).map(|message| message.content.text());
        let user_texts = by_user.chain([request.user_input.text()]).cloned().collect();
        Self { history: past.iter().map(Message::from).collect(), user_texts, ..Self::default() }
    }
}

impl Memory {
    pub async fn context(
        &self,
        claim: &Claim,
        request: &RunRequest,
        agent: &AgentSettings,
    ) -> Result<Context, StoreError> {
        if !agent.remembers(&claim.owner) {
            return self.conversation_context(claim, request, 0).await;
        }
        let room = (self.chain.context_tokens() / 10).min(MOST_FACT_TOKENS);
        let (facts, lacks_vectors) = self.facts.for_prompt(&claim.owner, request.user_input.text(), room).await?;
        let mut context = self.conversation_context(claim, request, facts.as_deref().map_or(0, cost)).await?;
        // An end user writes their own facts, and what they write stays out of the system message.
        let place = if matches!(claim.owner, Owner::Jwt { .. }) { &mut context.recalled } else { &mut context.memory };
        *place = recall::paragraphs([facts, place.as_deref().map(Into::into)]).map(Into::into);
        let has_outside_text = self.facts.has_outside_text(claim, request).await?;
        Ok(Context { personal: Some(PersonalContext { has_outside_text, lacks_vectors }), ..context })
    }

    /// Reads nothing for a conversation's first run, or for a request that brings its own history.
    async fn conversation_context(
        &self,
        claim: &Claim,
        request: &RunRequest,
        fact_tokens: usize,
    ) -> Result<Context, StoreError> {
        let (conversation, end) = (claim.conversation, claim.earlier_messages);
        if request.history.is_some() || end == 0 {
            return Ok(Context::of(request.history.as_deref().unwrap_or_default(), request));
        }
        let window = self.chain.context_tokens();
        let (stored, _) = self.store.memory(conversation).await?;
        let memory = notes::for_prompt(&stored.notes, window);

        // A prompt that overflows loses what was recalled first, so the history leaves room for it.
        let (recall_tokens, findings_tokens) = ((window / 8).min(recall::MOST_TOKENS), (window / 16).min(3000));
        let others = [memory.as_deref().unwrap_or_default(), request.user_input.text()].map(estimate_tokens);
        let fixed = if request.model_only { FIXED_TOKENS / 8 } else { FIXED_TOKENS };
        let taken = fixed + fact_tokens + others.iter().sum::<usize>() + recall_tokens + findings_tokens;
        let room = (window * 3 / 4).saturating_sub(taken).max(window / 8).min(MOST_HISTORY_TOKENS);

        let most_messages = self.settings.threshold.clamp(MOST_HISTORY_MESSAGES.0, MOST_HISTORY_MESSAGES.1);
        let unsummarized = stored.covers.messages.max(end - most_messages)..end;
        let recent =
            self.store.messages_within(conversation, unsummarized, ReadFrom::Newest, room * MOST_BYTES_A_TOKEN).await?;
        let (past, whole_from) = newest_that_fit(&recent, room, end);
        let recent = &recent[recent.len() - past.len()..];

        let mut findings = RecentFindings::of(recent, findings_tokens);
        let bounds =
            SearchBounds { messages: whole_from, tool_results: if findings.is_complete { whole_from } else { end } };
        let query = request.user_input.text();
        let mut recalled = Recalled::find(&self.store, conversation, bounds, query, SearchMode::Automatic).await?;
        let is_index_behind = recalled.is_index_behind;
        // Recalled tool results take up to a third of the recent ones' room, so that the prompt does not grow by them.
        let least_tokens = findings_tokens * 2 / 3;
        if !recalled.tool_results.is_empty() {
            let always_shown = RecentFindings::of(recent, least_tokens);
            recalled.tool_results.retain(|excerpt| !always_shown.shows(&excerpt.call, &excerpt.text));
        }
        let recalled = recalled.within(recall_tokens, recall::MOST_AUTOMATIC_TOOL_RESULTS);
        if let tokens @ 1.. = recalled.tool_result_tokens() {
            findings = RecentFindings::of(recent, findings_tokens.saturating_sub(tokens).max(least_tokens));
        }

        let links = recent.iter().flat_map(|message| &message.findings).flat_map(|finding| &finding.links);
        let mut context = Context::of(&past, request);
        let by_user = recalled.messages.iter().filter(|excerpt| excerpt.role == Role::User);
        context.user_texts.extend(by_user.map(|excerpt| excerpt.text.as_str().into()));
        let recalled = recalled.for_prompt(findings.entries).map(Arc::from);
        let (summarized, links) = (stored.covers.messages, links.cloned().collect());
        Ok(Context { memory, summarized, recalled, links, is_index_behind, ..context })
    }
}

/// The newest of `messages` that fit in `room` tokens, and the index from which on they are all shown whole.
fn newest_that_fit(messages: &[StoredMessage], room: usize, end: i64) -> (Vec<ChatMessage>, i64) {
    let (mut past, mut whole_from, mut left) = (Vec::new(), end, room);
    for message in messages.iter().rev() {
        // One huge message must not push out the rest. Recall reaches what is cut from it.
        let text = clip(message.content.text(), room * 2 / 3);
        let Some(rest) = left.checked_sub(cost(&text)) else { break };
        left = rest;
        if matches!(text, Cow::Borrowed(_)) && whole_from == message.index + 1 {
            whole_from = message.index;
        }
        let content = match text {
            _ if message.partial => message.content.with_text(format!("{text}\n[stopped by the user]")),
            Cow::Borrowed(text) if text.trim().is_empty() => message.content.with_text(""),
            Cow::Borrowed(_) => message.content.clone(),
            Cow::Owned(text) => message.content.with_text(text),
        };
        past.push(ChatMessage { role: message.role, content });
    }
    past.reverse();
    (past, whole_from)
}
