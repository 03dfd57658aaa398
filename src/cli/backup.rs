//! `errand backup`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;

use super::{print_line, signals::Stop};
use crate::{
    app::back_up,
    config::{DatabaseSettings, Env},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The copy to make; it must not exist yet
    file: PathBuf,
}

pub(super) async fn run(Args { file }: Args) -> anyhow::Result<ExitCode> {
    let settings = DatabaseSettings::read(&Env::load()?)?;
    let bytes = Stop::for_command()?.or(back_up(&settings, &file)).await.context("the backup was cancelled")??;
    print_line(&format!("{}: {bytes} bytes", file.display()))
}
