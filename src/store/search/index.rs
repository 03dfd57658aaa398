//! How far a conversation is indexed, and adding passages to its index.

use super::{Corpus, NUMBER_BITS, Passage, tokens};
use crate::{
    domain::ConversationKey,
    store::{
        Store,
        db::{Result, each, row, sql},
    },
};

/// Where indexing goes on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct IndexPosition {
    pub message: i64,
    /// How many of that message's passages are indexed.
    pub passages: usize,
}

pub struct SearchIndex {
    pub conversation: ConversationKey,
    pub position: IndexPosition,
    /// How many messages can no longer change. If a run fails, its tool results are added to its request.
    pub settled_messages: i64,
    salt: Vec<u8>,
    /// How many passages each [`Corpus`] has.
    passages: [i64; 2],
    /// How many passages of messages are before the end that was asked for.
    before_end: i64,
}

impl SearchIndex {
    /// How many passages a search covers. Their numbers start at 0.
    pub fn searchable(&self, corpus: Corpus) -> i64 {
        match corpus {
            Corpus::Messages => self.before_end,
            Corpus::ToolResults => self.passages[corpus as usize],
        }
    }

    /// Each conversation and corpus has tokens of its own, so a search never reads another's entries.
    pub(super) fn tokens(&self, corpus: Corpus, terms: &[String], separator: &str) -> String {
        tokens(&format!("{:x}{}", self.conversation, ['x', 'y'][corpus as usize]), &self.salt, terms, separator)
    }
}

type IndexRow = (i64, Option<Vec<u8>>, i64, i64, i64, i64, i64);

impl Store {
    /// The conversation's index, for searching its tool results and the messages before number `end`.
    pub async fn search_index(&self, conversation: ConversationKey, end: i64) -> Result<SearchIndex> {
        let find = sql("SELECT c.messages - CASE WHEN active_run IS NULL THEN 0 ELSE 1 END, salt,
                            coalesce(s.messages, 0), coalesce(partial, 0),
                            coalesce(passages, 0), coalesce(tool_passages, 0), coalesce((
                                SELECT number + 1 FROM passages WHERE conversation = $1 AND number < $3 AND idx < $2
                                ORDER BY number DESC LIMIT 1
                            ), 0)
                        FROM conversations c LEFT JOIN search_indexes s ON s.conversation = c.id WHERE c.id = $1");
        let find = find.bind(conversation).bind(end).bind(Corpus::ToolResults.offset());
        let found: Option<IndexRow> = find.optional(&mut self.read().await?).await?;
        let (settled_messages, salt, message, partial, passages, tool_passages, before_end) = found.unwrap_or_default();
        Ok(SearchIndex {
            conversation,
            position: IndexPosition { message, passages: partial as usize },
            settled_messages,
            salt: salt.unwrap_or_else(|| rand::random::<[u8; 16]>().into()),
            passages: [passages, tool_passages],
            before_end,
        })
    }

    /// Adds the passages that lead up to `position`, with their terms. If another task has moved the index since it
    /// was read, nothing is stored, the result is false, and `index` has to be read again.
    pub async fn extend_index(
        &self,
        index: &mut SearchIndex,
        position: IndexPosition,
        passages: &[(Passage, Vec<String>)],
    ) -> Result<bool> {
        let (key, before) = (index.conversation, std::mem::replace(&mut index.position, position));
        let mut numbered = Vec::new();
        for (passage, terms) in passages {
            let corpus = passage.corpus();
            let number = corpus.offset() + index.passages[corpus as usize];
            index.passages[corpus as usize] += 1;
            numbered.push((number, passage, index.tokens(corpus, terms, " ")));
        }
        // FTS5 starts a new segment whenever a rowid is lower than the one before.
        numbered.sort_unstable_by_key(|(number, ..)| *number);

        let mut tx = self.begin().await?;
        let advance = sql(format!(
            "INSERT INTO search_indexes AS s (conversation, salt, messages, partial, passages, tool_passages)
             SELECT id, $2, $3, $4, $5, $6 FROM conversations WHERE id = $1 {}
             ON CONFLICT (conversation) DO UPDATE SET messages = $3, partial = $4, passages = $5, tool_passages = $6
             WHERE s.messages = $7 AND s.partial = $8",
            tx.dialect("", "FOR KEY SHARE")
        ));
        let advance = advance.bind(key).bind(&*index.salt).bind(position.message).bind(position.passages);
        let advance = advance.bind(index.passages[0]).bind(index.passages[1]);
        if advance.bind(before.message).bind(before.passages).run(&mut tx).await? == 0 {
            return Ok(false);
        }
        if tx.is_postgres() {
            let insert = "WITH v (key, number, idx, start, chars, terms, finding) AS ({rows})
                INSERT INTO passages SELECT key, number, idx, start, chars, CAST(terms AS tsvector), finding FROM v";
            let rows = numbered
                .iter()
                .map(|(n, it, terms)| row![key, *n, it.message, it.start, it.chars, &**terms, it.finding]);
            each(insert, rows).run(&mut tx).await?;
        } else {
            let rows = numbered.iter().map(|(n, it, _)| row![key, *n, it.message, it.start, it.chars, it.finding]);
            each("INSERT INTO passages {rows}", rows).run(&mut tx).await?;
            let rows = numbered.iter().map(|(n, _, terms)| row![(key << NUMBER_BITS) + n, &**terms]);
            each("INSERT INTO passage_terms (rowid, terms) {rows}", rows).run(&mut tx).await?;
        }
        tx.commit().await.map(|()| true)
    }
}
