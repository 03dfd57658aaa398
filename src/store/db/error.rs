//! Why the database did not do what it was asked.

use std::{io, sync::Arc};

use sqlx::{error::DatabaseError, migrate::MigrateError};

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Database(Arc<sqlx::Error>),
    #[error("a stored record cannot be read by this version: {0}")]
    Unreadable(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

impl StoreError {
    pub fn is_duplicate(&self) -> bool {
        self.refusal().is_some_and(DatabaseError::is_unique_violation)
    }

    /// Postgres does not know a prepared statement, or already has one of that name.
    pub(super) fn is_misplaced_statement(&self) -> bool {
        matches!(self.refusal().and_then(DatabaseError::code).as_deref(), Some("26000" | "42P05"))
    }

    fn refusal(&self) -> Option<&(dyn DatabaseError + 'static)> {
        let Self::Database(error) = self else { return None };
        let sqlx::Error::Migrate(migration) = &**error else { return error.as_database_error() };
        match &**migration {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.as_database_error(),
            _ => None,
        }
    }
}

pub(super) fn timed_out(what: &'static str) -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, what).into()
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
