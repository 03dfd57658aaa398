//! The full-text index: FTS5 or Postgres text search. It only says which passages hold which terms. Making terms and
//! ranking are left to [`memory`](crate::memory), so both databases give the same results.

use std::fmt::Write;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{
    Store,
    db::{Result, each, row, sql, timestamp},
};
use crate::domain::{ConversationKey, Role};

/// An FTS5 rowid has the passage's number in this many bits, below the conversation's key.
const NUMBER_BITS: u32 = 28;

/// How much of a conversation is indexed.
pub struct SearchIndex {
    pub conversation: ConversationKey,
    salt: Vec<u8>,
    pub messages: i64,
    passages: i64,
    /// How many passages precede the message that was asked about.
    pub searchable: i64,
}

impl SearchIndex {
    /// Each conversation has tokens of its own, so a search never reads another's entries.
    fn tokens(&self, terms: &[String], separator: &str) -> String {
        let mut tokens = String::new();
        for term in terms {
            let hash = Sha256::new().chain_update(&self.salt).chain_update(term).finalize();
            let hash = hash[..5].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let separator = if tokens.is_empty() { "" } else { separator };
            write!(tokens, "{separator}{:x}x{hash:x}", self.conversation).ok();
        }
        tokens
    }
}

/// A slice of a message, measured in characters.
#[derive(Debug, Clone, Copy, sqlx::FromRow)]
pub struct Passage {
    /// Its place among all the conversation's passages.
    pub number: i64,
    #[sqlx(rename = "idx")]
    pub message: i64,
    pub start: i64,
    pub chars: i64,
}

/// A passage with its text.
pub struct Excerpt {
    pub number: i64,
    pub role: Role,
    pub said_at: Timestamp,
    /// Whether it starts part of the way into its message.
    pub continues: bool,
    pub text: String,
}

impl Store {
    /// The conversation's index, for searching the messages before number `end`.
    pub async fn search_index(&self, conversation: ConversationKey, end: i64) -> Result<SearchIndex> {
        let find = sql("SELECT salt, messages, passages, coalesce((
                            SELECT number + 1 FROM passages WHERE conversation = $1 AND idx < $2
                            ORDER BY number DESC LIMIT 1
                        ), 0) FROM search_indexes WHERE conversation = $1");
        let found = find.bind(conversation).bind(end).optional(&mut self.read().await?).await?;
        let (salt, messages, passages, searchable) =
            found.unwrap_or_else(|| (rand::random::<[u8; 16]>().into(), 0, 0, 0));
        Ok(SearchIndex { conversation, salt, messages, passages, searchable })
    }

    /// Adds the passages of the next messages, with their terms, unless somebody else has done so since `index` was
    /// read. The passages are numbered from 0.
    pub async fn extend_index(&self, index: &SearchIndex, messages: i64, new: &[(Passage, Vec<String>)]) -> Result<()> {
        let key = index.conversation;
        let new: Vec<_> =
            new.iter().map(|(it, terms)| (index.passages + it.number, it, index.tokens(terms, " "))).collect();
        let mut tx = self.begin().await?;
        let advance = sql(format!(
            "INSERT INTO search_indexes AS s (conversation, salt, messages, passages)
             SELECT id, $2, $3, $4 FROM conversations WHERE id = $1 {}
             ON CONFLICT (conversation) DO UPDATE SET messages = $3, passages = $4 WHERE s.messages = $5",
            tx.dialect("", "FOR KEY SHARE")
        ));
        let advance = advance.bind(key).bind(&*index.salt).bind(index.messages + messages);
        if advance.bind(index.passages + new.len() as i64).bind(index.messages).run(&mut tx).await? == 0 {
            return Ok(());
        }
        if tx.is_postgres() {
            let insert = "WITH v (key, number, idx, start, chars, terms) AS ({rows})
                          INSERT INTO passages SELECT key, number, idx, start, chars, CAST(terms AS tsvector) FROM v";
            let rows =
                new.iter().map(|(number, it, tokens)| row![key, *number, it.message, it.start, it.chars, &**tokens]);
            each(insert, rows).run(&mut tx).await?;
        } else {
            let rows = new.iter().map(|(number, it, _)| row![key, *number, it.message, it.start, it.chars]);
            each("INSERT INTO passages {rows}", rows).run(&mut tx).await?;
            let rows = new.iter().map(|(number, _, tokens)| row![(key << NUMBER_BITS) + number, &**tokens]);
            each("INSERT INTO passage_terms (rowid, terms) {rows}", rows).run(&mut tx).await?;
        }
        tx.commit().await
    }

    /// For each query, the numbers of the newest `depth` searchable passages that hold all its terms, in order.
    pub async fn matches(&self, index: &SearchIndex, queries: &[&[String]], depth: usize) -> Result<Vec<Vec<i64>>> {
        let db = &mut self.read().await?;
        let (base, and) = db.dialect((index.conversation << NUMBER_BITS, " AND "), (0, " & "));
        let newest = db.dialect(
            "SELECT rowid - q.base AS number FROM passage_terms
             WHERE passage_terms MATCH q.query AND rowid < q.base + q.searchable ORDER BY rowid DESC",
            // The sums keep the planner from walking the primary key.
            "SELECT number FROM passages
             WHERE terms @@ CAST(q.query AS tsquery) AND number + 0 < q.searchable ORDER BY number + 0 DESC",
        );
        // One row for each query: handing over a row costs more than finding it.
        let select = format!(
            "WITH q (place, query, base, searchable) AS ({{rows}})
             SELECT place, (SELECT string_agg(CAST(number AS TEXT), ' ') FROM ({newest} LIMIT {depth}) AS found) FROM q"
        );
        let rows =
            queries.iter().enumerate().map(|(at, terms)| row![at, index.tokens(terms, and), base, index.searchable]);
        let mut matches = vec![Vec::new(); queries.len()];
        for (place, numbers) in each(&select, rows).all::<(i64, Option<String>)>(db).await? {
            let found = &mut matches[place as usize];
            found.extend(numbers.unwrap_or_default().split(' ').filter_map(|number| number.parse::<i64>().ok()));
            found.sort_unstable();
        }
        Ok(matches)
    }

    pub async fn passages(&self, conversation: ConversationKey, numbers: &[i64]) -> Result<Vec<Passage>> {
        let select = "WITH v (key, place) AS ({rows}) SELECT number, idx, start, chars
                      FROM v JOIN passages ON conversation = v.key AND number = v.place";
        each(select, numbers.iter().map(|&number| row![conversation, number])).all(&mut self.read().await?).await
    }

    /// The text of these passages, as far as they are in messages before number `end`.
    pub async fn excerpts(&self, conversation: ConversationKey, numbers: &[i64], end: i64) -> Result<Vec<Excerpt>> {
        let select = "WITH v (key, place, bound) AS ({rows})
            SELECT number, start, role, created_at, substr(content, CAST(start + 1 AS INTEGER), CAST(chars AS INTEGER))
            FROM v JOIN passages p ON p.conversation = v.key AND number = v.place AND p.idx < v.bound
            JOIN messages m ON m.conversation = v.key AND m.idx = p.idx";
        let rows = numbers.iter().map(|&number| row![conversation, number, end]);
        let excerpt = |(number, start, role, created, text): (i64, i64, String, i64, String)| {
            let role = role.parse().unwrap_or(Role::User);
            Excerpt { number, role, said_at: timestamp(created), continues: start > 0, text }
        };
        Ok(each(select, rows).all(&mut self.read().await?).await?.into_iter().map(excerpt).collect())
    }
}
