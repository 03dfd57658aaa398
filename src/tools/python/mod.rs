//! The `python` tool: real CPython, in a new confined process for each call.
//!
//! A [`Template`] process imports packages once and forks a [`PythonWorker`] for each call. The worker confines itself
//! by the [`policy`] before it is sent any code, so none of this needs Errand's own `main`. Its [`Workspace`] is a
//! folder that lasts for that one call.

mod folders;
mod placeholder;
#[cfg_attr(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))), path = "no_policy.rs")]
mod policy;
mod template;
mod worker;
mod workspace;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Mutex, Semaphore};

use self::{template::Template, worker::PythonWorker, workspace::Workspace};
use super::{About, Output, Tool, ToolContext, ToolError};
use crate::{
    config::{PythonSettings, Sandbox},
    store::Store,
};

/// Prints the attempts that were not refused. It reads nothing and connects nowhere.
const SELF_TEST: &str = "
import _socket, os
for name, attempt in dict(files=lambda: os.open('/', os.O_RDONLY), sockets=_socket.socket, processes=os.fork).items():
    try:
        attempt()
        print(name)
    except PermissionError:
        pass
'confined'";

/// What the template can import ahead of a call, and the words in code that call for it.
const PRELOADS: [(&str, &[&str]); 6] = [
    ("stdlib", &[""]),
    ("sympy", &["sympy"]),
    ("numpy", &["numpy"]),
    ("pandas", &["pandas"]),
    ("openpyxl", &["openpyxl", "xlsx", "_excel"]),
    ("matplotlib", &["plot", "pylab", "seaborn", ".hist("]),
];

/// Why there is no `python` tool.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("{0}. Install Python 3.9 or later, or set ERRAND_PYTHON to the path that scripts/python-env prints")]
    NoInterpreter(String),
    #[error("code can't be confined here: {0}. Run Errand in its container, on Linux for x86-64 or aarch64")]
    Sandbox(String),
}

/// Clones share one template and one limit on calls.
#[derive(Clone)]
pub struct Python(Arc<Interpreter>);

struct Interpreter {
    settings: PythonSettings,
    sandbox: Sandbox,
    packages: Vec<String>,
    /// Or why code can have no files.
    store: Result<Store, String>,
    turns: Semaphore,
    template: Mutex<Template>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PythonArgs {
    code: String,
}

impl Python {
    /// Starts the interpreter and checks that a worker is really confined.
    pub async fn start(settings: PythonSettings, store: Option<&Store>) -> Result<Self, Unavailable> {
        let mut template = Template::start(&settings).await?;
        let self_test = async {
            let mut worker = template.fork().await.map_err(cannot_start)?;
            worker.ready().await?;
            worker.run(SELF_TEST, &settings).await
        };
        match self_test.await {
            Ok(output) if output.text == "confined" => {}
            Ok(output) => return Err(Unavailable::Sandbox(format!("the self-test reached {:?}", output.text))),
            Err(error) => return Err(Unavailable::Sandbox(error.to_string())),
        }
        let (sandbox, packages) = (template.sandbox(), template.packages.clone());
        let store = template.folders.as_ref().map_err(String::clone).and(store.cloned().ok_or("no database".into()));
        let turns = Semaphore::new(settings.concurrency);
        Ok(Self(Arc::new(Interpreter { settings, sandbox, packages, store, turns, template: Mutex::new(template) })))
    }

    pub fn sandbox(&self) -> Sandbox {
        self.0.sandbox
    }

    /// Why code can neither read the conversation's files nor write any, if that is so.
    pub fn lacks_files(&self) -> Option<&str> {
        self.0.store.as_ref().err().map(String::as_str)
    }

    /// Has a spare made ready, with SymPy, before the first call. It does not wait for it.
    pub async fn warm_up(&self) {
        let mut template = self.0.template.lock().await;
        template.preload(preloads("sympy"));
        template.keep_spare().await;
    }

    /// Ends the template and its workers.
    pub async fn shutdown(&self) {
        self.0.turns.close();
        self.0.template.lock().await.stop().await;
    }

    async fn worker_for(&self, code: &str) -> Result<PythonWorker, ToolError> {
        let mut template = self.0.template.lock().await;
        if template.is_broken() {
            *template = Template::start(&self.0.settings).await.map_err(cannot_start)?;
        }
        template.preload(preloads(code));
        let worker = template.fork().await.map_err(cannot_start)?;
        template.keep_spare().await;
        Ok(worker)
    }
}

impl Tool for Python {
    type Args = PythonArgs;

    fn about(&self) -> About {
        let Interpreter { packages, store, .. } = &*self.0;
        let packages = if packages.is_empty() { "standard library only".into() } else { packages.join(", ") };
        let limits = match store {
            Ok(_) => {
                "No network, and no variables between calls. Open attached files by name; files that you save \
                      stay, and go to the user."
            }
            Err(_) => "No files, network or state between calls.",
        };
        let plots = if packages.contains("matplotlib") { " Plots go to the user." } else { "" };
        let description = format!("Run Python ({packages}). Returns prints and the last expression. {limits}{plots}");
        // A call's files are committed with its result, so one that is repeated starts from the same files.
        About { reads_files: store.is_ok(), ..About::read_only("python", description) }
    }

    async fn call(&self, cx: &ToolContext<'_>, PythonArgs { code }: PythonArgs) -> Result<Output, ToolError> {
        let Interpreter { settings, store, turns, .. } = &*self.0;
        let _turn = turns.acquire().await.map_err(|_| cannot_start("the service is stopping"))?;
        let mut worker = self.worker_for(&code).await?;
        let pid = worker.ready().await?;
        let mut output = match (store, worker.folder.clone()) {
            (Ok(store), Some(folder)) => {
                let stopped = |reason| ToolError::Failed(format!("Stopped, and no file was kept: {reason}"));
                let files = if cx.has_files { store.workspace(cx.run_id).await } else { Ok(Vec::new()) };
                let mut workspace =
                    Workspace::prepare(store, &folder, files.map_err(cannot_start)?).await.map_err(cannot_start)?;
                let mut output = tokio::select! {
                    output = worker.run(&code, settings) => output?,
                    Err(reason) = workspace.watch(pid, settings.disk_mib) => return Err(stopped(reason)),
                };
                workspace.collect(cx.owner, settings.disk_mib, &mut output).await.map_err(stopped)?;
                output
            }
            _ => worker.run(&code, settings).await?,
        };
        if output == Output::default() {
            output.text += "[no output: print what you need]";
        }
        Ok(output)
    }
}

fn preloads(code: &str) -> impl Iterator<Item = &'static str> {
    PRELOADS.into_iter().filter(|(_, words)| words.iter().any(|word| code.contains(word))).map(|(name, _)| name)
}

fn cannot_start(cause: impl std::fmt::Display) -> ToolError {
    ToolError::Failed(format!("Python could not be started: {cause}"))
}
