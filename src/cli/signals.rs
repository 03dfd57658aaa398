//! The signals that stop a command in good order.

use std::io;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The signals are caught from its making on, so one that comes early is not lost.
pub(super) struct Stop(Vec<Signal>);

impl Stop {
    /// For the service: Ctrl-C and SIGTERM.
    pub fn for_service() -> io::Result<Self> {
        Self::on([SignalKind::interrupt(), SignalKind::terminate()])
    }

    /// For a command: Ctrl-C, SIGTERM and the loss of its terminal.
    pub fn for_command() -> io::Result<Self> {
        Self::on([SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup()))
    }

    /// For the chat, in which Ctrl-C only cancels an answer.
    pub fn for_chat() -> io::Result<Self> {
        Self::on([SignalKind::terminate()].into_iter().chain(hangup()))
    }

    fn on(kinds: impl IntoIterator<Item = SignalKind>) -> io::Result<Self> {
        kinds.into_iter().map(signal).collect::<Result<_, _>>().map(Self)
    }

    pub async fn requested(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }

    /// Gives the result of `work`, or `None` if a signal comes first.
    pub async fn or<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            () = self.requested() => None,
        }
    }
}

/// SIGHUP, unless the process was started with it ignored, as by `nohup`. Catching it would undo that.
fn hangup() -> Option<SignalKind> {
    // SAFETY: all zeros is a valid `sigaction`, and with a null action the call only fills it in. rustix has no such call.
    let handler = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut current);
        current.sa_sigaction
    };
    (handler != libc::SIG_IGN).then(SignalKind::hangup)
}
