//! Starting the binary.

use std::{
    collections::BTreeMap,
    fs::File,
    ops::Deref,
    path::{Path, PathBuf},
    process::{ExitStatus, Output, Stdio},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use super::{Client, Mock, PATIENCE, Provider, database::Database, eventually};

/// A working folder, a database and settings. Processes started from one setup, or its clones, are replicas.
#[derive(Clone)]
pub struct Setup {
    pub database: Database,
    folder: Arc<TempDir>,
    env: BTreeMap<String, String>,
}

impl Setup {
    /// Default settings, and no provider yet.
    pub async fn bare() -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        let database = Database::create(folder.path()).await;
        let url = database.url.clone();
        let setup = Self { database, folder, env: BTreeMap::new() };
        setup.env("DATABASE_URL", url).env("ERRAND_PORT", "0")
    }

    pub async fn new(model: &Provider) -> Self {
        Self::bare().await.provider("OPENAI", model)
    }

    /// `name` is a provider's prefix, such as `GROQ`.
    pub fn provider(self, name: &str, server: &Mock) -> Self {
        self.env(&format!("{name}_API_KEY"), format!("secret-key-of-{name}"))
            .env(&format!("{name}_API_BASE_URL"), format!("{}/v1", server.url))
            .env(&format!("{name}_MODEL"), "scripted")
    }

    /// An empty value unsets it.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    /// Writes `errand.toml`.
    pub fn config(self, toml: &str) -> Self {
        self.file("errand.toml", toml)
    }

    pub fn settings(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env.iter()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_errand"));
        command.args(args).current_dir(self.folder()).kill_on_drop(true);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH")).envs(&self.env);
        command
    }

    /// Runs a command to its end.
    pub async fn run(&self, args: &[&str], stdin: &str) -> Ran {
        let mut command = self.command(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).await.ok();
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.expect("the command ends");
        let Output { status, stdout, stderr } = output.unwrap();
        Ran {
            ok: status.success(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }

    pub async fn start(&self) -> Errand {
        let log = self.folder().join(format!("{}.log", uuid::Uuid::new_v4()));
        let mut command = self.command(&["serve"]);
        let mut child = command.stdin(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let url = eventually("the service listens", async || {
            let exited = child.try_wait().unwrap();
            let text = std::fs::read_to_string(&log).unwrap();
            assert_eq!(exited, None, "the service did not start: {text}");
            let mut lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["message"] == "listening")?["url"].as_str().map(str::to_owned)
        });
        Errand { client: Client::new(url.await), setup: self.clone(), child, log }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub ok: bool,
    pub stdout: String,
    pub stderr: String,
}

/// A running service, and a client for it. It is killed when dropped.
pub struct Errand {
    pub setup: Setup,
    client: Client,
    child: Child,
    log: PathBuf,
}

impl Errand {
    pub async fn with(model: &Provider) -> Self {
        Setup::new(model).await.start().await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn pid(&self) -> i32 {
        self.child.id().expect("still running") as i32
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointers, and the id is of a child that has not been reaped.
        assert_eq!(unsafe { libc::kill(self.pid(), signal) }, 0);
    }

    pub async fn exited(&mut self) -> ExitStatus {
        tokio::time::timeout(PATIENCE, self.child.wait()).await.expect("the service exits").unwrap()
    }

    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn crash_and_restart(mut self) -> Self {
        self.kill().await;
        self.setup.start().await
    }
}

impl Deref for Errand {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the service's log\n{}", self.log());
        }
    }
}
