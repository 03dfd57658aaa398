//! Finding the passages that hold terms, and reading them.

use jiff::Timestamp;

use super::{Corpus, NUMBER_BITS, Passage, SearchIndex};
use crate::{
    domain::{ConversationKey, Role},
    store::{
        Store,
        db::{Param, Result, Session, each, row, timestamp},
    },
};

/// A passage of a message, with its text.
pub struct Excerpt {
    pub number: i64,
    pub role: Role,
    pub created_at: Timestamp,
    pub text: String,
    /// Whether the message has more text before it.
    pub has_more_before: bool,
    pub has_more_after: bool,
}

impl Store {
    /// For each query, the numbers of the newest `depth` searchable passages that hold all its terms, in order.
    pub async fn matches(
        &self,
        index: &SearchIndex,
        corpus: Corpus,
        queries: &[&[String]],
        depth: usize,
    ) -> Result<Vec<Vec<i64>>> {
        let db = &mut self.read().await?;
        let (base, and) = db.dialect((index.conversation << NUMBER_BITS, " AND "), (0, " & "));
        let newest = db.dialect(
            "SELECT rowid - q.base AS found FROM passage_terms
             WHERE passage_terms MATCH q.query AND rowid < q.base + q.searchable ORDER BY rowid DESC",
            // The subtractions also keep the planner from walking the primary key.
            "SELECT number - q.base AS found FROM passages
             WHERE terms @@ CAST(q.query AS tsquery) AND number - q.base < q.searchable ORDER BY found DESC",
        );
        let (base, searchable) = (base + corpus.offset(), index.searchable(corpus));
        let rows =
            queries.iter().enumerate().map(|(at, terms)| row![at, index.tokens(corpus, terms, and), base, searchable]);
        look_up(db, "query, base, searchable", &format!("{newest} LIMIT {depth}"), rows.collect()).await
    }

    /// The passages with these numbers, each with its number.
    pub async fn passages(
        &self,
        conversation: ConversationKey,
        corpus: Corpus,
        numbers: &[i64],
    ) -> Result<Vec<(i64, Passage)>> {
        let select = "WITH v (key, place) AS ({rows}) SELECT number, idx, finding, start, chars
                      FROM v JOIN passages ON conversation = v.key AND number = v.place";
        let rows = numbers.iter().map(|&number| row![conversation, number + corpus.offset()]);
        let passage = |(number, message, finding, start, chars): (i64, _, _, _, _)| {
            (number - corpus.offset(), Passage { message, finding, start, chars })
        };
        Ok(each(select, rows).all(&mut self.read().await?).await?.into_iter().map(passage).collect())
    }

    /// The text of these passages of messages, as far as they are in messages before number `end`.
    pub async fn excerpts(&self, conversation: ConversationKey, numbers: &[i64], end: i64) -> Result<Vec<Excerpt>> {
        // One character more than the passage has shows whether the message goes on.
        let select = "WITH v (key, place, bound) AS ({rows})
            SELECT number, start, chars, role, created_at,
                substr(content, CAST(start + 1 AS INTEGER), CAST(chars + 1 AS INTEGER))
            FROM v JOIN passages p ON p.conversation = v.key AND number = v.place AND p.idx < v.bound
            JOIN messages m ON m.conversation = v.key AND m.idx = p.idx";
        let rows = numbers.iter().map(|&number| row![conversation, number, end]);
        let excerpt = |(number, start, chars, role, created, mut text): (i64, i64, i64, String, i64, String)| {
            let has_more_after = text.chars().count() as i64 > chars && text.pop().is_some();
            let (role, created_at) = (role.parse().unwrap_or(Role::User), timestamp(created));
            Excerpt { number, role, created_at, text, has_more_before: start > 0, has_more_after }
        };
        Ok(each(select, rows).all(&mut self.read().await?).await?.into_iter().map(excerpt).collect())
    }
}

/// Runs `select` for each of `queries`, and gives the numbers that it has `found`, in order. A query is its place in the
/// list, then its values for the `columns` of `q`.
pub(super) async fn look_up<const N: usize>(
    db: &mut Session,
    columns: &str,
    select: &str,
    queries: Vec<[Param<'_>; N]>,
) -> Result<Vec<Vec<i64>>> {
    // One row for each query: handing over a row costs more than finding it.
    let select = format!(
        "WITH q (place, {columns}) AS ({{rows}})
         SELECT place, (SELECT string_agg(CAST(found AS TEXT), ' ') FROM ({select}) AS matches) FROM q"
    );
    let mut matches = vec![Vec::new(); queries.len()];
    for (place, found) in each(&select, queries).all::<(i64, _)>(db).await? {
        matches[place as usize] = numbers(found);
    }
    Ok(matches)
}

/// The numbers that `string_agg` has joined with spaces, in order.
pub(in crate::store) fn numbers(joined: Option<String>) -> Vec<i64> {
    let mut numbers: Vec<_> = joined.unwrap_or_default().split(' ').filter_map(|it| it.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}
