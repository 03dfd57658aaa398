//! Appending messages that no run wrote.

use super::{MessageInsert, insert_messages, title};
use crate::{
    domain::{ChatMessage, ConversationKey, Job, Owner, RunId},
    store::{
        Store,
        db::{Result, now_ms, owner_key, sql},
        jobs,
    },
};

impl Store {
    /// Makes the conversation if need be. While a run is going, nothing is stored and the result is false.
    /// `job_for` is told the conversation and its new count of messages.
    pub async fn append_messages(
        &self,
        owner: &Owner,
        conversation_id: &str,
        new: &[ChatMessage],
        job_for: impl FnOnce(ConversationKey, i64) -> Option<Job>,
    ) -> Result<bool> {
        let grow = sql("INSERT INTO conversations AS c (owner, name, title, created_at, updated_at, messages, turns)
                        VALUES ($1, $2, $3, $4, $4, $5, 0)
                        ON CONFLICT (owner, name) DO UPDATE SET
                            title = CASE WHEN c.messages = 0 THEN excluded.title ELSE c.title END,
                            updated_at = excluded.updated_at,
                            messages = c.messages + excluded.messages
                        RETURNING id, messages, active_run");
        let title = new.first().map(|first| title(&first.content)).unwrap_or_default();
        let grow = grow.bind(owner_key(owner)).bind(conversation_id).bind(title).bind(now_ms()).bind(new.len());

        let mut tx = self.begin().await?;
        let (conversation, count, active_run): (ConversationKey, i64, Option<RunId>) = grow.one(&mut tx).await?;
        if active_run.is_some() {
            return Ok(false);
        }
        let messages = (new.iter().zip(count - new.len() as i64..))
            .map(|(message, index)| MessageInsert::new(conversation, index, message.role, &message.content));
        insert_messages(&mut tx, &messages.collect::<Vec<_>>()).await?;
        if let Some(job) = job_for(conversation, count) {
            jobs::enqueue(&mut tx, owner, None, &job).await?;
        }
        tx.commit().await.map(|()| true)
    }
}
