//! What the attempts at one model call share: the listener, and the bill.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{Listener, Prompt};
use crate::domain::{ProviderFailure, Usage};

/// The attempts are all polled by one task. The atomics and the lock only let that task move between threads.
pub struct Call<'a> {
    pub prompt: &'a Prompt,
    listener: &'a dyn Listener,
    /// An attempt has begun to reply, so no other may run beside it.
    floor_taken: AtomicBool,
    /// The listener has text that a failure must take back.
    text_shown: AtomicBool,
    spent: Mutex<Usage>,
}

impl<'a> Call<'a> {
    pub fn new(prompt: &'a Prompt, listener: &'a dyn Listener) -> Self {
        Self { prompt, listener, floor_taken: false.into(), text_shown: false.into(), spent: Mutex::default() }
    }

    pub fn take_floor(&self) {
        self.floor_taken.store(true, Relaxed);
    }

    pub fn floor_is_taken(&self) -> bool {
        self.floor_taken.load(Relaxed)
    }

    /// Takes back what a failed attempt said.
    pub fn retract(&self) {
        self.reset();
        self.floor_taken.store(false, Relaxed);
    }

    /// Adds to the bill, and returns it.
    pub fn spend(&self, usage: Usage) -> Usage {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        *spent += usage;
        *spent
    }
}

impl Listener for Call<'_> {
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
}
