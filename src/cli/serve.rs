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
    let stop = stop_signal()?;
    let server = Server::bind(&Config::from_env(env)?, Registry::default()).await?;
    tracing::info!(url = format!("http://{}", server.address()?), "listening");
    server.run(stop).await;
    Ok(ExitCode::SUCCESS)
}
