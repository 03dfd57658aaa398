//! Errand: a self-hosted agent service.
//!
//! A run is an append-only list of events. Each module depends only on those after it in this list: [`cli`],
//! [`http`], [`engine`], [`agent`], [`tools`], [`memory`], [`llm`], [`store`], [`config`], [`domain`].
//!
//! To run the agent from another program, with tools of your own, start at [`Engine::open`] and [`tools::Tool`].

pub mod agent;
pub mod cli;
pub mod config;
pub mod domain;
pub mod engine;
pub mod http;
pub mod llm;
pub mod memory;
pub mod store;
pub mod tools;

pub use config::Config;
pub use engine::Engine;
pub use store::Scope;
