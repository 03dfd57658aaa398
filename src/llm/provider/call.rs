//! What the requests of one model call share: the listener, and the count of what they spent.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{
    domain::{ProviderFailure, RequestOutcome, Usage},
    llm::{model::Listener, prompt::Prompt},
};

/// The requests are all polled by one task. The atomics and the locks only let that task move between threads.
pub struct ModelCall<'a> {
    pub prompt: &'a Prompt,
    listener: &'a dyn Listener,
    /// A provider has begun to reply, so no other may be asked beside it.
    reply_started: AtomicBool,
    /// The listener has text that a failure must take back.
    text_shown: AtomicBool,
    usage: Mutex<Usage>,
    /// The provider of each error that could be retried.
    errors: Mutex<Vec<Arc<str>>>,
}

impl<'a> ModelCall<'a> {
    pub fn new(prompt: &'a Prompt, listener: &'a dyn Listener) -> Self {
        let (reply_started, text_shown) = Default::default();
        Self { prompt, listener, reply_started, text_shown, usage: Mutex::default(), errors: Mutex::default() }
    }

    pub fn start_reply(&self) {
        self.reply_started.store(true, Relaxed);
    }

    pub fn reply_has_started(&self) -> bool {
        self.reply_started.load(Relaxed)
    }

    /// Takes back what a failed request said.
    pub fn retract(&self) {
        self.reset();
        self.reply_started.store(false, Relaxed);
    }

    /// Notes an error, and returns how many this provider had before it.
    pub fn count_error(&self, provider: &Arc<str>) -> u32 {
        let mut errors = self.errors.lock().unwrap_or_else(PoisonError::into_inner);
        errors.push(provider.clone());
        errors.iter().filter(|name| *name == provider).count() as u32 - 1
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener for ModelCall<'_> {
    fn text(&self, piece: &str) {
        self.text_shown.store(true, Relaxed);
        self.listener.text(piece);
    }

    fn reset(&self) {
        if self.text_shown.swap(false, Relaxed) {
            self.listener.reset();
        }
    }

    fn thought(&self, text: &str) {
        self.listener.thought(text);
    }

    fn provider_failed(&self, failure: ProviderFailure) {
        self.listener.provider_failed(failure);
    }

    fn request_ended(&self, body: &[u8], outcome: &RequestOutcome) {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += outcome.usage;
        self.listener.request_ended(body, outcome);
    }
}
