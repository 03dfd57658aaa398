//! What a run is told of its conversation's past.

use std::sync::Arc;

use crate::{
    domain::{Role, RunRequest, Said},
    llm::Message,
    store::{Claim, Store, StoreError},
};

const RECENT_MESSAGES: i64 = 20;

#[derive(Default)]
pub struct Context {
    pub memory: Option<Arc<str>>,
    pub history: Arc<[Message]>,
    pub recalled: Option<Arc<str>>,
    /// What the user wrote, the request included.
    pub user_texts: Vec<Arc<str>>,
    /// URLs that tools found in earlier turns.
    pub links: Vec<Arc<str>>,
}

#[derive(Clone)]
pub struct Memory {
    store: Store,
}

impl Memory {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub async fn context(&self, claim: &Claim, request: &RunRequest) -> Result<Context, StoreError> {
        let past = match (&request.history, claim.earlier_messages) {
            (Some(history), _) => history.clone(),
            (None, 0) => Vec::new(),
            (None, end) => {
                let stored = self.store.messages(claim.conversation, end - RECENT_MESSAGES..end).await?;
                stored.into_iter().map(|message| Said { role: message.role, content: message.content }).collect()
            }
        };
        let by_user = past.iter().filter(|said| said.role == Role::User).map(|said| &said.content);
        Ok(Context {
            history: past.iter().map(Message::from).collect(),
            user_texts: by_user.chain([&request.user_input]).cloned().collect(),
            ..Context::default()
        })
    }
}
