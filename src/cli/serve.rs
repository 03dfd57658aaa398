//! `errand serve`.

use std::process::ExitCode;

use super::{logging, stop_signal};
use crate::{
    config::{Config, Env},
    http::Server,
    tools::Registry,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The address to listen on [default: ERRAND_HOST, or 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The port to listen on [default: ERRAND_PORT, or 8000]
    #[arg(long)]
    port: Option<u16>,
}

pub(super) async fn run(Args { host, port }: Args) -> anyhow::Result<ExitCode> {
    let mut env = Env::load()?;
    env.set("ERRAND_HOST", host.unwrap_or_default());
    env.set("ERRAND_PORT", port.map(|port| port.to_string()).unwrap_or_default());
    logging::start(&env, "info")?;
    logging::log_panics();
    raise_open_file_limit();
    let stop = stop_signal()?;
    let server = Server::bind(&Config::from_env(env)?, Registry::default()).await?;
    tracing::info!(url = format!("http://{}", server.address()?), "listening");
    server.run(stop).await;
    Ok(ExitCode::SUCCESS)
}

/// A streamed run holds two sockets, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    /// More than any setting needs, and the most that macOS accepts.
    const ENOUGH: libc::rlim_t = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a pointer to a valid `rlimit` that outlives them.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max.min(ENOUGH).max(limit.rlim_cur);
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}
