//! A database of its own for each test: on the Postgres server that `ERRAND_TEST_POSTGRES` names, else on SQLite.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, Decode, PgConnection, Postgres, Row, Sqlite, SqliteConnection, Type};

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
        self.try_execute(statements).await.unwrap();
    }

    pub async fn try_execute(&self, statements: &str) -> sqlx::Result<()> {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        match self.is_postgres() {
            true => statements.execute(&mut PgConnection::connect(&self.url).await.unwrap()).await.map(drop),
            false => statements.execute(&mut SqliteConnection::connect(&self.url).await.unwrap()).await.map(drop),
        }
    }

    pub async fn number(&self, query: &str) -> i64 {
        self.column(query).await[0]
    }

    /// The first column of each row.
    pub async fn column<T>(&self, query: &str) -> Vec<T>
    where
        T: Type<Postgres> + Type<Sqlite> + for<'r> Decode<'r, Postgres> + for<'r> Decode<'r, Sqlite>,
    {
        let query = sqlx::raw_sql(AssertSqlSafe(query));
        if self.is_postgres() {
            let rows = query.fetch_all(&mut PgConnection::connect(&self.url).await.unwrap()).await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        } else {
            let rows = query.fetch_all(&mut SqliteConnection::connect(&self.url).await.unwrap()).await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        }
    }
}

/// Faults, made with triggers so that they are the same on both databases.
impl Database {
    /// Makes each insert into `table` for which `condition` holds fail, as a full disk would.
    pub async fn refuse_inserts(&self, table: &str, condition: &str) {
        let trigger = format!("CREATE TRIGGER refuse_{table} BEFORE INSERT ON {table} FOR EACH ROW");
        let statements = match self.is_postgres() {
            true => format!(
                "CREATE OR REPLACE FUNCTION refuse_{table}() RETURNS trigger LANGUAGE plpgsql AS
                 $$ BEGIN IF {condition} THEN RAISE disk_full; END IF; RETURN new; END $$;
                 {trigger} EXECUTE FUNCTION refuse_{table}()"
            ),
            false => format!("{trigger} WHEN {condition} BEGIN SELECT raise(ABORT, 'disk full'); END"),
        };
        self.execute(&statements).await;
    }

    pub async fn allow_inserts(&self, table: &str) {
        let on_table = if self.is_postgres() { format!("ON {table}") } else { String::new() };
        self.execute(&format!("DROP TRIGGER refuse_{table} {on_table}")).await;
    }

    /// A run's id as an SQL literal.
    pub fn id(&self, run: &serde_json::Value) -> String {
        let hex = run["run_id"].as_str().unwrap().replace('-', "");
        if self.is_postgres() { format!("'{hex}'") } else { format!("x'{hex}'") }
    }
}
