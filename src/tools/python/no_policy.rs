//! Stands in for `policy.rs` on systems where Errand can't confine code.

use std::{
    env::consts::{ARCH, OS},
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use crate::config::Sandbox;

pub fn seccomp_filter(_: Sandbox) -> Result<Vec<u8>, String> {
    Err(format!("Errand has no sandbox for {OS} on {ARCH}"))
}

pub fn readable(_: &[PathBuf], _: &Path) -> Vec<PathBuf> {
    Vec::new()
}

pub fn ruleset(_: &[PathBuf], _: Option<&Path>) -> io::Result<Option<OwnedFd>> {
    Ok(None)
}

pub fn set_lease(_: &File, _: bool) -> bool {
    false
}

pub fn has_lease(_: &File) -> bool {
    false
}
