//! Runs one statement on either database.

use std::{borrow::Cow, fmt::Write};

use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow, sqlite::SqliteRow};
use uuid::Uuid;

use super::{Result, Session, connection::Link};

/// How many of `rows` go into the next statement. Each count is prepared and kept, so large ones come in two sizes.
fn rows_per_statement(rows: usize) -> usize {
    match rows {
        32.. => 32,
        16.. => 16,
        _ => rows.min(8),
    }
}

pub enum Param<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Id(Option<Uuid>),
    Bytes(&'a [u8]),
}

macro_rules! param_from {
    ($($type:ty => |$value:ident| $param:expr;)*) => {
        $(impl<'a> From<$type> for Param<'a> {
            fn from($value: $type) -> Self {
                $param
            }
        })*
    };
}

param_from! {
    i64 => |number| Self::Int(Some(number));
    usize => |number| Self::Int(Some(i64::try_from(number).unwrap_or(i64::MAX)));
    bool => |flag| Self::Int(Some(flag.into()));
    Uuid => |id| Self::Id(Some(id));
    Option<i64> => |number| Self::Int(number);
    Option<Uuid> => |id| Self::Id(id);
    &'a [u8] => |bytes| Self::Bytes(bytes);
    &'a str => |text| Some(text).into();
    String => |text| Self::Text(Some(without_nul(text.into())));
    Option<&'a str> => |text| Self::Text(text.map(|text| without_nul(text.into())));
}

/// Postgres refuses NUL in text. Inside stored JSON it is an escape, which both databases keep.
pub fn without_nul(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{FFFD}").into() } else { text }
}

pub trait Decoded: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow>> Decoded for T {}

/// A statement with `$1`, `$2`, … for its parameters. Nothing from outside is ever part of `text`.
pub fn sql<'a>(text: impl Into<String>) -> Sql<'a> {
    Sql { text: text.into(), params: Vec::new() }
}

pub struct Sql<'a> {
    text: String,
    params: Vec<Param<'a>>,
}

macro_rules! bound {
    ($sql:expr) => {
        $sql.params.into_iter().fold(sqlx::query(AssertSqlSafe($sql.text)), |query, param| match param {
            Param::Int(number) => query.bind(number),
            Param::Text(text) => query.bind(text.map(Cow::into_owned)),
            Param::Id(id) => query.bind(id),
            Param::Bytes(bytes) => query.bind(bytes),
        })
    };
}

enum Rows {
    Sqlite(Vec<SqliteRow>),
    Postgres(Vec<PgRow>),
}

impl<'a> Sql<'a> {
    pub fn bind(mut self, param: impl Into<Param<'a>>) -> Self {
        self.params.push(param.into());
        self
    }

    /// Returns how many rows changed.
    pub async fn run(self, session: &mut Session) -> Result<u64> {
        let (link, deadline) = session.exchange();
        let running = deadline.sending(self.bytes()).enforce(async {
            Ok(match link {
                Link::Sqlite(db) => bound!(self).execute(db).await?.rows_affected(),
                Link::Postgres(db) => bound!(self).execute(db).await?.rows_affected(),
            })
        });
        Ok(running.await?)
    }

    async fn fetch(self, session: &mut Session) -> sqlx::Result<Rows> {
        let (link, deadline) = session.exchange();
        let fetching = deadline.sending(self.bytes()).enforce(async {
            match link {
                Link::Sqlite(db) => bound!(self).fetch_all(db).await.map(Rows::Sqlite),
                Link::Postgres(db) => bound!(self).fetch_all(db).await.map(Rows::Postgres),
            }
        });
        fetching.await
    }

    fn bytes(&self) -> usize {
        let bytes = |param: &Param| match param {
            Param::Text(Some(text)) => text.len(),
            Param::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        self.params.iter().map(bytes).sum()
    }

    pub async fn all<T: Decoded>(self, session: &mut Session) -> Result<Vec<T>> {
        let records: sqlx::Result<_> = match self.fetch(session).await? {
            Rows::Sqlite(rows) => rows.iter().map(T::from_row).collect(),
            Rows::Postgres(rows) => rows.iter().map(T::from_row).collect(),
        };
        Ok(records?)
    }

    pub async fn optional<T: Decoded>(self, session: &mut Session) -> Result<Option<T>> {
        Ok(self.all(session).await?.pop())
    }

    pub async fn one<T: Decoded>(self, session: &mut Session) -> Result<T> {
        Ok(self.optional(session).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// The values of a result with one column.
    pub async fn column<T>(self, session: &mut Session) -> Result<Vec<T>>
    where
        (T,): Decoded,
    {
        Ok(self.all(session).await?.into_iter().map(|(value,)| value).collect())
    }
}

/// A statement over many rows at once: `{rows}` in `template` stands for `VALUES (…), (…)`. With no rows, nothing runs.
pub fn each<'a, const N: usize>(template: &'a str, rows: impl IntoIterator<Item = [Param<'a>; N]>) -> Each<'a> {
    Each { template, width: N, params: rows.into_iter().flatten().collect() }
}

/// One row for [`each`].
macro_rules! row {
    ($($value:expr),+ $(,)?) => { [$($crate::store::db::Param::from($value)),+] };
}
pub(crate) use row;

pub struct Each<'a> {
    template: &'a str,
    width: usize,
    params: Vec<Param<'a>>,
}

impl<'a> Each<'a> {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.all::<()>(session).await.map(drop)
    }

    pub async fn all<T: Decoded>(self, session: &mut Session) -> Result<Vec<T>> {
        let (mut records, mut rest) = (Vec::new(), self.params.into_iter());
        while let rows @ 1.. = rows_per_statement(rest.len() / self.width) {
            let text = self.template.replace("{rows}", &values(rows, self.width, session.is_postgres()));
            let params = rest.by_ref().take(self.width * rows).collect();
            records.append(&mut Sql { text, params }.all(session).await?);
        }
        Ok(records)
    }
}

fn values(rows: usize, width: usize, postgres: bool) -> String {
    let mut values = String::from("VALUES (");
    for n in 1..=rows * width {
        // SQLite finds a numbered parameter by searching all of them.
        if postgres {
            write!(values, "${n}").expect("a string takes any text")
        } else {
            values.push('?')
        }
        values += if n % width == 0 { "),(" } else { "," };
    }
    values.truncate(values.len() - ",(".len());
    values
}

/// An expression for the database's clock, in milliseconds.
pub fn database_now(db: &Session) -> &'static str {
    db.dialect("CAST(unixepoch('subsec') * 1000 AS INTEGER)", "CAST(extract(epoch FROM now()) * 1000 AS BIGINT)")
}
