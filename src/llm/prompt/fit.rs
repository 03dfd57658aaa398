//! Estimates a prompt's size and makes it smaller. The instructions, the tools and the user's own words stay whole.

use std::sync::Arc;

use super::{Message, Prompt};
use crate::domain::{Content, fair_share, shorten};

/// What a chat template adds around each message.
const MESSAGE_TOKENS: usize = 4;
/// A tool result or another quoted passage is not cut below this.
const LEAST_QUOTE_TOKENS: usize = 64;
/// Room for the note that [`shorten`] leaves.
const CUT_NOTE_TOKENS: usize = 16;

/// About how many tokens `text` takes, erring high. Words are cheap; digits, punctuation and other scripts are not.
pub fn estimate_tokens(text: &str) -> usize {
    let thirty_seconds = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b' ' => 9,
        0x80.. => 13,
        _ => 18,
    };
    text.bytes().map(thirty_seconds).sum::<usize>().div_ceil(32)
}

/// Without the tools' declarations, which depend on the provider.
pub fn prompt_tokens(prompt: &Prompt) -> usize {
    let notes = [Some(&prompt.instructions), prompt.memory.as_ref(), prompt.recalled.as_ref()];
    notes.into_iter().flatten().map(|text| text_tokens(text)).sum::<usize>()
        + prompt.files.as_ref().map_or(0, |files| text_tokens(&files.text_naming_files()))
        + prompt.history.iter().chain(&prompt.turn).map(message_tokens).sum::<usize>()
}

fn text_tokens(text: &str) -> usize {
    MESSAGE_TOKENS + estimate_tokens(text)
}

fn message_tokens(message: &Message) -> usize {
    match message {
        Message::User(passages) => text_tokens(&passages.text_naming_files()),
        Message::Assistant(content) => text_tokens(content.text()),
        Message::Round { reply, results, .. } => {
            let calls = reply.calls.iter().map(|call| {
                text_tokens(&call.tool) + text_tokens(&serde_json::to_string(&call.arguments).unwrap_or_default())
            });
            text_tokens(&reply.text)
                + calls.chain(results.iter().map(|result| text_tokens(&result.text()))).sum::<usize>()
        }
    }
}

/// Whether [`shed`] could remove anything.
pub fn can_shed(prompt: &Prompt) -> bool {
    let can_shrink = |message: &Message| match message {
        Message::User(passages) => passages.has_quotes(),
        Message::Assistant(_) => false,
        Message::Round { .. } => true,
    };
    prompt.turn.iter().any(can_shrink)
        || !prompt.history.is_empty()
        || prompt.recalled.is_some()
        || prompt.files.is_some()
        || prompt.memory.is_some()
}

/// `prompt` with `excess` tokens fewer, or as near as it gets. What matters least goes first.
pub fn shed(prompt: &Prompt, mut excess: usize, budget: usize) -> Prompt {
    let mut prompt = prompt.clone();
    // One huge result must not push the whole conversation out, so quotes first give up what exceeds half the budget.
    let quoted_tokens: usize = quotes(&mut prompt.turn).map(|quote| estimate_tokens(quote.text())).sum();
    let beyond_half = excess.min(quoted_tokens.saturating_sub(budget / 2));
    excess -= beyond_half;

    drop_note(&mut prompt.recalled, &mut excess);
    drop_oldest(&mut prompt.history, &mut excess);

    let wanted = beyond_half + excess;
    excess = wanted.saturating_sub(cut_quotes(&mut prompt.turn, wanted));
    drop_oldest(&mut prompt.history, &mut excess);
    drop_early_rounds(&mut prompt.turn, &mut excess);
    if let Some(files) = prompt.files.take_if(|_| excess > 0) {
        excess = excess.saturating_sub(text_tokens(&files.text_naming_files()));
    }
    drop_note(&mut prompt.memory, &mut excess);
    prompt
}

fn drop_note(note: &mut Option<Arc<str>>, excess: &mut usize) {
    if let Some(text) = note.take_if(|_| *excess > 0) {
        *excess = excess.saturating_sub(text_tokens(&text));
    }
}

/// What is left starts with a user's message, as some chat templates demand.
fn drop_oldest(history: &mut Arc<[Message]>, excess: &mut usize) {
    if *excess == 0 {
        return;
    }
    let mut kept = &history[..];
    while let [oldest, rest @ ..] = kept
        && (*excess > 0 || !matches!(oldest, Message::User(_)))
    {
        *excess = excess.saturating_sub(message_tokens(oldest));
        kept = rest;
    }
    *history = kept.into();
}

/// The latest round stays, or the model would only make the same calls again.
fn drop_early_rounds(turn: &mut Vec<Message>, excess: &mut usize) {
    let mut rounds = turn.iter().filter(|message| matches!(message, Message::Round { .. })).count();
    turn.retain(|message| {
        let goes = *excess > 0 && rounds > 1 && matches!(message, Message::Round { .. });
        if goes {
            (*excess, rounds) = (excess.saturating_sub(message_tokens(message)), rounds - 1);
        }
        !goes
    });
}

fn quotes(turn: &mut [Message]) -> impl Iterator<Item = &mut Content> {
    let texts = turn.iter_mut().flat_map(|message| match message {
        Message::User(passages) => std::slice::from_mut(passages),
        Message::Assistant(_) => &mut [],
        Message::Round { results, .. } => &mut results[..],
    });
    texts.flat_map(|passages| passages.quotes_mut())
}

/// Cuts the longest quotes to one common size, so that short ones stay whole. Returns the tokens saved.
fn cut_quotes(turn: &mut [Message], wanted: usize) -> usize {
    let sizes: Vec<usize> = quotes(turn).map(|quote| estimate_tokens(quote.text())).collect();
    let room = sizes.iter().sum::<usize>().saturating_sub(wanted);
    let share = fair_share(sizes.iter().copied(), room).max(LEAST_QUOTE_TOKENS);

    let mut saved = 0;
    for (quote, &size) in quotes(turn).zip(&sizes).filter(|(_, size)| **size > share) {
        let (text, kept_tokens) = (quote.text(), share - CUT_NOTE_TOKENS);
        let (mut bytes, mut tokens) = (text.len(), size);
        // The start of a text may be denser than the whole.
        while tokens > kept_tokens {
            bytes = text.floor_char_boundary(bytes * kept_tokens / tokens);
            tokens = estimate_tokens(&text[..bytes]);
        }
        *quote = quote.with_text(shorten(text, bytes));
        saved += size.saturating_sub(estimate_tokens(quote.text()));
    }
    saved
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use tokio::time::Instant;

    use super::*;
    use crate::llm::Passages;

    fn text() -> impl Strategy<Value = Arc<str>> {
        ("[a-z 0-9日🙂]{1,9}", "[a-z 0-9日🙂]{1,9}", 1..400usize)
            .prop_map(|(start, end, times)| (start.repeat(times) + &end.repeat(times)).into())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_shed_prompt_fits_and_keeps_its_question_and_latest_round(
            history in prop::collection::vec(text().prop_map(|text| Message::User(text.into())), 0..6),
            rounds in prop::collection::vec(prop::collection::vec(text().prop_map(Passages::quoted), 1..4), 1..12),
            (memory, recalled) in (text(), text()),
            budget in 300..6000usize,
        ) {
            let latest = rounds.last().map(Vec::len);
            let mut prompt = Prompt::new("Be brief.", "Why?", Instant::now());
            (prompt.history, prompt.memory, prompt.recalled) = (history.into(), Some(memory), Some(recalled));
            prompt.turn.extend(rounds.into_iter().map(|results| Message::Round { reply: Arc::default(), results, failed: Vec::new() }));

            let shed = shed(&prompt, prompt_tokens(&prompt).saturating_sub(budget), budget);

            prop_assert!(prompt_tokens(&shed) <= budget);
            prop_assert_eq!(&shed.turn[0], &prompt.turn[0]);
            let Some(Message::Round { results, .. }) = shed.turn.last() else { panic!("the latest round is gone") };
            prop_assert_eq!(Some(results.len()), latest);
        }
    }
}
