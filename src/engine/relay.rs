//! Carries what a model call reports on its way: text to the feed at once, notices to the log.

use std::sync::{Mutex, MutexGuard};

use tokio::time::Instant;

use super::feed::Feed;
use crate::{
    domain::{Event, ProviderFailure, ResetReason, shorten},
    llm::Listener,
};

const MAX_THOUGHT_BYTES: usize = 32_000;

pub(super) struct Relay<'a> {
    feed: &'a Feed,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    notices: Vec<Event>,
    /// Text that must not overtake a notice, which readers see only once it is committed.
    held: Option<String>,
    /// Until the answer's first text.
    silent_since: Option<Instant>,
}

impl<'a> Relay<'a> {
    pub fn new(feed: &'a Feed) -> Self {
        let pending = Mutex::new(Pending { silent_since: Some(Instant::now()), ..Pending::default() });
        Self { feed, pending }
    }

    pub fn has_notices(&self) -> bool {
        !self.pending().notices.is_empty()
    }

    pub fn take_notices(&self) -> Vec<Event> {
        std::mem::take(&mut self.pending().notices)
    }

    /// Lets held text through, once the notices before it have been published.
    pub fn release(&self) {
        if let Some(text) = self.pending().held.take() {
            self.feed.write(|record| record.push_text(&text));
        }
    }

    pub fn reset(&self, reason: ResetReason) {
        self.pending().held.iter_mut().for_each(String::clear);
        self.feed.write(|record| record.reset(reason));
    }

    /// For one model call, whose text is dropped unless it `writes_answer`.
    pub fn listener(&self, writes_answer: bool) -> impl Listener {
        CallListener { relay: self, writes_answer }
    }

    fn notice(&self, event: Event) {
        let mut pending = self.pending();
        pending.notices.push(event);
        pending.held.get_or_insert_default();
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().expect("never poisoned")
    }
}

struct CallListener<'a> {
    relay: &'a Relay<'a>,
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
