//! Carries what a model call reports on its way: text to the feed at once, notices to the log.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::{sync::Notify, time::Instant};

use crate::{
    domain::{Event, ProviderFailure, ResetReason, Usage, shorten},
    engine::feed::Feed,
    llm::Listener,
};

const MAX_THOUGHT_BYTES: usize = 32_000;

pub(super) struct Relay {
    feed: Arc<Feed>,
    pending: Mutex<Pending>,
    noticed: Notify,
}

#[derive(Default)]
struct Pending {
    notices: Vec<Event>,
    /// Text that must not overtake a notice, which readers see only once it is committed.
    held: Option<String>,
    /// When the run started, for timing the first text of its answer. None after that.
    silent_since: Option<Instant>,
}

impl Relay {
    pub fn new(feed: Arc<Feed>) -> Self {
        let pending = Mutex::new(Pending { silent_since: Some(Instant::now()), ..Pending::default() });
        Self { feed, pending, noticed: Notify::new() }
    }

    pub async fn noticed(&self) {
        self.noticed.notified().await;
    }

    pub fn take_notices(&self) -> Vec<Event> {
        std::mem::take(&mut self.pending().notices)
    }

    /// Lets held text through, once the notices before it have been published.
    pub fn release(&self) {
        let pending = &mut *self.pending();
        if let Some(text) = pending.held.take_if(|_| pending.notices.is_empty()) {
            self.feed.write(|record| record.push_text(&text));
        }
    }

    pub fn reset(&self, reason: ResetReason) {
        let mut pending = self.pending();
        let held = pending.held.as_mut().map(std::mem::take).unwrap_or_default();
        self.feed.write(|record| {
            // Clients keep the words that lead up to a call, so these go out even ahead of a notice.
            if matches!(reason, ResetReason::ToolCall) {
                record.push_text(&held);
            }
            record.reset(reason);
        });
    }

    /// For one model call, whose text is dropped unless it `writes_answer`.
    pub fn listener(&self, writes_answer: bool) -> impl Listener {
        CallListener { relay: self, writes_answer }
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter { relay: self, spent: Mutex::default() }
    }

    fn notice(&self, event: Event) {
        let mut pending = self.pending();
        pending.notices.push(event);
        pending.held.get_or_insert_default();
        self.noticed.notify_one();
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().expect("never poisoned")
    }
}

struct CallListener<'a> {
    relay: &'a Relay,
    writes_answer: bool,
}

impl Listener for CallListener<'_> {
    fn text(&self, piece: &str) {
        if self.writes_answer {
            let mut pending = self.relay.pending();
            if let Some(since) = pending.silent_since.take() {
                metrics::histogram!("errand_first_token_seconds").record(since.elapsed());
            }
            match &mut pending.held {
                Some(held) => *held += piece,
                None => self.relay.feed.write(|record| record.push_text(piece)),
            }
        }
    }

    fn reset(&self) {
        if self.writes_answer {
            self.relay.reset(ResetReason::Replaced);
        }
    }

    fn thought(&self, text: &str) {
        self.relay.notice(Event::Thought { text: shorten(text, MAX_THOUGHT_BYTES).into() });
    }

    fn provider_failed(&self, failure: ProviderFailure) {
        self.relay.notice(Event::ProviderFailed(failure));
    }
}

/// Adds up what one model call uses. If the call fails or is stopped, the sum becomes a notice.
pub(super) struct Meter<'a> {
    relay: &'a Relay,
    spent: Mutex<Usage>,
}

impl Meter<'_> {
    pub fn add(&self, usage: Usage) {
        *self.spent.lock().expect("never poisoned") += usage;
    }

    /// The call has a reply, which carries the sum.
    pub fn settle(&self) {
        *self.spent.lock().expect("never poisoned") = Usage::default();
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Ok(spent) = self.spent.get_mut()
            && spent.model_calls > 0
        {
            self.relay.notice(Event::UsageSpent(*spent));
        }
    }
}
