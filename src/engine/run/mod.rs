//! Driving the runs that this process has claimed.

mod action;
mod active;
mod driver;
mod effects;
mod journal;
mod pictures;
mod relay;
mod spawn;
mod worker;

pub(super) use action::capped;
pub(super) use journal::persistently;
pub(super) use spawn::spawn_driver;
pub(super) use worker::Worker;
