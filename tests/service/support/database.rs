//! A database of its own for each test: on the Postgres server that `ERRAND_TEST_POSTGRES` names, else on SQLite.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};

#[derive(Clone)]
pub struct Database {
    pub url: String,
}

impl Database {
    pub async fn create(folder: &Path) -> Self {
        let Ok(server) = std::env::var("ERRAND_TEST_POSTGRES") else { return Self::sqlite(folder) };
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        Self { url: format!("{server}/postgres") }.execute(&format!("CREATE DATABASE {name}")).await;
        Self { url: format!("{server}/{name}") }
    }

    pub fn sqlite(folder: &Path) -> Self {
        Self { url: format!("sqlite://{}/errand.db", folder.display()) }
    }

    pub fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }

    pub async fn execute(&self, statements: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        match self.is_postgres() {
            true => drop(statements.execute(&mut PgConnection::connect(&self.url).await.unwrap()).await.unwrap()),
            false => drop(statements.execute(&mut SqliteConnection::connect(&self.url).await.unwrap()).await.unwrap()),
        }
    }

    pub async fn number(&self, query: &str) -> i64 {
        let query = sqlx::raw_sql(AssertSqlSafe(query));
        match self.is_postgres() {
            true => query.fetch_one(&mut PgConnection::connect(&self.url).await.unwrap()).await.unwrap().get(0),
            false => query.fetch_one(&mut SqliteConnection::connect(&self.url).await.unwrap()).await.unwrap().get(0),
        }
    }
}
