//! A server's process, in a group that does not outlive Errand.

use std::{
    io,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};
use tokio_util::{io::ReaderStream, task::AbortOnDropHandle};

use crate::{config::McpSection, domain::headline};

/// All that a server gets of Errand's environment, which holds the provider keys.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
    "XDG_DATA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
];

/// Leads the group, and ends it when its input closes. The kernel closes that even if Errand is killed, and the
/// group includes whatever a launcher such as `npx` started.
const WATCHDOG: &str = "trap '' TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";
const GRACE: Duration = Duration::from_millis(500);

pub struct Process {
    server: Child,
    watchdog: Child,
    last_error: Arc<Mutex<String>>,
    _logger: AbortOnDropHandle<()>,
}

impl Process {
    pub fn spawn(name: &str, command: &str, section: &McpSection) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let mut watchdog = bare("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let watchdog = watchdog.spawn()?;
        let mut server = bare(command);
        server.args(&section.args).envs(&section.env).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &section.cwd {
            server.current_dir(folder);
        }
        let mut server = server.process_group(watchdog.id().expect("not yet waited for") as i32).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).expect("piped");
        let last_error = Arc::default();
        let logger = log(name.to_owned(), server.stderr.take().expect("piped"), Arc::clone(&last_error));
        Ok((Self { server, watchdog, last_error, _logger: AbortOnDropHandle::new(tokio::spawn(logger)) }, pipes))
    }

    pub async fn exited(&mut self) {
        let _ = self.server.wait().await;
    }

    /// Gives the server a moment to notice that its input has closed, then one after SIGTERM, then kills the group.
    /// Returns the last thing that it wrote to standard error.
    pub async fn stop(mut self) -> String {
        let group = self.watchdog.id().and_then(|id| Pid::from_raw(id as i32)).expect("not yet waited for");
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = timeout(GRACE, self.server.wait()).await;
            let _ = kill_process_group(group, signal);
        }
        let _ = tokio::join!(self.server.kill(), self.watchdog.wait());
        self.last_error.lock().expect("never poisoned").clone()
    }
}

fn bare(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.stdin(Stdio::piped());
    command
}

async fn log(server: String, errors: ChildStderr, last: Arc<Mutex<String>>) {
    let mut chunks = ReaderStream::new(errors);
    while let Some(Ok(chunk)) = chunks.next().await {
        for line in String::from_utf8_lossy(&chunk).lines().filter(|line| !line.trim().is_empty()) {
            // Not under Errand's own target, since a server may echo the arguments that it was given.
            tracing::debug!(target: "mcp_server", server, line, "MCP server's standard error");
            *last.lock().expect("never poisoned") = headline(line, 200);
        }
    }
}
