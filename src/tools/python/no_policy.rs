//! Stands in for `policy.rs` on systems where Errand can't confine code.

use std::{
    env::consts::{ARCH, OS},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use crate::config::Sandbox;

pub fn seccomp_filter(_: Sandbox) -> Result<Vec<u8>, String> {
    Err(format!("Errand has no sandbox for {OS} on {ARCH}"))
}

pub fn ruleset(_: &[PathBuf], _: &Path) -> Result<Option<OwnedFd>, String> {
    Ok(None)
}
