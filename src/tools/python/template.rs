//! Starts `template.py`, and asks it for workers.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use super::{Unavailable, policy, worker::PythonWorker};
use crate::{
    config::{PythonSettings, Sandbox},
    domain::headline,
};

/// What a launcher such as pyenv's needs to find the interpreter. Workers don't keep them.
const INHERITED: [&str; 6] = ["PATH", "HOME", "LD_LIBRARY_PATH", "PYENV_VERSION", "XDG_CACHE_HOME", "MPLCONFIGDIR"];
/// Workers have no threads and no screen.
const FIXED: [(&str, &str); 3] = [("OPENBLAS_NUM_THREADS", "1"), ("OMP_NUM_THREADS", "1"), ("MPLBACKEND", "Agg")];
const START_TIME: Duration = Duration::from_secs(15);
const STOP_TIME: Duration = Duration::from_millis(200);
/// The template reads this much at a time, so each request is padded to it.
const REQUEST_BYTES: usize = 64;

pub struct Template {
    process: Child,
    /// The template ends when this closes, however Errand ended.
    control: UnixStream,
    pub packages: Vec<String>,
    /// Landlock's rules; none in sealed mode.
    ruleset: Option<OwnedFd>,
    seccomp_filter: Vec<u8>,
    preloads: Vec<&'static str>,
    spare: Option<PythonWorker>,
}

/// What the interpreter says about itself.
#[derive(Default)]
struct InterpreterInfo {
    packages: Vec<String>,
    modules: Vec<PathBuf>,
    libraries: PathBuf,
}

impl Template {
    pub async fn start(settings: &PythonSettings) -> Result<Self, Unavailable> {
        let filter_for = |sandbox| policy::seccomp_filter(sandbox).map_err(Unavailable::Sandbox);
        let sealed_filter = filter_for(Sandbox::Sealed)?;
        let unusable = |cause: String| Unavailable::NoInterpreter(format!("{}: {cause}", settings.interpreter));
        let (mut process, control) = spawn(settings).map_err(|error| unusable(error.to_string()))?;
        let introduction = timeout(START_TIME, introduction(&mut process)).await;
        let Some(InterpreterInfo { packages, modules, libraries }) = introduction.ok().flatten() else {
            return Err(unusable(last_error(process).await));
        };
        let ruleset = match settings.sandbox {
            Some(Sandbox::Sealed) => None,
            _ => policy::ruleset(&modules, &libraries).map_err(Unavailable::Sandbox)?,
        };
        let seccomp_filter = match (&ruleset, settings.sandbox) {
            (Some(_), _) => filter_for(Sandbox::Landlock)?,
            (None, Some(Sandbox::Landlock)) => return Err(Unavailable::Sandbox("the kernel has no Landlock".into())),
            (None, _) => sealed_filter,
        };
        Ok(Self { process, control, packages, ruleset, seccomp_filter, preloads: Vec::new(), spare: None })
    }

    pub fn sandbox(&self) -> Sandbox {
        if self.ruleset.is_some() { Sandbox::Landlock } else { Sandbox::Sealed }
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    /// Every worker from now on starts with these imported.
    pub fn preload(&mut self, names: impl Iterator<Item = &'static str>) {
        for name in names {
            if !self.preloads.contains(&name) {
                self.preloads.push(name);
                self.spare = None;
            }
        }
    }

    /// The spare, or else a new worker.
    pub async fn fork(&mut self) -> io::Result<PythonWorker> {
        if let Some(spare) = self.spare.take() {
            return Ok(spare);
        }
        let (worker, its_ends) = PythonWorker::connect(&self.seccomp_filter).await?;
        let descriptors: Vec<BorrowedFd> = its_ends.iter().chain(&self.ruleset).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&descriptors));
        let request = format!("{:REQUEST_BYTES$}", self.preloads.join(" "));
        sendmsg(&self.control, &[IoSlice::new(request.as_bytes())], &mut attached, SendFlags::DONTWAIT)?;
        Ok(worker)
    }

    /// A failure is left for the next call to meet and report.
    pub async fn keep_spare(&mut self) {
        self.spare = self.fork().await.ok();
    }

    pub async fn stop(&mut self) {
        let _ = self.control.shutdown(std::net::Shutdown::Both);
        // It does not read the socket while it imports. If it has to be killed, the kernel kills its workers too.
        if timeout(STOP_TIME, self.process.wait()).await.is_err() {
            let _ = self.process.kill().await;
        }
    }
}

fn spawn(settings: &PythonSettings) -> io::Result<(Child, UnixStream)> {
    let (control, its_end) = UnixStream::pair()?;
    let process = Command::new(&settings.interpreter)
        .args(["-I", "-S", "-B", "-u", "-X", "utf8", "-X", "int_max_str_digits=0", "-c", include_str!("template.py")])
        .args([settings.cpu_seconds, settings.memory_mib << 20].map(|limit| limit.to_string()))
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(FIXED)
        .stdin(OwnedFd::from(its_end))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // Ctrl-C is for Errand, which lets running calls finish.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    Ok((process, control))
}

async fn introduction(process: &mut Child) -> Option<InterpreterInfo> {
    let mut lines = BufReader::new(process.stdout.as_mut()?).lines();
    let mut introduction = InterpreterInfo::default();
    loop {
        let line = lines.next_line().await.ok()??;
        match line.split_once(' ') {
            Some(("package", name)) => introduction.packages.push(name.into()),
            Some(("modules", folder)) => introduction.modules.push(folder.into()),
            Some(("libraries", folder)) => introduction.libraries = folder.into(),
            _ if line == "ready" => return Some(introduction),
            _ => {}
        }
    }
}

/// Why an interpreter did not describe itself.
async fn last_error(process: Child) -> String {
    let output = timeout(STOP_TIME, process.wait_with_output()).await.ok().and_then(Result::ok);
    let errors = output.map(|output| output.stderr).unwrap_or_default();
    headline(String::from_utf8_lossy(&errors).lines().last().unwrap_or("it did not answer as Python does"), 200)
}
