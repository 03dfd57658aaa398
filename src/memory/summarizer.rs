//! One step of summarizing: the notes so far and the next piece of the conversation go in, and new notes come out.

use std::{
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::{Instant, timeout_at};

use super::{
    Memory, notes, search,
    size::{MOST_BYTES_A_TOKEN, cost, start_within},
};
use crate::{
    domain::{ConversationKey, RequestOutcome, Usage},
    llm::{Format, Listener, Model, Prompt},
    store::{Coverage, ReadFrom, StoredMemory, StoredMessage},
};

const MOST_PIECE_TOKENS: usize = 8000;
const MOST_PIECE_MESSAGES: i64 = 500;
const TIME_FOR_A_PIECE: Duration = Duration::from_secs(600);

static FORMAT: LazyLock<Format> = LazyLock::new(|| Format {
    name: "memory",
    schema: Arc::new(serde_json::from_str(include_str!("prompts/notes.json")).expect("valid JSON")),
});

/// Adds up what a model call uses, whether or not it ends in a reply.
#[derive(Default)]
struct UsageMeter(Mutex<Usage>);

impl Listener for UsageMeter {
    fn request_ended(&self, _: &[u8], outcome: &RequestOutcome) {
        *self.0.lock().expect("never poisoned") += outcome.usage;
    }
}

impl Memory {
    /// Summarizes all that is due. After `failures` the pieces are smaller, in case their size was the cause.
    pub async fn summarize(&self, model: &dyn Model, conversation: ConversationKey, mut failures: usize) -> Result<()> {
        let mut goal = 0;
        loop {
            let (before, count) = self.store.memory(conversation).await?;
            if self.is_summary_due(count - before.covers.messages) {
                goal = count - self.settings.window;
                // What leaves the history is needed in the index next, and here no reply waits for that.
                search::index(&self.store, conversation, count).await?;
            }
            if before.covers.messages >= goal.min(count) {
                return Ok(());
            }
            let meter = UsageMeter::default();
            let after = self.next_notes(model, conversation, &before, goal, failures, &meter).await;
            let change = after.as_ref().ok().map(|after| (before.covers, after));
            let used = meter.0.into_inner().expect("never poisoned");
            self.store.save_summary(conversation, change, &used).await?;
            after?;
            failures = failures.saturating_sub(1);
        }
    }

    async fn next_notes(
        &self,
        model: &dyn Model,
        conversation: ConversationKey,
        StoredMemory { notes: earlier, covers: from }: &StoredMemory,
        goal: i64,
        failures: usize,
        meter: &UsageMeter,
    ) -> Result<StoredMemory> {
        let window = self.chain.context_tokens();
        let room = (window / 3).min(MOST_PIECE_TOKENS) >> failures.min(2);
        let range = from.messages..goal.min(from.messages + MOST_PIECE_MESSAGES);
        let messages =
            self.store.messages_within(conversation, range, ReadFrom::Oldest, room * MOST_BYTES_A_TOKEN).await?;
        ensure!(!messages.is_empty(), "The conversation was erased.");
        let (piece, covers) = piece(&messages, *from, room);

        let instructions = format!(include_str!("prompts/summarizer.md"), words = notes::most_tokens(window) / 3);
        let so_far = serde_json::json!(notes::bounded(earlier, window));
        let question =
            format!("The notes so far:\n{so_far}\n\nThe messages that follow:\n{piece}\nWrite the new notes.");
        let deadline = Instant::now() + TIME_FOR_A_PIECE;
        let prompt = Prompt { format: Some(FORMAT.clone()), ..Prompt::new(instructions, question, deadline) };
        let reply = timeout_at(deadline, model.complete(&prompt, meter)).await;
        let reply = reply.context("No provider replied in time.")?.map_err(|error| anyhow!(error.detail))?;
        *meter.0.lock().expect("never poisoned") = reply.usage;
        let notes = notes::read(&reply, earlier, window).context("The summary was empty, cut off or not JSON.")?;
        Ok(StoredMemory { notes, covers })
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
