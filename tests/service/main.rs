//! Tests of the built binary, through its routes and commands.

// Public, so that each topic may use only part of it.
pub mod support;

mod agents;
mod config;
mod eval;
mod http_tools;
mod pipeline;
mod providers;
mod reading;
mod web_tools;
