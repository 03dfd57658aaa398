//! Runs one call in one confined process, and reads what comes back as it would any untrusted input.

use std::{io, os::fd::OwnedFd, path::PathBuf, time::Duration};

use futures_util::StreamExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixStream, unix::pipe},
    time::timeout,
};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::cannot_start;
use crate::{
    config::PythonSettings,
    domain::Artifact,
    tools::{Output, ToolError},
};

/// The first worker to need a package waits while the template imports it.
const READY_TIME: Duration = Duration::from_secs(60);
/// Code that prints more is stopped.
const MAX_PRINTED_BYTES: usize = 1 << 20;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_FIGURES: usize = 8;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

pub struct PythonWorker {
    /// Where its code starts, and the only place that it can write.
    pub folder: Option<PathBuf>,
    /// The template kills the process and removes the folder when this closes, so dropping a worker ends it.
    lifeline: UnixStream,
    /// Its standard output and standard error.
    printed: pipe::Receiver,
    /// Length-prefixed frames. Each reply starts with a letter: Ready, Figure, Value or Error.
    channel: FramedRead<UnixStream, LengthDelimitedCodec>,
}

/// The code's value, or why it has none.
type LastReply = Result<String, String>;

impl PythonWorker {
    /// Also returns the other ends, for the template to fork a process around.
    pub async fn connect(seccomp_filter: &[u8], folder: Option<PathBuf>) -> io::Result<(Self, [OwnedFd; 3])> {
        let ((lifeline, its_lifeline), (channel, its_channel)) = (socket_pair()?, socket_pair()?);
        let (its_output, printed) = pipe::pipe()?;
        let channel = LengthDelimitedCodec::builder().max_frame_length(MAX_REPLY_BYTES).new_read(channel);
        let mut worker = Self { folder, lifeline, printed, channel };
        worker.send(seccomp_filter).await?;
        Ok((worker, [its_lifeline, its_output.into_blocking_fd()?, its_channel]))
    }

    /// Waits until the process has confined itself, and gives its id.
    pub async fn ready(&mut self) -> Result<u32, ToolError> {
        match timeout(READY_TIME, self.channel.next()).await.ok().flatten().and_then(Result::ok).as_deref() {
            Some(&[b'R', a, b, c, d]) => Ok(u32::from_be_bytes([a, b, c, d])),
            Some([b'E', cause @ ..]) => Err(cannot_start(String::from_utf8_lossy(cause))),
            _ => Err(cannot_start("its process did not answer")),
        }
    }

    pub async fn run(&mut self, code: &str, settings: &PythonSettings) -> Result<Output, ToolError> {
        self.send(code.as_bytes()).await.map_err(cannot_start)?;
        let (mut printed, mut artifacts) = (Vec::new(), Vec::new());
        let wall_time = settings.wall_time();
        let exit = timeout(wall_time, self.listen(&mut printed, &mut artifacts)).await;
        let stopped = |reason: String| Err(format!("Stopped: {reason}."));
        let last = match exit {
            Ok(Some(last)) => last,
            Ok(None) => stopped(self.cause_of_death(settings).await),
            Err(_) => stopped(format!("the code ran for more than {} s", wall_time.as_secs())),
        };
        let printed = String::from_utf8_lossy(&printed);
        let transcript = |last: String| Output::of_two(printed.trim_end().trim_start_matches('\n'), last.trim_end());
        let mut output = last.map(transcript).map_err(|error| ToolError::Failed(transcript(error).text))?;
        output.artifacts.extend(artifacts);
        Ok(output)
    }

    async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.channel.get_mut().write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await
    }

    /// `None` if the process went without a last reply.
    async fn listen(&mut self, printed: &mut Vec<u8>, figures: &mut Vec<Artifact>) -> Option<LastReply> {
        let Self { printed: pipe, channel, .. } = self;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let too_much = |what: &str| Some(Err(format!("Stopped: the code {what}.")));
        let prints = async {
            let _ = pipe.take(MAX_PRINTED_BYTES as u64 + 1).read_to_end(printed).await;
            if printed.len() > MAX_PRINTED_BYTES { Err(too_much("printed more than 1 MiB")) } else { Ok(()) }
        };
        let replies = async {
            while let Some(reply) = channel.next().await {
                match reply.as_deref() {
                    Ok([b'V', value @ ..]) => return Ok(Some(Ok(text(value)))),
                    Ok([b'E', traceback @ ..]) => return Ok(Some(Err(text(traceback)))),
                    Ok([b'F', png @ ..]) if png.starts_with(PNG_SIGNATURE) && figures.len() < MAX_FIGURES => {
                        figures.push(Artifact { media_type: "image/png".into(), bytes: png.to_vec() });
                    }
                    _ => return Err(too_much("made a figure of more than 4 MiB, or an unreadable reply")),
                }
            }
            Ok(None)
        };
        tokio::try_join!(prints, replies).map_or_else(|stopped| stopped, |((), exit)| exit)
    }

    async fn cause_of_death(&mut self, settings: &PythonSettings) -> String {
        let _ = self.lifeline.shutdown().await;
        match self.lifeline.read_u8().await.map(i32::from) {
            Ok(libc::SIGXCPU) => format!("the code used more than {} s of CPU time", settings.cpu_seconds),
            Ok(signal @ 1..) => format!("the interpreter was ended by signal {signal}"),
            _ => "the interpreter exited before the code had finished".into(),
        }
    }
}

/// One end for the runtime, and one for a process that blocks on it.
fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
