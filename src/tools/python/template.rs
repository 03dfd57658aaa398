//! Starts `template.py`, and asks it for workers.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use super::{Unavailable, folders::WorkerFolders, policy, worker::PythonWorker};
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
const REQUEST_BYTES: usize = 128;

pub struct Template {
    process: Child,
    /// The template ends when this closes, however Errand ended.
    control: UnixStream,
    pub packages: Vec<String>,
    /// What Landlock lets a worker read; none in sealed mode.
    readable: Option<Vec<PathBuf>>,
    /// Or why code can have no files.
    pub folders: Result<WorkerFolders, String>,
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
        let has_landlock = policy::ruleset(&[], None).map_err(|it| Unavailable::Sandbox(it.to_string()))?.is_some();
        let sandbox = match settings.sandbox {
            Some(Sandbox::Landlock) if !has_landlock => {
                return Err(Unavailable::Sandbox("the kernel has no Landlock".into()));
            }
            None | Some(Sandbox::Landlock) if has_landlock => Sandbox::Landlock,
            _ => Sandbox::Sealed,
        };
        let seccomp_filter = policy::seccomp_filter(sandbox).map_err(Unavailable::Sandbox)?;
        let folders = match sandbox {
            Sandbox::Landlock => WorkerFolders::create().map_err(|error| format!("TMPDIR is not writable ({error})")),
            Sandbox::Sealed => Err("the sandbox is sealed, and files need Landlock (Linux 5.13)".into()),
        };
        let unusable = |cause: String| Unavailable::NoInterpreter(format!("{}: {cause}", settings.interpreter));
        let root = folders.as_ref().map_or(Path::new(""), WorkerFolders::root);
        let (mut process, control) = spawn(settings, root).map_err(|error| unusable(error.to_string()))?;
        let introduction = timeout(START_TIME, introduction(&mut process)).await;
        let Some(InterpreterInfo { packages, modules, libraries }) = introduction.ok().flatten() else {
            return Err(unusable(last_error(process).await));
        };
        let readable = (sandbox == Sandbox::Landlock).then(|| policy::readable(&modules, &libraries));
        Ok(Self { process, control, packages, readable, folders, seccomp_filter, preloads: Vec::new(), spare: None })
    }

    pub fn sandbox(&self) -> Sandbox {
        if self.readable.is_some() { Sandbox::Landlock } else { Sandbox::Sealed }
    }

    /// Whether its process has ended, or something that cleans the temporary folder has removed its own.
    pub fn is_broken(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None)) || self.folders.as_ref().is_ok_and(|it| !it.root().exists())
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
        let folder = self.folders.as_ref().ok().map(WorkerFolders::add).transpose()?;
        let ruleset = match &self.readable {
            Some(readable) => Some(policy::ruleset(readable, folder.as_deref())?.ok_or(io::ErrorKind::Unsupported)?),
            None => None,
        };
        let name = folder.as_deref().and_then(Path::file_name).map_or("-".into(), |name| name.to_string_lossy());
        let request = format!("{:REQUEST_BYTES$}", format!("{name} {}", self.preloads.join(" ")));
        let (worker, its_ends) = PythonWorker::connect(&self.seccomp_filter, folder).await?;
        let descriptors: Vec<BorrowedFd> = its_ends.iter().chain(&ruleset).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&descriptors));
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
        self.folders = Err("the service is stopping".into());
    }
}

fn spawn(settings: &PythonSettings, folders: &Path) -> io::Result<(Child, UnixStream)> {
    let (control, its_end) = UnixStream::pair()?;
    let process = Command::new(&settings.interpreter)
        .args(["-I", "-S", "-B", "-u", "-X", "utf8", "-X", "int_max_str_digits=0", "-c", include_str!("template.py")])
        .args([settings.cpu_seconds, settings.memory_mib << 20, settings.disk_mib << 20].map(|limit| limit.to_string()))
        .arg(folders)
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
