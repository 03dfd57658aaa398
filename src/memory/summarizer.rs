//! One step of summarizing: the notes so far and the next piece of the conversation go in, and new notes come out.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};

use super::{
    Memory, notes,
    size::{MOST_BYTES_A_TOKEN, cost, start_within},
};
use crate::{
    domain::{ConversationKey, Usage},
    llm::{Format, Model, Prompt},
    store::{Coverage, End, StoreError, StoredMemory, StoredMessage},
};

const MOST_PIECE_TOKENS: usize = 8000;
const MOST_PIECE_MESSAGES: i64 = 500;
const TIME_FOR_A_PIECE: Duration = Duration::from_secs(600);

static FORMAT: LazyLock<Format> = LazyLock::new(|| Format {
    name: "memory",
    schema: Arc::new(serde_json::from_str(include_str!("prompts/notes.json")).expect("valid JSON")),
});

#[derive(Debug, thiserror::Error)]
pub(super) enum Setback {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Model(String),
    /// It looks at the count again when it is done, but it may have died with some of its lease left.
    #[error("another process is summarizing")]
    Held,
}

impl Memory {
    /// Summarizes all that is due. After `setbacks` the pieces are smaller, in case their size was the cause.
    pub(super) async fn summarize(&self, conversation: ConversationKey, setbacks: &mut usize) -> Result<(), Setback> {
        let mut goal = 0;
        loop {
            let (before, count) = self.store.memory(conversation).await?;
            if count - before.covers.messages > self.settings.threshold {
                goal = count - self.settings.window;
            }
            if before.covers.messages >= goal.min(count) {
                return Ok(());
            }
            let _turn = self.jobs.turn().await;
            if !self.store.hold_memory(conversation, self.worker).await? {
                return Err(Setback::Held);
            }
            let mut used = Usage::default();
            let step = self.next_notes(conversation, goal, *setbacks, &mut used).await;
            let change = step.as_ref().ok().and_then(Option::as_ref).map(|(before, after)| (*before, after));
            self.store.release_memory(conversation, self.worker, change, &used).await?;
            step?;
            *setbacks = setbacks.saturating_sub(1);
        }
    }

    /// How far the notes reached, and the next ones; or nothing, if another process has reached `goal` meanwhile.
    async fn next_notes(
        &self,
        conversation: ConversationKey,
        goal: i64,
        setbacks: usize,
        used: &mut Usage,
    ) -> Result<Option<(Coverage, StoredMemory)>, Setback> {
        let (StoredMemory { notes: earlier, covers: from }, _) = self.store.memory(conversation).await?;
        let window = self.chain.context_tokens();
        let room = (window / 3).min(MOST_PIECE_TOKENS) >> setbacks.min(2);
        let range = from.messages..goal.min(from.messages + MOST_PIECE_MESSAGES);
        let messages = self.store.messages_within(conversation, range, End::Oldest, room * MOST_BYTES_A_TOKEN).await?;
        if messages.is_empty() {
            return Ok(None);
        }
        let (piece, covers) = piece(&messages, from, room);

        let instructions = format!(include_str!("prompts/summarizer.md"), words = notes::most_tokens(window) / 3);
        let so_far = serde_json::json!(notes::bounded(&earlier, window));
        let question =
            format!("The notes so far:\n{so_far}\n\nThe messages that follow:\n{piece}\nWrite the new notes.");
        let deadline = Instant::now() + TIME_FOR_A_PIECE;
        let prompt = Prompt { format: Some(FORMAT.clone()), ..Prompt::new(instructions, question, deadline) };
        let reply = timeout_at(deadline, self.chain.complete(&prompt, &())).await;
        let reply = reply.map_err(|_| Setback::Model("No provider replied in time.".into()))?;
        let reply = reply.map_err(|error| Setback::Model(error.detail))?;
        *used = reply.usage;
        let notes = notes::read(&reply, &earlier, window);
        let notes = notes.ok_or_else(|| Setback::Model("The summary was empty, cut off or not JSON.".into()))?;
        Ok(Some((from, StoredMemory { notes, covers })))
    }
}

/// The text from `covers` on that fits in `room` tokens, and how far it reaches. Only a message that is too long for
/// a piece of its own is split.
fn piece(messages: &[StoredMessage], mut covers: Coverage, mut room: usize) -> (String, Coverage) {
    let mut piece = String::new();
    for message in messages {
        let rest = message.content.text().get(covers.bytes..).unwrap_or_default();
        let text = start_within(rest, room);
        let is_whole = text.len() == rest.len();
        if !is_whole && !piece.is_empty() {
            break;
        }
        let continued = if covers.bytes > 0 { " (continued)" } else { "" };
        let line = format!("{}{continued}: {text}\n", <&str>::from(message.role));
        room = room.saturating_sub(cost(&line));
        piece += &line;
        if !is_whole {
            covers.bytes += text.len();
            break;
        }
        covers = Coverage { messages: message.index + 1, bytes: 0 };
    }
    (piece, covers)
}
