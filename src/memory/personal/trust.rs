//! Whether a run starts with outside text in its prompt: that of a page, a file, a tool or a parent run. Such text must
//! not change what is remembered unless the user approves.
//!
//! An answer or a summary can repeat outside text, so once a conversation has had any, it has it for good.

use super::Facts;
use crate::{
    domain::{Role, RunRequest},
    store::{Claim, Result},
};

impl Facts {
    pub(in crate::memory) async fn has_outside_text(&self, claim: &Claim, request: &RunRequest) -> Result<bool> {
        let history = request.history.as_deref().unwrap_or_default();
        let mut contents = history.iter().map(|message| &message.content).chain([&request.user_input]);
        let has_files = claim.has_files || contents.any(|content| content.has_files());
        if request.has_outside_text || request.parent.is_some() || has_files {
            return Ok(true);
        }
        // A client's history does not say what an answer was made from, so only one that is known counts as safe.
        let answers = history.iter().filter(|message| message.role == Role::Assistant);
        let answers: Vec<_> = answers.map(|message| &**message.content.text()).collect();
        match request.history {
            Some(_) => Ok(!self.store.are_trusted_answers(&claim.owner, &answers).await?),
            None if claim.earlier_messages == 0 => Ok(false),
            None => self.store.has_outside_text(claim.conversation, claim.earlier_messages).await,
        }
    }
}
