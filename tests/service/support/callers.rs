//! Two API keys, and clients that send them.

use super::{Client, Setup};

pub const ALICE_KEY: &str = "alice-0123456789abcdef";
pub const BOB_KEY: &str = "bob-0123456789abcdef";

impl Setup {
    pub fn with_keys(self) -> Self {
        self.env("ERRAND_API_KEYS", format!("alice:{ALICE_KEY}, bob:{BOB_KEY}"))
    }

    /// Checks that start-up is refused by the name of `setting`, and gives the message.
    pub async fn refused_for(&self, setting: &str) -> String {
        let ran = self.run(&["serve"], "").await;
        assert!(!ran.ok && ran.stderr.contains(setting), "{setting}: {ran:?}");
        ran.stderr
    }
}

impl Client {
    pub fn bearing(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }
}
