//! A scripted model upstream and a closed-loop load driver, for loopback benchmarks.
mod drive;
mod procs;
mod script;
mod upstream;

use clap::Parser;

/// Every scripted answer opens and closes with these, so truncation is detectable.
const FIRST_TOKEN: &str = "ALPHA";
const LAST_TOKEN: &str = "OMEGA";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Command {
    /// Serve a scripted OpenAI-compatible API on 127.0.0.1.
    Upstream(upstream::Args),
    /// Load a server on 127.0.0.1 and print a JSON summary.
    Drive(drive::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Upstream(args) => upstream::serve(args).await,
        Command::Drive(args) => drive::run(args).await,
    }
}
