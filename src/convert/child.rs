//! Runs a conversion in a new process of this program, with limits on its memory and time.
//!
//! The file goes to the child's standard input, and the result comes back as JSON.

use std::{
    env,
    io::{self, Read},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::Stdio,
    sync::OnceLock,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, nice, setrlimit};
use serde::de::DeserializeOwned;
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore, time::timeout};

use super::{ConvertError, document, picture};

const FLAG: &str = "--errand-convert";
const MAX_MEMORY_MIB: u64 = 1024;
const MAX_CPU_SECS: u64 = 20;
/// Only a machine that is overloaded reaches this before the limit on CPU time.
const MAX_WALL_TIME: Duration = Duration::from_secs(120);

/// Pictures have turns of their own, since a run waits for them and a document can take long.
static DOCUMENT_TURNS: Semaphore = Semaphore::const_new(2);
static PICTURE_TURNS: Semaphore = Semaphore::const_new(2);
/// This program, once it is known to answer to [`FLAG`].
static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
pub(super) enum Conversion {
    Document,
    Picture,
}

/// Lets this program be its own converter: call it first in `main`. In a process that was started to convert a file,
/// it does so and exits. A program that does not call it needs `errand` on its `PATH` to read documents and pictures.
pub fn init() {
    let mut args = env::args_os().skip(1);
    if args.next().is_some_and(|first| first == FLAG) {
        let conversion = args.next().and_then(|name| name.to_str()?.parse().ok());
        std::process::exit(if conversion.is_some_and(|it| convert(it).is_ok()) { 0 } else { 2 });
    }
    // This link still leads to the running version after an upgrade has replaced the file.
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
    PROGRAM.get_or_init(|| running.or_else(|| env::current_exe().ok()).unwrap_or("errand".into()));
}

fn convert(conversion: Conversion) -> io::Result<()> {
    let limits = [(Resource::Data, MAX_MEMORY_MIB << 20), (Resource::Cpu, MAX_CPU_SECS), (Resource::Core, 0)];
    for (resource, limit) in limits {
        // This fails where a lower limit holds already.
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit + 1) }).ok();
    }
    nice(5).ok();
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let json = match conversion {
        Conversion::Document => serde_json::to_vec(&document::read(&bytes)),
        Conversion::Picture => serde_json::to_vec(&picture::prepare(&bytes)),
    };
    io::Write::write_all(&mut io::stdout(), &[json?, b"\n".into()].concat())
}

pub(super) async fn run<T: DeserializeOwned>(conversion: Conversion, bytes: &[u8]) -> Result<T, ConvertError> {
    let _turn = match conversion {
        Conversion::Document => DOCUMENT_TURNS.acquire().await,
        Conversion::Picture => PICTURE_TURNS.acquire().await,
    };
    let finished = async {
        let mut child = Command::new(PROGRAM.get().map_or("errand".as_ref(), PathBuf::as_path))
            .args([FLAG, conversion.into()])
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("RAYON_NUM_THREADS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            // Ctrl-C is for Errand, which lets running calls finish.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        // The child writes nothing before it has read everything. If it dies sooner, its status says why.
        child.stdin.take().expect("piped").write_all(bytes).await.ok();
        child.wait_with_output().await
    };
    let output = timeout(MAX_WALL_TIME, finished).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let output = output.map_err(|error| ConvertError::Unavailable(format!("the converter did not run: {error}")))?;
    match (output.status.code(), output.status.signal()) {
        (Some(0), _) if let Ok(result) = serde_json::from_slice(&output.stdout) => result,
        // Rust's status after a panic.
        (Some(101), _) => Err(ConvertError::Corrupt("its reader crashed".into())),
        (_, Some(libc::SIGXCPU)) => Err(ConvertError::TooLarge(format!("it takes more than {MAX_CPU_SECS} s"))),
        (_, Some(libc::SIGABRT | libc::SIGSEGV)) => {
            Err(ConvertError::TooLarge(format!("it is nested too deeply, or needs more than {MAX_MEMORY_MIB} MiB")))
        }
        _ => Err(ConvertError::Unavailable(format!("the converter ended with {}", output.status))),
    }
}
