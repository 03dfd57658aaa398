//! Lists, a page at a time.

use std::str::FromStr;

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, extract::Query};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    #[param(minimum = 1, maximum = 500, default = 50)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        Ok(Query::from_request_parts(parts, state).await?.0)
    }
}

impl Paging {
    pub fn limit(&self) -> Result<usize, Problem> {
        let limit = Some(self.limit.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
        limit.ok_or_else(|| Problem::invalid_field(format!("`limit` must be from 1 to {MAX_LIMIT}.")))
    }

    pub fn cursor<C: FromStr>(&self) -> Result<Option<C>, Problem> {
        let cursor = self.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let invalid = |_| Problem::invalid_field("`cursor` must be the `next_cursor` of an earlier page of this list.");
        cursor.map(str::parse).transpose().map_err(invalid)
    }

    /// For a list that is all in memory.
    pub fn slice<T>(&self, all: impl IntoIterator<Item = T>) -> Result<List<T>, Problem> {
        let (skipped, limit) = (self.cursor()?.unwrap_or(0), self.limit()?);
        let mut rest = all.into_iter().skip(skipped);
        let items = rest.by_ref().take(limit).collect();
        Ok(List { items, next_cursor: rest.next().map(|_| (skipped + limit).to_string()) })
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct List<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl<T> List<T> {
    pub fn of(items: impl IntoIterator<Item: Into<T>>, next: Option<impl ToString>) -> Self {
        Self { items: items.into_iter().map(Into::into).collect(), next_cursor: next.map(|cursor| cursor.to_string()) }
    }
}
