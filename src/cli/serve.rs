//! `errand serve`.

use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::{logging, signals::Stop};
use crate::{
    config::{Config, ConfigError, Env},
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

impl Args {
    /// The settings, with the flags on top.
    pub fn env(self) -> Result<Env, ConfigError> {
        let port = self.port.map(|port| port.to_string());
        Env::load_with(vec![("ERRAND_HOST", self.host.unwrap_or_default()), ("ERRAND_PORT", port.unwrap_or_default())])
    }
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let env = args.env()?;
    logging::start(&env, "info")?;
    logging::log_panics();
    raise_open_file_limit();
    // Caught from here on, since by default SIGHUP would end the process.
    let (mut stop, mut hangups) = (Stop::for_service()?, signal(SignalKind::hangup())?);
    let config = Config::from_env(env)?;
    // Start-up can wait for a long time, for older processes to leave the database.
    let Some(server) = stop.or(Server::bind(&config, Registry::default())).await.transpose()? else {
        return Ok(ExitCode::SUCCESS);
    };
    tracing::info!(url = format!("http://{}", server.address()?), "listening");
    let reload = server.reload_trigger();
    let _reloading = AbortOnDropHandle::new(tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            tracing::info!("SIGHUP asks for a reload");
            reload.notify_one();
        }
    }));
    server.run(stop.requested()).await;
    Ok(ExitCode::SUCCESS)
}

/// A streamed run holds two sockets, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    /// More than any setting needs, and the most that macOS accepts.
    const ENOUGH: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    // `None` stands for no limit.
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.unwrap_or(ENOUGH).min(ENOUGH)));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
}
